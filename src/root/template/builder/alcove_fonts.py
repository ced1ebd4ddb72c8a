"""Makes matplotlib take from Noto the glyphs that the chosen font lacks.

A matplotlibrc can list fallback fonts too, but styles, rcdefaults() and any script that names a
font replace that list, and labels with mathematics ignore it. So this extends the two places where
matplotlib chooses a font, when they are imported. Both are private, so standard.recipe bounds the
version and checks the result. A version without them, installed in a sandbox, is left as it is.
"""

import sys

TYPE_CHECKING = False  # Every interpreter imports this module; `typing` would slow its start.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

# Of each group, the first that matplotlib knows. Before 3.11 it sees one face of a collection.
FALLBACKS = (
    ("DejaVu Sans",),
    ("Noto Sans CJK SC", "Noto Sans CJK JP"),
    ("Noto Sans Thai",),
    ("Noto Sans Devanagari",),
    ("Noto Sans Bengali",),
    ("Noto Sans Tamil",),
    ("Symbola",),
)


def find_fallbacks(manager: "Any", weight: int) -> "list[str]":
    from matplotlib.font_manager import FontProperties

    known = {(font.name, font.weight) for font in manager.ttflist}
    paths = []
    for group in FALLBACKS:
        faces = [(name, each) for name in group for each in (weight, 400) if (name, each) in known]
        for name, each in faces[:1]:
            paths.append(manager.findfont(FontProperties([name], style="normal", weight=each)))
    return paths


def extend_text(module: "Any") -> None:
    search: Any = getattr(module.FontManager, "_find_fonts_by_props", None)
    if search is None:
        return
    # Now rather than at first use, so that the warm interpreter does it once for all runs.
    regular, bold = (find_fallbacks(module.fontManager, weight) for weight in (400, 700))
    for size in "medium", "large":  # of labels and of titles
        module.fontManager.findfont(module.FontProperties(size=size), fallback_to_default=False)

    def search_further(manager: "Any", prop: "Any", *args: "Any", **kwargs: "Any") -> "list[str]":
        paths: list[str] = search(manager, prop, *args, **kwargs)
        if args or kwargs.get("fontext", "ttf") != "ttf" or kwargs.get("directory"):
            return paths
        weight = module.FontProperties._from_any(prop).get_weight()
        further = bold if module.weight_dict.get(weight, weight) in range(600, 1001) else regular
        return paths + [path for path in further if path not in paths]

    module.FontManager._find_fonts_by_props = search_further


def extend_mathematics(module: "Any") -> None:
    from matplotlib.font_manager import fontManager, get_font

    choose: Any = getattr(getattr(module, "UnicodeFonts", None), "_get_glyph", None)
    if choose is None:
        return

    def choose_further(fonts: "Any", name: str, kind: str, symbol: str, *args: "Any") -> "Any":
        if len(symbol) == 1 and not fonts._get_font("default").get_char_index(ord(symbol)):
            for font in map(get_font, find_fallbacks(fontManager, 400)):
                if font.get_char_index(ord(symbol)):
                    return font, ord(symbol), False
        return choose(fonts, name, kind, symbol, *args)

    module.UnicodeFonts._get_glyph = choose_further


EXTENSIONS = {"matplotlib.font_manager": extend_text, "matplotlib._mathtext": extend_mathematics}


class Finder:
    """Finds nothing itself: it has those two modules extended once they have been executed."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "Any" = None
    ) -> "ModuleSpec | None":
        if name not in EXTENSIONS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_extend(module: "Any") -> None:
                execute(module)
                EXTENSIONS[name](module)

            loader.exec_module = execute_and_extend
        return spec


sys.meta_path.insert(0, Finder())
