"""Keeps users' text as text in files that a spreadsheet may open."""

import polars as pl

_FORMULA_START = r"^'*[=+\-@\t\r]"


def as_text_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before each text cell that a spreadsheet would run as a formula."""
    return frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$0"))


def from_text_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Undoes `as_text_cells` on a sheet that comes back."""
    return frame.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA_START[1:]})", "$1"))
