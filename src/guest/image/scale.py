"""
Makes a picture that a model can be given, of any file that the template can decode.

It runs in a sandbox of its own, for service/files/image_scaler.c, with the arguments PAGE, EDGE
and BYTES. It reads ./source and writes ./scaled, and says in ./result.json what it found.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from typing import Any
from xml.etree import ElementTree

SOURCE, DECODED, SCALED, RESULT = "source", "decoded", "scaled", "result.json"
PAGE, EDGE, MOST_BYTES = map(int, sys.argv[1:])
# A conversation's images are sent again with each request, so a larger PNG becomes a JPEG.
MOST_PNG_BYTES = min(MOST_BYTES, 1_500_000)
PAGE_EDGE = 1600
SVG_EDGE = 1200
NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
STRIP_PIXELS = 4_000_000
ORIENTATION = 0x0112
TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}

Picture = Any
facts: dict[str, object] = {}


class Failure(Exception):
    """Its argument is the result's `failure`."""


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Failure("no_decoder") from None


def run(*command: str) -> bytes:
    if not shutil.which(command[0]):
        raise Failure("no_decoder")
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if ended.returncode < 0:
        raise MemoryError
    ended.check_returncode()
    return ended.stdout


def check_page(pages: int) -> None:
    facts["pages"] = pages
    if PAGE > pages:
        raise Failure("no_such_page")


def draw_page(pdf: str, edge: int) -> str:
    facts["is_drawn"] = True
    run(
        "pdftoppm", "-f", str(PAGE), "-singlefile", "-cropbox", "-scale-to", str(edge), pdf, DECODED
    )
    return DECODED + ".ppm"


def draw_pdf() -> str:
    # The document's own title and the like come first, and may hold such a line.
    check_page(int(re.findall(rb"^Pages: +(\d+)$", run("pdfinfo", SOURCE), re.M)[-1]))
    return draw_page(SOURCE, PAGE_EDGE)


def find_svg() -> ElementTree.Element | None:
    with open(SOURCE, "rb") as source:
        try:
            _, root = next(ElementTree.iterparse(source, ["start"]))
        except (ElementTree.ParseError, ValueError):
            return None
    return root if root.tag in ("svg", "{http://www.w3.org/2000/svg}svg") else None


def svg_shape(root: ElementTree.Element) -> tuple[float, float]:
    """Its width and height, of which only the ratio counts."""
    sides = [root.get(name, "%") for name in ("width", "height")]
    numbers = re.findall(NUMBER, "" if "%" in "".join(sides) else " ".join(sides))
    if len(numbers) != 2:
        numbers = re.findall(NUMBER, root.get("viewBox", "0 0 800 600"))[2:]
    return float(numbers[0]), float(numbers[1])


def draw_svg(root: ElementTree.Element) -> str:
    check_page(1)
    os.rename(SOURCE, "source.svg")
    width, height = svg_shape(root)
    html = f"""<style>@page {{ size: {width}px {height}px; margin: 0 }} body {{ margin: 0 }}</style>
        <img src="source.svg" style="display: block; width: {width}px; height: {height}px">"""
    require("weasyprint").HTML(string=html, base_url=os.getcwd() + "/").write_pdf("drawn.pdf")
    return draw_page("drawn.pdf", SVG_EDGE)


def open_picture(pillow: Any) -> Picture:
    with open(SOURCE, "rb") as source:
        if source.read(5) == b"%PDF-":
            return pillow.open(draw_pdf())
    if (svg := find_svg()) is not None:
        return pillow.open(draw_svg(svg))
    try:
        picture = pillow.open(SOURCE)
    except pillow.UnidentifiedImageError:
        magick = shutil.which("magick") or shutil.which("convert")
        if not magick:
            raise
        run(magick, f"{SOURCE}[{PAGE - 1}]", "-auto-orient", "-depth", "8", f"tiff:{DECODED}")
        return pillow.open(DECODED)
    # A camera's further pictures are previews and depth maps, and Photoshop's are layers.
    check_page(1 if picture.format in ("MPO", "PSD") else getattr(picture, "n_frames", 1))
    if PAGE > 1:
        picture.seek(PAGE - 1)
    return picture


def on_white(pillow: Any, strip: Picture, levels: tuple[float, float] | None) -> Picture:
    """Model APIs differ in what they put behind a transparent picture."""
    if levels:
        low, high = levels
        scale = 255 / (high - low or 1)
        strip = strip.convert("F").point(lambda level: level * scale - low * scale)
    if strip.mode[-1] not in "Aa" and "transparency" not in strip.info:
        return strip.convert("RGB")
    strip = strip.convert("RGBA")
    white = pillow.new("RGB", strip.size, "white")
    white.paste(strip, mask=strip)
    return white


def find_levels(picture: Picture) -> tuple[float, float] | None:
    """What is black and white in a picture of more than 8 bits."""
    if picture.mode[0] not in "IF":
        return None
    low, high = picture.convert("F").getextrema()
    return min(low, 0), high


def shrink(pillow: Any, picture: Picture) -> Picture:
    """Strip by strip, since a second copy of a large picture may not fit in memory."""
    ratio = min(1, EDGE / max(picture.size))
    size = tuple(max(1, round(side * ratio)) for side in picture.size)
    picture.draft("RGB", size)
    picture.load()
    width, height = picture.size
    factor = max(1, max(width, height) // EDGE)
    rows = max(1, STRIP_PIXELS // width // factor) * factor
    levels = find_levels(picture)
    reduced = pillow.new("RGB", (-(-width // factor), -(-height // factor)))
    for top in range(0, height, rows):
        strip = on_white(pillow, picture.crop((0, top, width, min(top + rows, height))), levels)
        reduced.paste(strip.reduce(factor), (0, top // factor))
    return reduced.resize(size, pillow.BICUBIC)


def encode(picture: Picture, kind: str, **options: int) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, kind, **options)
    return encoded.getvalue()


def compress(picture: Picture, is_photo: bool) -> bytes:
    if not is_photo and len(png := encode(picture, "PNG", compress_level=3)) <= MOST_PNG_BYTES:
        return png
    while len(jpeg := encode(picture, "JPEG", quality=85)) > MOST_BYTES:
        picture = picture.resize([max(1, side * 3 // 4) for side in picture.size])
    return jpeg


def scale() -> None:
    pillow = require("PIL.Image")
    pillow.MAX_IMAGE_PIXELS = None  # the sandbox's memory is the limit
    picture = open_picture(pillow)
    facts["width"], facts["height"] = picture.size
    small = shrink(pillow, picture)
    # Asked after loading, in which Pillow turns a TIFF by itself.
    if turn := TURNS.get(picture.getexif().get(ORIENTATION)):
        small = small.transpose(getattr(pillow, turn))
        facts["is_turned"] = True
    with open(SCALED, "wb") as scaled:
        scaled.write(compress(small, picture.format in ("JPEG", "MPO")))


def main() -> None:
    # Nobody reads these, so a decoder that complains at length would wait for ever.
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        scale()
    except Failure as failure:
        facts["failure"] = failure.args[0]
    except MemoryError:
        facts["failure"] = "no_memory"
    except Exception:  # decoders raise every kind
        facts["failure"] = "undecodable"
    with open(RESULT, "w") as result:
        json.dump(facts, result)


main()
