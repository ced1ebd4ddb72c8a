"""Has reportlab take the glyphs that a font lacks from another, and join and order them."""

import os
import re
from collections.abc import Callable
from typing import Any

from . import fonts
from .wrap import Function, around


def coverage(font: Any) -> Callable[[str], bool]:
    if font._dynamicFont:
        return lambda char: ord(char) in font.face.charToGlyph or char == "\xa0"
    if font._multiByte or font.encName in ("SymbolEncoding", "ZapfDingbatsEncoding"):
        return lambda char: True
    return lambda char: bool(char.encode(font.encName, "ignore"))


def font_of(face: fonts.Face) -> Any:
    from reportlab.pdfbase import pdfmetrics, ttfonts

    name = f"alcove-{os.path.basename(face.path)}"
    if name not in pdfmetrics.getRegisteredFontNames():
        pdfmetrics.registerFont(ttfonts.TTFont(name, face.path, subfontIndex=face.number))
    return name


def lay_out(font: Any, text: Any) -> list[tuple[str, Any, str]] | None:
    """Each part's font, glyphs and text, from left to right. None if reportlab's way is right."""
    if type(text) is not str or text.isascii():
        return None
    from reportlab.pdfbase import pdfmetrics, ttfonts

    has = coverage(font)
    if all(map(has, text)) and not (font._dynamicFont and re.search(fonts.JOINED, text)):
        return None
    parts = []
    for run in fonts.split(text, has, fonts.Style.named(font.fontName, only_truetype=True)):
        name = font_of(run.face) if run.face else font.fontName
        glyphs = run.glyphs()
        if pdfmetrics.getFont(name)._dynamicFont and run.needs_shaping():
            word = [0, (ttfonts.ABag(fontName=name, fontSize=10), run.text)]
            glyphs = ttfonts.shapeFragWord(word, features={}, force=True)[1][1]
        parts.append((name, glyphs, "" if run.level % 2 or glyphs == run.text else run.text))
    return parts


def extend_text(module: Any) -> None:
    from reportlab.pdfbase import pdfmetrics, ttfonts

    plain_widths = {kind: kind.stringWidth for kind in (pdfmetrics.Font, ttfonts.TTFont)}

    def width_of(name: str, glyphs: Any, size: float) -> Any:
        font = pdfmetrics.getFont(name)
        if isinstance(glyphs, ttfonts.ShapedStr):
            return sum(glyph.x_advance for glyph in glyphs.__shapeData__) * size / 1000
        return plain_widths[ttfonts.TTFont if font._dynamicFont else pdfmetrics.Font](
            font, glyphs, size
        )

    @around(pdfmetrics.Font, "stringWidth")
    @around(ttfonts.TTFont, "stringWidth")
    def measure(
        former: Function, font: Any, text: Any, size: float, *args: Any, **options: Any
    ) -> Any:
        if (parts := lay_out(font, text)) is None:
            return former(font, text, size, *args, **options)
        return sum(width_of(name, glyphs, size) for name, glyphs, _ in parts)

    def select(self: Any, name: str) -> str:
        """A TrueType font is selected along with its text."""
        self._fontname, self._curSubset = name, -1
        if pdfmetrics.getFont(name)._dynamicFont:
            return ""
        return f"{self._canvas._doc.getInternalFontName(name)} {module.fp_str(self._fontsize)} Tf"

    @around(module.PDFTextObject, "_formatText")
    def draw(former: Function, self: Any, text: Any) -> Any:
        chosen, operators = self._fontname, []
        parts = lay_out(pdfmetrics.getFont(chosen), text)
        if parts is None:
            return former(self, text)
        for name, glyphs, meaning in parts:
            operators += [select(self, name), former(self, glyphs)]
            if meaning:  # for searching and copying
                code = f"\ufeff{meaning}".encode("utf-16-be", "replace").hex()
                operators[-1] = f"/Span <</ActualText <{code}>>> BDC {operators[-1]} EMC"
        return " ".join([*operators, select(self, chosen)])


def extend_files(module: Any) -> None:
    @around(module.TTFont, "__init__")
    def load(
        former: Function, font: Any, name: str, filename: Any, *args: Any, **options: Any
    ) -> None:
        try:
            former(font, name, filename, *args, **options)
            is_drawn = "ColorEmoji" not in str(filename)
        except module.TTFError:
            if not fonts.substitute(filename, only_truetype=True):
                raise
            is_drawn = False
        if not is_drawn and (face := fonts.substitute(filename, only_truetype=True)):
            former(font, name, face.path)

    @around(module, "makeToUnicodeCMap")
    def map_characters(former: Function, *args: Any) -> str:
        """reportlab writes a character beyond U+FFFF as its number, where PDF has UTF-16."""
        return re.sub(
            "> <([0-9A-F]{5,6})>",
            lambda found: f"> <{chr(int(found[1], 16)).encode('utf-16-be').hex()}>",
            former(*args),
        )
