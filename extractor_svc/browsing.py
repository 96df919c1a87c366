"""What one shard remembers from batch to batch, so that a visit is judged alike wherever either ends."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from aislemap.ordering import Integers
from extractor_svc.page_loads import LOAD_WINDOW_MS, Mask, Traces, joined
from extractor_svc.reading.batch import RECORD_SCHEMA
from extractor_svc.revisits import VISIT_MICROSECONDS, repeats, visit_columns
from extractor_svc.unknown_hosts import UnknownHosts
from extractor_svc.visits import Judged, Visits

_DISORDER_MS = 10_000  # by which a log's lines may be out of order
_WAIT_MS = LOAD_WINDOW_MS + _DISORDER_MS  # in which a record can still get neighbours
_MOST_LINES = 100_000  # that wait for the next batch; as many again are their earlier neighbours
_MOST_RECENT_EVENTS = 300_000
_LINES_THAT_TELL_THE_TIME = 99


class Browsing:
    def __init__(
        self,
        visits: Visits,
        store_of_domain: Mapping[str, str],
        before: Iterable[pl.DataFrame],
        after: Iterable[pl.DataFrame],
    ) -> None:
        """`before` and `after` are the records beside the shard."""
        self.unknown_hosts = UnknownHosts()
        self.waiting = pl.DataFrame()  # records whose later neighbours may lie in the next batch
        self.has_ended = False  # no batch follows this one
        self._visits, self._visit_columns = visits, visit_columns(store_of_domain)
        self._before, self._after = ([visits.judge(rows).traces for rows in side] for side in (before, after))
        self._earlier: list[Traces] = []  # of the settled records just before those that wait
        self._earlier_lines: Integers = np.zeros(0, np.int64)
        self._recent_events: list[pl.DataFrame] = []

    def followed_to_the_end(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The batches, and then an empty one for the records that still wait."""
        yield from batches
        self.has_ended = True
        yield RECORD_SCHEMA.to_frame()

    def judge(self, records: pl.DataFrame) -> tuple[Judged, Mask]:
        """They begin with those that were `waiting`. Also marks those that must wait now."""
        judged = self._visits.judge(records, self._before + self._earlier, self._after)
        lines = records["line"].to_numpy()
        if self.has_ended or records.is_empty():
            return judged, np.zeros(records.height, bool)
        times = judged.traces.milliseconds
        now = int(np.median(times[lines > lines.max() - _LINES_THAT_TELL_THE_TIME]))
        is_last = (times > now - _WAIT_MS) & (times < now + _WAIT_MS) & (lines > lines.max() - _MOST_LINES)
        first_waiting = lines[is_last].min(initial=lines.max())
        waits = lines >= first_waiting
        settled = np.flatnonzero(~waits & (times > now - 2 * _WAIT_MS))
        traces = joined(*self._earlier, judged.traces.of(settled))
        lines = np.concatenate([self._earlier_lines, lines.take(settled)])
        near = (lines >= first_waiting - _MOST_LINES) & (traces.milliseconds > now - 2 * _WAIT_MS)
        self._earlier, self._earlier_lines = [traces.of(near)], lines[near]
        return judged, waits

    def likely_repeats(self, events: pl.DataFrame) -> Mask:
        """Those that the reduce step will drop, as far as this shard's last events show."""
        rows = pl.concat([*self._recent_events, events.select(self._visit_columns)], rechunk=True)
        if rows.height:
            recent = rows.tail(_MOST_RECENT_EVENTS)
            self._recent_events = [recent.filter(recent["time"] >= recent["time"][-1] - VISIT_MICROSECONDS)]
        return repeats(rows)[rows.height - events.height :]
