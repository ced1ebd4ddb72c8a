"""Adapts the template's libraries to a chat, each as it is imported. docs/templates.md says how.

Every interpreter imports this file, so it imports nothing more. Some of what is replaced is
private, so standard.recipe bounds those versions. A version that lacks it, as a sandbox may
install, is left as it is.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

# For a module, the functions of this package that are called with it.
EXTENSIONS = {
    "matplotlib.font_manager": "matplotlib_fonts.extend_manager",
    "matplotlib.text": "matplotlib_fonts.extend_text",
    "matplotlib._mathtext": "matplotlib_fonts.extend_mathematics",
    "reportlab.pdfgen.textobject": "reportlab_fonts.extend_text",
    "reportlab.pdfbase.ttfonts": "reportlab_fonts.extend_files",
    "PIL.ImageFont": "pillow_fonts.extend",
    "weasyprint.draw.text": "weasyprint_fonts.extend",
    "fpdf.fpdf": "fpdf_fonts.extend",
    "matplotlib.figure": "show_figures.extend_figure",
    "matplotlib.pyplot": "show_figures.extend_pyplot",
    "matplotlib.animation": "show_figures.extend_animation",
    "PIL.Image": "show_hooks.extend_pillow",
    "cv2": "show_hooks.extend_opencv",
    "plotly.io._renderers": "show_hooks.extend_plotly_show",
    "plotly.io._html": "show_hooks.extend_plotly_html",
    "folium": "show_hooks.extend_folium",
    "altair": "show_hooks.extend_altair",
    "graphviz.backend.viewing": "show_hooks.extend_graphviz",
    "IPython.core.display_functions": "show_hooks.extend_ipython",
    "pandas": "tables.widen_pandas",
    "polars": "tables.widen_polars",
    "flask.helpers": "habits.root_flask",
    "moviepy": "habits.add_moviepy_editor",
    "altair.utils.mimebundle": "habits.draw_altair_by_node",
}

is_strict = False  # for the check at the end of a build


def extend(name: str) -> None:
    file, function = EXTENSIONS[name].split(".")
    try:
        getattr(__import__(f"{__name__}.{file}", fromlist=[function]), function)(sys.modules[name])
    except (AttributeError, ImportError):
        if is_strict:
            raise


class Finder:
    """Finds nothing itself: it has those modules extended once they have been executed."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "Any" = None
    ) -> "ModuleSpec | None":
        if name == "pyarrow":
            # conda-forge's liborc exports a zlib of its own. If libz were loaded with it, some of
            # libz's functions would call that one's, and corrupt the heap of later users.
            __import__("zlib")
        if name not in EXTENSIONS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_extend(module: "Any") -> None:
                execute(module)
                extend(name)

            loader.exec_module = execute_and_extend
        return spec


sys.meta_path.insert(0, Finder())
