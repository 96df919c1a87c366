"""Reads pieces of log files into batches of the records whose host is known, and counts the rest."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading.batch import RECORD_SCHEMA, checked
from extractor_svc.reading.head_start import HeadStart
from extractor_svc.reading.pieces import TIME_AHEAD, Piece
from extractor_svc.reading.scanner import Advance, Opener, Scanned, Scanner
from extractor_svc.reading.values import typed

LONGEST_AHEAD = timedelta(days=1)  # of the clock; a wrong zone explains less


class RecordReader:
    """With `keep_all`, the records of unknown hosts are kept too."""

    def __init__(
        self,
        layout: Layout,
        hosts: HostTable,
        keep_all: bool = False,
        now: datetime | None = None,
        head_start: HeadStart | None = None,
    ) -> None:
        self._layout, self._now = layout, now
        self._scanner = Scanner(layout, hosts, m.KEEP_ANY_HOST if keep_all else m.KEEP_KNOWN_HOSTS, head_start)
        self.reports = self._scanner.reports

    def batches(
        self, pieces: Sequence[Piece], advance: Advance, opened: Opener | None = None
    ) -> Iterator[pl.DataFrame]:
        """Each batch is valid until the next is asked for. A piece that fails says why in its report."""
        for scanned in self._scanner.scan(pieces, advance, opened):
            if (records := self._timely(self._typed(self._requests(scanned)))).height:
                yield records

    def reject(self, lines: Sequence[int], reason: str) -> None:
        """Counts these lines of a batch as malformed."""
        self._scanner.reject(lines, reason)

    def _requests(self, scanned: Scanned) -> Scanned:
        wanted = is_request(scanned.records, self._layout)
        if wanted.all():
            return scanned
        self._scanner.pass_over(scanned.records["line"].filter(~wanted).to_numpy())
        return Scanned(scanned.records.filter(wanted), scanned.fit)

    def _typed(self, scanned: Scanned) -> pl.DataFrame:
        lines = scanned.records["line"]
        columns = typed(scanned.records, self._layout, scanned.fit) | {
            "line": lines,
            "piece": pl.Series(self._scanner.pieces_of(lines.to_numpy()).astype(np.uint32)),
            "unfinished": lines.is_in(self._scanner.unfinished_lines),
            "code": scanned.records["code"],
        }
        return checked(pl.DataFrame({name: columns[name] for name in RECORD_SCHEMA if name in columns}))

    def _timely(self, records: pl.DataFrame) -> pl.DataFrame:
        problems = time_problems(records["start"], self._now)
        if problems.null_count() == records.height:
            return records
        for problem in problems.drop_nulls().unique():
            self.reject(records["line"].filter(problems == problem).to_list(), problem)
        return records.filter(problems.is_null())


def time_problems(starts: pl.Series, now: datetime | None = None) -> pl.Series:
    """Null for each time that can be a record's."""
    problems = pl.Series(dtype=pl.String).clear(len(starts))
    if len(ahead := (starts > (now or datetime.now(UTC)) + LONGEST_AHEAD).arg_true()):
        problems = problems.scatter(ahead, TIME_AHEAD)
    return problems.set(starts.is_null(), "unreadable time") if starts.has_nulls() else problems


def is_request(records: pl.DataFrame, layout: Layout) -> pl.Series:
    """For records as the sieve gives them. A file that has no column of types holds only requests."""
    if layout.record_types and "record_type" in records:
        return records["record_type"].is_in(layout.record_types)
    return pl.Series([True]).new_from_index(0, records.height)
