"""Has fpdf2 take the glyphs that the chosen font lacks from another."""

import contextlib
import os
import re
from typing import Any

from . import fonts
from .wrap import Function, around


def add(pdf: Any, face: fonts.Face, style: str) -> str:
    family = "alcove" + re.sub("[^a-z0-9]", "", os.path.basename(face.path).lower())
    if family + style not in pdf.fonts:
        pdf.add_font(family, style, face.path)
    return family


def prepare(pdf: Any, text: str) -> None:
    """A font of PDF's own gives way to one with the same widths."""
    name = pdf.current_font.name
    style = fonts.Style.named(name, only_truetype=True)
    if not pdf.is_ttf_font:
        for bold, italic in (False, False), (True, False), (False, True), (True, True):
            face = fonts.latin_face(style._replace(bold=bold, italic=italic))
            if (key := f"alcove{style.kind.lower()}") + (
                marks := "B" * bold + "I" * italic
            ) not in pdf.fonts:
                pdf.add_font(key, marks, face.path)
        pdf.set_font(key, pdf.emphasis.style)
    faces = set(fonts.faces_of(text, lambda char: ord(char) in pdf.current_font.cmap, style))
    for family in (add(pdf, face, "") for face in faces if face):
        if family not in pdf._fallback_font_ids:
            pdf._fallback_font_ids.append(family)
            pdf._fallback_font_exact_match = False
    if not pdf.text_shaping and fonts.Run(text, None, 0).needs_shaping():
        with contextlib.suppress(Exception):  # it needs uharfbuzz
            pdf.set_text_shaping(True)


def extend(module: Any) -> None:
    @around(module.FPDF, "normalize_text")
    def normalise(former: Function, pdf: Any, text: str) -> Any:
        chosen = pdf.fonts.get(pdf.font_family + pdf.font_style)
        if chosen and pdf.current_font is not chosen:  # a line that began with a fallback leaves it
            pdf.current_font, pdf.current_font_is_set_on_page = chosen, False
        if not text.isascii() and pdf.current_font:
            if pdf.is_ttf_font or not all(
                c.encode(pdf.core_fonts_encoding, "ignore") for c in text
            ):
                prepare(pdf, text)
        return former(pdf, text)

    @around(module.FPDF, "add_font")
    def add_font(
        former: Function,
        pdf: Any,
        family: Any = None,
        style: str = "",
        fname: Any = None,
        *args: Any,
        **options: Any,
    ) -> None:
        try:
            former(pdf, family, style, fname, *args, **options)
        except FileNotFoundError:
            if not (face := fonts.substitute(fname, only_truetype=True)):
                raise
            former(pdf, family, style, face.path)
