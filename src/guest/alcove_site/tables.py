"""Has tables printed with all their columns, and not as for a narrow terminal."""

from typing import Any

COLUMNS, LINE_CHARS, CELL_CHARS = 60, 240, 160


def widen_pandas(pandas: Any) -> None:
    for name, value in (
        ("max_columns", COLUMNS),
        ("width", LINE_CHARS),
        ("max_colwidth", CELL_CHARS),
    ):
        pandas.set_option(f"display.{name}", value)


def widen_polars(polars: Any) -> None:
    polars.Config(tbl_cols=COLUMNS, tbl_width_chars=-1, fmt_str_lengths=CELL_CHARS)
