"""display(): a value is printed for the model, and a picture or a page goes to the user."""

import base64
import io
import os
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from . import delivery, show_figures

SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/svg+xml": ".svg"}
METHODS = {"image/png": "png", "image/jpeg": "jpeg", "image/svg+xml": "svg", "text/html": "html"}
METHODS |= {"text/markdown": "markdown", "text/latex": "latex"}
DRAWING = "seaborn.axisgrid", "seaborn.matrix", "matplotlib.colorbar"

# Where code saved a picture or a chart, by a checksum of what that held.
saved: dict[int, str] = {}


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def checksum_of_image(image: Any) -> int:
    """Every save needs it, so it is of the means of small squares where Pillow can make those."""
    pixels = image.reduce(4) if image.mode in ("L", "RGB", "RGBA") else image
    return zlib.crc32(pixels.tobytes(), zlib.crc32(repr((image.size, image.getpalette())).encode()))


def checksum_of_chart(chart: Any) -> int:
    return zlib.crc32(sys.modules["plotly.io"].to_json(chart, validate=False).encode())


def checksum_of_map(element: Any) -> int:
    """Of its parts' names, which are random, since no two renderings are the same."""
    return hash((element.get_name(), *map(checksum_of_map, element._children.values())))


def give_saved(checksum: int) -> bool:
    if os.path.isfile(path := saved.get(checksum, "")):
        delivery.give_file(path)
    return os.path.isfile(path)


def show_image(image: Any) -> None:
    source = getattr(image, "filename", "")
    if str(source).lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp")) and os.path.isfile(
        source
    ):
        with sys.modules["PIL.Image"].open(source) as stored:
            saved.setdefault(checksum_of_image(stored), os.path.abspath(source))
    if not give_saved(checksum_of_image(image)):
        picture = io.BytesIO()
        is_png = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        (image if is_png else image.convert("RGB")).save(picture, "PNG", compress_level=3)
        delivery.give(picture.getvalue(), "image", ".png")


def show_page(html: str) -> None:
    if not re.match(r"\s*<(!doctype|html)", html, re.IGNORECASE):
        html = f'<!doctype html>\n<meta charset="utf-8">\n{html}'
    delivery.give(html.encode(), "chart", ".html")


def show_plotly(chart: Any) -> None:
    import plotly.io

    if not give_saved(checksum_of_chart(chart)):
        show_page(plotly.io.to_html(chart, validate=False))


def form_of(value: Any, media_type: str) -> Any:
    """By Jupyter's conventions. Each form may come with metadata."""
    method = getattr(value, f"_repr_{METHODS.get(media_type)}_", None)
    data = method() if method else None
    if data is None and hasattr(value, "_repr_mimebundle_"):
        bundle = value._repr_mimebundle_(include=[media_type], exclude=None) or {}
        data = (bundle[0] if isinstance(bundle, tuple) else bundle).get(media_type)
    return data[0] if isinstance(data, tuple) else data


def show_rich(value: Any) -> bool:
    """For a value whose repr() says only what it is."""
    for media_type, suffix in SUFFIXES.items():
        if data := form_of(value, media_type):
            if isinstance(data, str):
                data = data.encode() if suffix == ".svg" else base64.b64decode(data)
            delivery.give(data, "image", suffix)
            return True
    if text := form_of(value, "text/markdown") or form_of(value, "text/latex"):
        print(text)
    elif text := form_of(value, "text/html"):
        show_page(text)
    return bool(text)


def file_of(value: Any) -> str | None:
    """That one of IPython's Image, Video, IFrame or FileLink stands for."""
    paths = (vars(value).get(name) for name in ("filename", "url", "src", "path"))
    return next((str(path) for path in paths if path and os.path.isfile(path)), None)


def is_drawn(value: Any) -> bool:
    """What pyplot's functions return, which a notebook prints as noise."""
    if is_a(value, "numpy", "ndarray") and value.dtype == object:
        value = tuple(value.flat[:1])
    if isinstance(value, (list, tuple)):
        return bool(value) and (is_drawn(value[0]) or is_drawn(value[-1]))
    return is_a(value, "matplotlib.artist", "Artist") or type(value).__module__ in DRAWING


def show_map(chart: Any) -> None:
    if not give_saved(checksum_of_map(chart)):
        show_page(chart.get_root().render())


def show_graph(graph: Any) -> None:
    kind = "svg" if graph.format == "svg" else "png"
    delivery.give(graph.pipe(format=kind), "image", f".{kind}")


def show_styled_table(styler: Any) -> None:
    print(styler.data)
    show_page(styler.to_html())


KINDS: dict[str, Callable[[Any], object]] = {
    "matplotlib.figure.Figure": show_figures.show,
    "PIL.Image.Image": show_image,
    "plotly.basedatatypes.BaseFigure": show_plotly,
    "altair.TopLevelMixin": lambda chart: show_page(chart.to_html()),
    "folium.Map": show_map,
    "graphviz.piping.Pipe": show_graph,
    "pandas.io.formats.style.Styler": show_styled_table,
}


def show(value: Any) -> None:
    for kind, function in KINDS.items():
        if is_a(value, *kind.rsplit(".", 1)):
            function(value)
            return
    if type(value).__module__.startswith("IPython.") and (path := file_of(value)):
        delivery.give_file(path)
    elif is_a(value, "IPython.lib.display", "Audio") and value.data:
        delivery.give(value.data, "audio", ".wav")
    elif not is_drawn(value):
        text = repr(value)
        if not re.fullmatch(r"<[\w.]+( object)?( at \w+)?>", text) or not show_rich(value):
            print(text)


def display_dataframe_to_user(name: str, dataframe: Any) -> None:
    """Of ace_tools and caas_jupyter_tools, which models know from ChatGPT."""
    print(name, dataframe, sep="\n")
    stem = re.sub(r"[^\w -]", "_", name)[:50] or "table"
    delivery.give(dataframe.to_csv().encode("utf-8-sig"), stem, ".csv", first=f"{stem}.csv")


def display(*values: object, **_: object) -> None:
    for value in values:
        show(value)
