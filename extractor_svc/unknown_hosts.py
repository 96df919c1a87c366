"""Counts the visits to hosts that have no category, in tallies that shards can add up and that name no subscriber."""

from itertools import chain

import msgspec
import polars as pl

from aislemap.ports.sites import HostTally

MAX_TALLIES = 2_000
_MARKS_KEPT, _MARK_VALUES = 32, 1 << 12  # thousands of subscribers share a mark


def tally(records: pl.DataFrame, judged: pl.DataFrame) -> list[HostTally]:
    """`judged` is what Visits said of the records."""
    rows = judged.select("fate", "host", who=records["subscriber"].hash()).filter(fate="unknown")
    by_host = rows.group_by(pl.col("host").str.strip_prefix("www.")).agg(
        records=pl.len(), subscribers=pl.col("who").n_unique(), marks=(pl.col("who") % _MARK_VALUES).unique()
    )
    return _busiest(by_host)


def merged(*tallies: list[HostTally]) -> list[HostTally]:
    if not any(tallies):
        return []
    rows = pl.DataFrame(map(msgspec.structs.astuple, chain(*tallies)), HostTally.__struct_fields__, orient="row")
    marks = pl.col("marks").explode().unique()
    # Both figures are lower bounds, so a few subscribers never pass for a crowd.
    subscribers = pl.max_horizontal(pl.col("subscribers").max(), marks.len())
    return _busiest(rows.group_by("host").agg(pl.col("records").sum(), subscribers=subscribers, marks=marks))


def _busiest(by_host: pl.DataFrame) -> list[HostTally]:
    kept = by_host.sort("subscribers", "records", "host", descending=True).head(MAX_TALLIES)
    return [HostTally(*row) for row in kept.with_columns(pl.col("marks").list.sort().list.head(_MARKS_KEPT)).rows()]
