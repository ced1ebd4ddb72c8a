"""Turns each library's way of opening a window or a browser into giving the user a file."""

import builtins
import sys
from typing import Any

from . import delivery, show
from .wrap import Function, around

PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def display(*values: object, **_: object) -> None:
    """A context has a display() of its own, for its results."""
    getattr(builtins, "display", show.display)(*values)


def extend_pillow(module: Any) -> None:
    @around(module.Image, "save")
    def save(former: Function, image: Any, fp: Any, *args: Any, **options: Any) -> None:
        former(image, fp, *args, **options)
        path = delivery.path_in(fp)
        if path and path.lower().endswith(PICTURES):
            show.saved[show.checksum_of_image(image)] = path

    module.Image.show = lambda image, title=None: display(image)


def extend_opencv(cv2: Any) -> None:
    def imshow(winname: str, mat: Any) -> None:
        is_fraction = mat.dtype.kind == "f"
        picture = cv2.imencode(".png", cv2.convertScaleAbs(mat, alpha=255) if is_fraction else mat)[
            1
        ]
        delivery.give(picture.tobytes(), "image", ".png")

    cv2.imshow = imshow
    cv2.waitKey = lambda delay=0: -1
    cv2.destroyAllWindows = cv2.destroyWindow = cv2.namedWindow = lambda *args, **options: None


def extend_plotly_show(module: Any) -> None:
    module.show = lambda fig, *args, **options: show.show_plotly(fig)


def extend_plotly_html(module: Any) -> None:
    @around(module, "write_html")
    def write(former: Function, fig: Any, file: Any, *args: Any, **options: Any) -> None:
        former(fig, file, *args, **options)
        if path := delivery.path_in(file):
            show.saved[show.checksum_of_chart(fig)] = path


def extend_folium(folium: Any) -> None:
    @around(folium.Map, "save")
    def save(former: Function, chart: Any, outfile: Any, *args: Any, **options: Any) -> None:
        former(chart, outfile, *args, **options)
        if path := delivery.path_in(outfile):
            show.saved[show.checksum_of_map(chart)] = path


def extend_altair(altair: Any) -> None:
    altair.TopLevelMixin.show = lambda chart: show.show(chart)


def extend_graphviz(module: Any) -> None:
    """Its own call of xdg-open could end after the run."""
    module.view.linux = lambda filepath, quiet: delivery.give_file(str(filepath))


def extend_ipython(module: Any) -> None:
    @around(module, "display")
    def choose(former: Function, *values: object, **options: object) -> Any:
        shells = sys.modules.get("IPython.core.interactiveshell")
        return (former if shells and shells.InteractiveShell.initialized() else display)(
            *values, **options
        )
