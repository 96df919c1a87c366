"""Decides each distinct text once, where a column repeats itself enough to pay for finding them."""

from collections.abc import Callable

import numpy as np
import polars as pl

_LEAST_TO_SAMPLE, _MOST_DISTINCT_SHARE = 1000, 0.7


def once_each(texts: pl.Series, find: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """The same as `find(texts)`, which gives any number of rows for a text, each with its position as `row`."""
    if not _repeat_often(texts):
        return find(texts)
    distinct = texts.unique()
    found = find(distinct)
    found = found.drop("row").with_columns(text=distinct.gather(found["row"]))
    return texts.to_frame("text").with_row_index("row").join(found, "text", maintain_order="left_right").drop("text")


def _repeat_often(texts: pl.Series) -> bool:
    """A sample by hash holds all the copies of each text in it."""
    if len(texts) < _LEAST_TO_SAMPLE:
        return False
    hashes = texts.hash().to_numpy()
    sample = hashes[hashes < 1 << 60]
    return len(np.unique(sample)) < len(sample) * _MOST_DISTINCT_SHARE
