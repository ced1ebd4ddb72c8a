"""Has Pillow take the glyphs that the chosen font lacks from another, and join and order them."""

import functools
import math
import os
import re
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import fonts
from .wrap import Function, around

FIRST_GLYPH = 0xF0000  # of Unicode's private characters
PLAIN = None, None, None  # direction, features and language


class Part(NamedTuple):
    font: Any  # an object of Pillow's C code
    text: str
    x: float  # of its baseline, from that of the line
    y: float


class Line:
    """Stands in for such an object, for a text of several parts."""

    def __init__(self, first: Any) -> None:
        self.first = first
        self.parts: list[Part] = []
        self.length = 0.0

    def add(self, font: Any, text: str, advance: float, dx: float = 0, dy: float = 0) -> None:
        self.parts.append(Part(font, text, self.length + dx, dy))
        self.length += advance

    def place(self, mode: str, anchor: str | None) -> tuple[Any, ...]:
        """From the anchor: where the baseline starts, and the box around all."""
        boxes = []
        for font, text, x, y in self.parts:
            (width, height), (left, top) = font.getsize(text, mode, *PLAIN, "ls")
            boxes.append((x + left, y + top, x + left + width, y + top + height))
        left, top = (math.floor(min(box[side] for box in boxes)) for side in (0, 1))
        right, bottom = (math.ceil(max(box[side] for box in boxes)) for side in (2, 3))
        ascent, descent = self.first.ascent, self.first.descent
        heights = {"a": ascent, "t": -top, "m": (ascent - descent) // 2, "s": 0, "b": -bottom}
        across, down = list(anchor or "la")
        x = round({"l": 0, "m": -self.length / 2, "r": -self.length}[across])
        y = -descent if down == "d" else heights[down]
        return x, y, x + left, y + top, x + right, y + bottom

    def getlength(self, *_: Any) -> int:
        return round(self.length * 64)

    def getsize(self, _: str, mode: str, *rest: Any) -> Any:
        left, top, right, bottom = self.place(mode, anchor=rest[3])[2:]
        return (right - left, bottom - top), (left, top)

    def render(self, _: str, fill: Function, mode: str, *rest: Any) -> Any:
        stroke, is_filled, anchor, ink, (dx, dy) = rest[3:]
        start, base, left, top, right, bottom = self.place(mode, anchor)
        margin = math.ceil(stroke) + 2
        left, top = left - margin, top - margin
        whole = fill(right + margin - left, bottom + margin - top)
        for font, text, x, y in self.parts:
            (x, x_part), (y, y_part) = divmod(start + x + dx, 1), divmod(base + y + dy, 1)
            style = stroke, is_filled, "ls", ink, (x_part, y_part)
            mask, (across, down) = font.render(text, fill, mode, *PLAIN, *style)
            x, y = int(x) + across - left, int(y) + down - top
            box = x, y, x + mask.size[0], y + mask.size[1]
            whole.paste(whole.crop(box).chop_lighter(mask), box)
        return whole, (left, top)


@functools.cache
def with_numbered_glyphs(path: str) -> bytes:
    """The font with another table of characters, since Pillow can't draw a glyph by its number."""
    with open(path, "rb") as file:
        font = bytearray(file.read())
    table = struct.pack(">HHHHI", 0, 1, 3, 10, 12)  # one subtable, for all of Unicode
    table += struct.pack(">HHIIIIII", 12, 0, 28, 0, 1, FIRST_GLYPH, FIRST_GLYPH + 0xFFFD, 0)
    struct.pack_into(">II", font, font.index(b"cmap") + 8, len(font), len(table))
    return bytes(font + table)


def shape(path: str, text: str) -> Iterator[tuple[str, float, float, float]]:
    """Each glyph with its advance and offsets, in ems. Pillow is often built without this."""
    import uharfbuzz as hb

    face, glyphs = hb.Face(hb.Blob.from_file_path(path)), hb.Buffer()
    glyphs.add_str(text)
    glyphs.guess_segment_properties()
    hb.shape(hb.Font(face), glyphs)
    for glyph, at in zip(glyphs.glyph_infos, glyphs.glyph_positions):
        advance, dx, dy = (units / face.upem for units in (at.x_advance, at.x_offset, -at.y_offset))
        yield chr(FIRST_GLYPH + glyph.codepoint), advance, dx, dy


class Fallback:
    """Wraps a font's object of C code, and passes on each text that this can draw alone."""

    def __init__(self, module: Any, font: Any) -> None:
        self.module, self.own, self.size = module, font.font, font.size
        self.source = vars(font).get("font_bytes") or os.fsdecode(font.path), font.index
        self.lays_out = font.layout_engine == module.Layout.RAQM
        self.opened: dict[tuple[str | bytes, int], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def open(self, source: str | bytes, number: int = 0) -> Any:
        if (source, number) not in self.opened:
            path, content = ("", source) if isinstance(source, bytes) else (source, b"")
            basic = self.module.Layout.BASIC
            self.opened[source, number] = self.module.core.getfont(
                path, self.size, number, "", *([content] if content else []), layout_engine=basic
            )
        return self.opened[source, number]

    def lay_out(self, runs: list[fonts.Run]) -> Line:
        line = Line(self.own)
        for run in runs:
            source, number = run.face or self.source
            if run.needs_shaping() and isinstance(source, str) and not source.endswith(".ttc"):
                font = self.open(with_numbered_glyphs(source))
                for glyph, *ems in shape(source, run.text):
                    line.add(font, glyph, *(each * self.size for each in ems))
            else:
                font, glyphs = self.open(source, number), run.glyphs()
                line.add(font, glyphs, font.getlength(glyphs, "", *PLAIN) / 64)
        return line

    def call(self, name: str, text: Any, *args: Any) -> Any:
        if not isinstance(text, str) or text.isascii():
            return getattr(self.own, name)(text, *args)
        has = fonts.coverage(*self.source)
        if all(map(has, text)) and (self.lays_out or not re.search(fonts.JOINED, text)):
            return getattr(self.own, name)(fonts.keep_order(text) if self.lays_out else text, *args)
        style = fonts.Style.named(f"{self.own.family} {self.own.style}")
        return getattr(self.lay_out(fonts.split(text, has, style)), name)(text, *args)

    getlength = functools.partialmethod(call, "getlength")
    getsize = functools.partialmethod(call, "getsize")
    render = functools.partialmethod(call, "render")


def extend(module: Any) -> None:
    if not sys.modules["PIL"].__version__.startswith("12."):  # the arguments above are not public
        return

    @around(module.FreeTypeFont, "__init__")
    def load(former: Function, self: Any, *args: Any, **options: Any) -> None:
        former(self, *args, **options)
        self.font = Fallback(module, self)

    @around(module, "truetype")
    def find(former: Function, font: Any, size: float = 10, *args: Any, **options: Any) -> Any:
        try:
            return former(font, size, *args, **options)
        except OSError:
            if not (face := fonts.substitute(font)):
                raise
        return former(face.path, size, face.number)
