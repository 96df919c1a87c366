"""Counts the visits to hosts that have no category, in tallies that shards can add up and that name no subscriber."""

from itertools import chain, starmap
from operator import attrgetter

import polars as pl

from aislemap.ports.sites import HostTally

MAX_TALLIES = 2_000
_MARKS_KEPT, _MARK_VALUES = 32, 1 << 12  # thousands of subscribers share a mark


def tally(records: pl.DataFrame, judged: pl.DataFrame) -> list[HostTally]:
    """`judged` is what Visits said of the records."""
    rows = judged.select("fate", "host", who=records["subscriber"].hash()).filter(fate="unknown")
    host, who = pl.col("host").str.strip_prefix("www."), pl.col("who")
    marks = (who % _MARK_VALUES).unique().sort().head(_MARKS_KEPT)
    by_host = rows.group_by(host).agg(records=pl.len(), subscribers=who.n_unique(), marks=marks)
    busiest = by_host.sort("subscribers", "records", "host", descending=True).head(MAX_TALLIES)
    return list(starmap(HostTally, busiest.iter_rows()))


def merged(*tallies: list[HostTally]) -> list[HostTally]:
    by_host: dict[str, HostTally] = {}
    for each in chain(*tallies):
        if (other := by_host.setdefault(each.host, each)) is not each:
            marks = sorted({*each.marks, *other.marks})
            # Each figure is a lower bound, so a few subscribers never pass for a crowd.
            subscribers = max(each.subscribers, other.subscribers, len(marks))
            by_host[each.host] = HostTally(each.host, each.records + other.records, subscribers, marks[:_MARKS_KEPT])
    return sorted(by_host.values(), key=attrgetter("subscribers", "records", "host"), reverse=True)[:MAX_TALLIES]
