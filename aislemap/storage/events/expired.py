"""What retention leaves of an event: a digest of its subscriber and time, by which a replay is known.

With a pseudonym, its digests can be found, whatever the hash: a day has few seconds to try. So erasure removes them.
"""

import numpy as np
import polars as pl

from aislemap.storage.events.edit import Edit
from aislemap.storage.events.part_list import PartList

_STEP = 0x9E3779B97F4A7C15
_INVERSE = pl.lit(pow(_STEP, -1, 1 << 64), pl.UInt64)
_DAY_MICROSECONDS = 86_400_000_000
_PERSON = pl.col("subscriber").str.head(16).str.decode("hex").bin.reinterpret(dtype=pl.UInt64, endianness="big")
_INSTANT = pl.col("start").dt.epoch("us").cast(pl.UInt64)
DIGEST = (_PERSON + _INSTANT * pl.lit(_STEP, pl.UInt64)).alias("digest")
"""It is stored, so it cannot be Polars' hash, which changes between releases."""


def traces(events: pl.DataFrame) -> pl.DataFrame:
    return events.select(pl.col("start").dt.truncate("1d"), DIGEST).unique()


def remove_traces(edit: Edit, listed: PartList, pseudonyms: pl.Series) -> None:
    """Divided by the step, a person's digests of one day lie within a day's microseconds of a number of their own."""
    people = pseudonyms.to_frame("subscriber").select(_PERSON * _INVERSE).to_series().sort().to_numpy()
    for parts, scan in listed.read(listed.of(["expired"]) if len(people) else []):
        rows = scan.collect()
        places = rows.select(pl.col("digest") * _INVERSE - _INSTANT).to_series().to_numpy()
        are_theirs = places - people[np.searchsorted(people, places, "right") - 1] < _DAY_MICROSECONDS
        if are_theirs.any():
            edit.drop(parts)
            edit.add_rows("expired", rows.filter(~are_theirs))
