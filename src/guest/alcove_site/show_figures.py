"""Gives the user matplotlib's figures, as a notebook shows them, and none twice."""

import io
import operator
import os
import sys
import tempfile
import weakref
from typing import Any

from . import delivery
from .wrap import Function, around

PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".webp", ".gif", ".mp4")
MOST_FRAMES = 300


class State:
    """It holds for as long as the figure is not stale."""

    saved = False
    picture: str | None = None  # the file in which the code saved it
    given: str | None = None  # the file in which it was shown
    is_given = False
    animation: Any = None


states: "weakref.WeakKeyDictionary[Any, State]" = weakref.WeakKeyDictionary()
last_closed: list[Any] = []


def state_of(figure: Any) -> State:
    return states.setdefault(figure, State())


def note_saved(figure: Any, target: Any) -> None:
    state, path = state_of(figure), delivery.path_in(target)
    if path and not os.path.splitext(path)[1]:
        path += ".png"
    # The daemon tells of a file in the working folder, but not of one in /tmp.
    state.saved = state.saved or not (path and path.startswith("/tmp/"))
    if path and path.lower().endswith(PICTURES):
        if state.given and state.given != path and not figure.stale and delivery.is_delivered(path):
            os.remove(state.given)
            state.given = None
        state.picture = path


def render(figure: Any) -> tuple[bytes, str, str]:
    animation = state_of(figure).animation
    frames = animation and animation() and animation()._save_count
    if frames and frames <= MOST_FRAMES:
        with tempfile.NamedTemporaryFile(suffix=".gif") as file:
            animation().save(file.name, writer="pillow")
            return delivery.read(file.name), "animation", ".gif"
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue(), "figure", ".png"


def show(figure: Any, replace: bool = False) -> None:
    state = state_of(figure)
    if figure.stale:
        state.picture, state.is_given = None, False
    if state.picture and os.path.exists(state.picture):
        delivery.give_file(state.picture)
    elif not state.is_given:
        rendered = render(figure)
        if replace and state.given:
            os.remove(state.given)
        state.given, state.picture = delivery.give(*rendered), None
    state.is_given, figure.stale = True, False


def open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = (
        sorted(helpers.Gcf.get_all_fig_managers(), key=operator.attrgetter("num"))
        if helpers
        else []
    )
    return [manager.canvas.figure for manager in managers]


def show_unsaved() -> None:
    """At the end of a cell."""
    for figure in open_figures():
        state = state_of(figure)
        if figure.get_children()[1:] and (not state.saved or state.is_given):
            show(figure)


def extend_figure(module: Any) -> None:
    @around(module.Figure, "savefig")
    def save(former: Function, figure: Any, fname: Any, *args: Any, **options: Any) -> None:
        was_stale = figure.stale
        former(figure, fname, *args, **options)
        if was_stale:
            state_of(figure).picture, state_of(figure).is_given = None, False
        figure.stale = was_stale
        note_saved(figure, fname)
        figure.stale = False

    @around(module.Figure, "show")
    def show_one(former: Function, figure: Any, *args: Any, **options: Any) -> None:
        show(figure)


def extend_pyplot(pyplot: Any) -> None:
    @around(pyplot, "show")
    def show_all(former: Function, *args: Any, block: bool | None = None, **options: Any) -> None:
        """Code that goes on drawing, with `block=False` or pause(), gives its last picture."""
        figures, current = open_figures(), pyplot.get_fignums() and pyplot.gcf()
        for figure in figures:
            show(figure, replace=block is False)
        if figures and block is not False:
            last_closed[:] = [current]
            pyplot.close("all")

    @around(pyplot, "savefig")
    def save(former: Function, *args: Any, **options: Any) -> None:
        """After show() it would save an empty figure."""
        if last_closed and not pyplot.get_fignums():
            last_closed[0].savefig(*args, **options)
        else:
            former(*args, **options)


def extend_animation(module: Any) -> None:
    @around(module.Animation, "__init__")
    def make(former: Function, animation: Any, fig: Any, *args: Any, **options: Any) -> None:
        former(animation, fig, *args, **options)
        state_of(fig).animation = weakref.ref(animation)

    @around(module.Animation, "save")
    def save(former: Function, animation: Any, filename: Any, *args: Any, **options: Any) -> None:
        former(animation, filename, *args, **options)
        note_saved(animation._fig, filename)
        animation._fig.stale = False
