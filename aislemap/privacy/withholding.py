"""Applies the sensitive categories to labelled rows."""

import numpy as np
import polars as pl

from aislemap.privacy.sensitive import Sensitivity


def withheld(rows: pl.DataFrame, sensitivity: Sensitivity) -> np.ndarray:
    """Marks the rows whose store `category` or standard `label` may not be tied to a person."""
    marked = np.zeros(rows.height, bool)
    for paths in (rows[name] for name in ("category", "label") if name in rows.columns):
        if sensitive := [path for path in paths.unique().drop_nulls() if sensitivity.is_sensitive(path)]:
            marked |= paths.is_in(sensitive).fill_null(False).to_numpy()
    return marked
