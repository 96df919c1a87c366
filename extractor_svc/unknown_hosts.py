"""Counts the visits to hosts that have no category, in tallies that shards can add up and that name no subscriber."""

from itertools import chain, starmap
from operator import attrgetter

import polars as pl

from aislemap.ports.sites import HostTally

MAX_TALLIES = 2_000
_RECORDS_A_TALLY = 500_000
_MARKS_KEPT, _MARK_VALUES = 32, 1 << 12  # thousands of subscribers share a mark


class UnknownHosts:
    """Tallies many records at a time, since subscribers are told apart only within one tally."""

    def __init__(self) -> None:
        self._tallies: list[HostTally] = []
        self._held = pl.DataFrame(schema={"host": pl.String, "who": pl.UInt64})

    def add(self, records: pl.DataFrame) -> None:
        """Each has its `host`, and a hash of its subscriber as `who`."""
        self._held = pl.concat([self._held, records], rechunk=False)
        while self._held.height >= _RECORDS_A_TALLY:
            self._tallies = merged(self._tallies, _tally(self._held.head(_RECORDS_A_TALLY)))
            self._held = self._held.slice(_RECORDS_A_TALLY)

    def tallies(self) -> list[HostTally]:
        return merged(self._tallies, _tally(self._held))


def _tally(records: pl.DataFrame) -> list[HostTally]:
    host, who = pl.col("host").str.strip_prefix("www."), pl.col("who")
    by_host = records.group_by(host).agg(who, records=pl.len(), subscribers=who.n_unique())
    busiest = by_host.sort("subscribers", "records", "host", descending=True).head(MAX_TALLIES)
    marks = who.list.eval(pl.element() % _MARK_VALUES).list.unique().list.sort().list.head(_MARKS_KEPT)
    return list(starmap(HostTally, busiest.select("host", "records", "subscribers", marks).iter_rows()))


def merged(*tallies: list[HostTally]) -> list[HostTally]:
    by_host: dict[str, HostTally] = {}
    for each in chain(*tallies):
        if (other := by_host.setdefault(each.host, each)) is not each:
            marks = sorted({*each.marks, *other.marks})
            # Each figure is a lower bound, so a few subscribers never pass for a crowd.
            subscribers = max(each.subscribers, other.subscribers, len(marks))
            by_host[each.host] = HostTally(each.host, each.records + other.records, subscribers, marks[:_MARKS_KEPT])
    return sorted(by_host.values(), key=attrgetter("subscribers", "records", "host"), reverse=True)[:MAX_TALLIES]
