"""Has WeasyPrint draw colour emoji at the size of their text, which Pango does not report."""

import ctypes
import os
from typing import Any

from .wrap import Function, around


def extend(module: Any) -> None:
    from weasyprint.pdf.stream import Stream

    # Pango sorts fonts in a thread, which would crash if Python unloaded the library as it exits.
    ctypes.CDLL("libpangoft2-1.0.so.0", os.RTLD_NODELETE)

    @around(module, "draw_first_line")
    def draw(former: Function, stream: Any, textbox: Any, *args: Any, **options: Any) -> Any:
        stream.size_of_text = textbox.style["font_size"]
        return former(stream, textbox, *args, **options)

    @around(Stream, "add_font")
    def add_font(former: Function, stream: Any, *args: Any) -> Any:
        font, size = former(stream, *args)
        return font, getattr(stream, "size_of_text", size) if font.png else size
