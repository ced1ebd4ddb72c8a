"""Has matplotlib take the glyphs that the chosen font lacks from another.

A matplotlibrc can list fallback fonts too, but styles, rcdefaults() and any script that names a
font replace that list, and labels with mathematics ignore it.
"""

import dataclasses
import logging
import os
import sys
from typing import Any

from . import fonts
from .wrap import Function, around

ALIASES = {
    "Liberation Sans": ("Arial", "Helvetica"),
    "Liberation Serif": ("Times New Roman", "Times"),
    "Liberation Mono": ("Courier New", "Courier"),
    "Carlito": ("Calibri",),
    "Caladea": ("Cambria",),
}

# For the texts so far, by boldness. matplotlib opens each font of its list, so this one is short.
needed: dict[bool, dict[fonts.Face, None]] = {False: {}, True: {}}


def path_of(face: fonts.Face) -> Any:
    """Before 3.11, matplotlib sees only the first face of a collection."""
    manager = sys.modules["matplotlib.font_manager"]
    return manager.FontPath(*face) if hasattr(manager, "FontPath") else face.path


def note_characters(text: str) -> None:
    for char in set(text):
        if not char.isascii() and not fonts.is_unseen(char):
            for bold, faces in needed.items():
                if face := fonts.face_for(char, fonts.Style(bold=bold)):
                    faces[face] = None


def usable(path: Any) -> Any:
    if isinstance(path, (str, os.PathLike)) and (
        not os.path.exists(path) or "ColorEmoji" in str(path)
    ):
        return (fonts.substitute(path) or (path,))[0]
    return path


def extend_manager(module: Any) -> None:
    manager = module.fontManager
    manager.ttflist += [
        dataclasses.replace(font, name=alias)
        for font in manager.ttflist
        for alias in ALIASES.get(font.name, ())
    ]
    # Now rather than at first use, so that the warm interpreter does it once for all runs.
    for size in "medium", "large":  # of labels and of titles
        manager.findfont(module.FontProperties(size=size), fallback_to_default=False)
    # No character depends on the family, and each label would give this warning.
    logging.getLogger(module.__name__).addFilter(lambda line: "findfont: " not in str(line.msg))

    @around(module.FontManager, "_find_fonts_by_props")
    def find(former: Function, manager: Any, font: Any, *args: Any, **options: Any) -> Any:
        paths = former(manager, font, *args, **options)
        if args or options.get("fontext", "ttf") != "ttf" or options.get("directory"):
            return paths
        weight = module.FontProperties._from_any(font).get_weight()
        further = needed[module.weight_dict.get(weight, weight) in range(600, 1001)]
        return paths + [path for path in map(path_of, further) if path not in paths]

    @around(module.FontProperties, "set_file")
    @around(module.FontManager, "addfont")
    def take_file(former: Function, self: Any, path: Any) -> None:
        former(self, usable(path))


def extend_text(module: Any) -> None:
    lays_out = sys.modules["matplotlib"].__version_info__ >= (3, 11)

    @around(module.Text, "_preprocess_math")
    def prepare(former: Function, self: Any, text: str) -> Any:
        line, is_mathematics = former(self, text)
        if line.isascii():
            return line, is_mathematics
        note_characters(line)
        return fonts.keep_order(line) if lays_out and not is_mathematics else line, is_mathematics


def extend_mathematics(module: Any) -> None:
    from matplotlib.font_manager import get_font

    @around(module.UnicodeFonts, "_get_glyph")
    def choose(former: Function, self: Any, name: str, kind: str, symbol: str, *args: Any) -> Any:
        if len(symbol) == 1 and not self._get_font("default").get_char_index(ord(symbol)):
            if face := fonts.face_for(symbol, fonts.Style()):
                return get_font(path_of(face)), ord(symbol), False
        return former(self, name, kind, symbol, *args)
