"""Judges items as they arrive, and applies the verdicts to labelled rows."""

import numpy as np
import polars as pl

from aislemap.privacy.sensitive import Sensitivity

VERDICT = "sensitive"
"""The column of an item's verdict: its sensitive topic, "" if it is harmless, or null if it was never judged."""

_PATHS = ("category", "label")


def verdicts(items: pl.DataFrame, sensitivity: Sensitivity) -> pl.Series:
    """The VERDICT of each row, from those of `category`, `label` and `title` that it has."""
    topics = [sensitivity.topics_of_paths(items[name]) for name in _PATHS if name in items.columns]
    if "title" in items.columns:
        topics.append(sensitivity.topics_in_texts(items["title"]))
    found = pl.repeat("", items.height, eager=True)
    for each in topics:
        found = found.zip_with(found != "", each)
    return found.alias(VERDICT)


def withheld(rows: pl.DataFrame, sensitivity: Sensitivity) -> np.ndarray:
    """Marks the rows that may not be tied to a person: by their stored verdict, or else by judging them now."""
    if VERDICT not in rows.columns:
        return (verdicts(rows, sensitivity) != "").to_numpy(writable=True)
    marked = (rows[VERDICT] != "").fill_null(False).to_numpy(writable=True)
    unjudged = rows[VERDICT].is_null() & rows["label"].is_not_null()
    if unjudged.any():
        marked[unjudged.to_numpy()] = withheld(rows.filter(unjudged).drop(VERDICT), sensitivity)
    return marked
