"""Reads pieces of log files into batches of the records whose host is known, and counts the rest."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from aislemap.formats.times import parse_times
from aislemap.storage import filesystem
from extractor_svc import records as untyped
from extractor_svc.hosts import HostTable
from extractor_svc.layouts import Layout
from extractor_svc.reading.batch import RECORD_SCHEMA, checked
from extractor_svc.reading.files import opened_log
from extractor_svc.reading.pieces import Piece, PieceReport


class RecordReader:
    def __init__(self, layout: Layout, hosts: HostTable, keep_all: bool = False, now: datetime | None = None) -> None:
        self._layout, self._hosts, self._keep_all, self._now = layout, hosts, keep_all, now or datetime.now(UTC)
        self.reports: list[PieceReport] = []

    def batches(self, pieces: Sequence[Piece], advance: Callable[[int], None]) -> Iterator[pl.DataFrame]:
        layout, columns = self._layout, self._layout.columns
        for number, piece in enumerate(pieces):
            self._reader = reader = untyped.RecordReader(layout, self._hosts, self._keep_all)
            with opened_log(filesystem.location(piece.path), layout) as file:
                content = file.read()
            end = content.find(b"\n", piece.end - 1) + 1 if piece.end else 0
            end, rows = end or content.rfind(b"\n") + 1, 0
            lines = content.count(b"\n", piece.start, end)
            for raw in reader.batches([piece], advance):
                raw = raw.with_columns(pl.col("start", "end", "note", "subscriber").cast(pl.String))
                if layout.record_types:
                    raw = raw.filter(pl.col("note").is_in(layout.record_types))
                times = [parse_times(raw[n], piece.fit.time_format, layout.timezone) for n in ("start", "end")]
                start = times[0] if columns.start else times[1]
                if columns.duration_ms:
                    start -= raw["note"].cast(pl.UInt32, strict=False).fill_null(0).cast(pl.Duration("ms"))
                raw = raw.with_columns(
                    start=start, end=times[1], piece=number, unfinished=(pl.col("line") > lines) & (not piece.end),
                    is_address=pl.col("subscriber").str.contains(r"^\d+(\.\d+){3}$|^[0-9a-f]*:[0-9a-f]*:"),
                    protocol=pl.lit("http"), status=None, method=pl.lit(""), agent=pl.lit(""), bytes=None, denied=False,
                )  # fmt: skip
                timely = (pl.col("start") < self._now + timedelta(days=1)).fill_null(False)
                reader.reject(raw.filter(~timely)["line"].to_list(), "unreadable time")
                rows += (raw := raw.filter(timely)).height
                self._rejected = reader.reports[0].malformed
                if raw.height:
                    yield checked(raw.select(RECORD_SCHEMA.names()).cast(RECORD_SCHEMA))
                rows -= reader.reports[0].malformed - self._rejected
            old = reader.reports[0]
            passed = old.records - old.malformed - rows
            self.reports.append(
                PieceReport(lines, end, "", old.records, passed, old.malformed, old.rejects, old.failure)
            )

    def reject(self, lines: Sequence[int], reason: str) -> None:
        self._reader.reject(lines, reason)
