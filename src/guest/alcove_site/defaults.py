"""Settings whose usual values suit a terminal, or a script that lies in its project's folder."""

import os
from typing import Any

from .wrap import Function, around

COLUMNS, LINE_CHARS, CELL_CHARS = 60, 240, 160


def widen_pandas(pandas: Any) -> None:
    for name, value in ("max_columns", COLUMNS), ("width", LINE_CHARS), ("max_colwidth", CELL_CHARS):
        pandas.set_option(f"display.{name}", value)


def widen_polars(polars: Any) -> None:
    polars.Config(tbl_cols=COLUMNS, tbl_width_chars=-1, fmt_str_lengths=CELL_CHARS)


def root_flask(helpers: Any) -> None:
    """A run's code is no file of the working folder, but its templates/ and static/ are there."""

    @around(helpers, "get_root_path")
    def get_root_path(former: Function, name: str) -> str:
        folder: str = former(name)
        return os.getcwd() if folder.endswith("/.alcove") else folder
