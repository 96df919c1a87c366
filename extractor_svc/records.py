"""Reads pieces of log files into batches of the records whose host is known, and counts the rest."""

import io
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.storage import filesystem
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.probe import LEAST_USABLE_SHARE, Fit, opened_log, probe, text_encoding, zeek_format
from extractor_svc.realign import MENDED, Realigner
from extractor_svc.sieve import Format, Full, Header, OddLine, Sieve

MAX_LISTED_REJECTS = 1000  # of a piece; all are counted
_MENDED_BYTES = 8 << 20
_FAULTS = {
    m.TOO_FEW_FIELDS: "too few fields",
    m.TOO_MANY_FIELDS: "too many fields",
    m.NOT_JSON: "not a JSON object",
    m.TOO_LONG: f"longer than {m.MAX_LINE_BYTES} bytes",
}


class Piece(msgspec.Struct, frozen=True):
    """The lines of a file that start in a range of its bytes."""

    path: str
    fit: Fit
    start: int
    end: int | None  # None reads to the end
    size: int  # of the range as stored, for progress

    @property
    def is_first(self) -> bool:
        return self.start <= self.fit.skipped_bytes


class PieceReport(msgspec.Struct):
    lines: int = 0
    records: int = 0
    malformed: int = 0
    rejects: list[tuple[int, str]] = []
    last_format: Format | None = None  # set where a Zeek header changed it
    failure: str = ""


class RecordReader:
    def __init__(self, layout: Layout, hosts: HostTable, keep_all: bool = False) -> None:
        self._layout = layout
        self._sieve, self._mended_sieve = Sieve(hosts, keep_all), Sieve(hosts, keep_all)
        self._mended_sieve.use(MENDED)
        self._mended = io.BytesIO()
        self._mended_lines: list[int] = []
        self._lines_before: list[int] = []
        self.reports: list[PieceReport] = []

    def batches(self, pieces: Sequence[Piece], advance: Callable[[int], None]) -> Iterator[pl.DataFrame]:
        """Each batch is valid until the next is asked for. A piece that fails says why in its report."""
        for piece in pieces:
            report, lines, records = PieceReport(), self._sieve.lines, self._sieve.records
            self.reports.append(report)
            self._lines_before.append(lines)
            try:
                yield from self._read(piece, report, advance)
            except BadInputError as error:
                report.failure = str(error)
            report.lines, report.records = self._sieve.lines - lines, self._sieve.records - records
        yield self._sieve.take()
        yield from self._mended_batches()

    def reject(self, lines: Sequence[int], reason: str) -> None:
        for line in lines:
            number = bisect_left(self._lines_before, line) - 1
            report = self.reports[number]
            report.malformed += 1
            if len(report.rejects) < MAX_LISTED_REJECTS:
                report.rejects.append((line - self._lines_before[number], reason))

    def _read(self, piece: Piece, report: PieceReport, advance: Callable[[int], None]) -> Iterator[pl.DataFrame]:
        path, form = filesystem.location(piece.path), piece.fit.form
        realigner: Realigner | None = None
        self._sieve.use(form)
        records, reported = self._sieve.records, 0
        with opened_log(path, self._layout) as file:
            start = piece.start
            if piece.is_first:
                file.read(start)
            else:
                file.seek(start - 1)
                start -= 1
                while (rest_of_line := file.readline(m.MAX_LINE_BYTES)) and not rest_of_line.endswith(b"\n"):
                    start += len(rest_of_line)
                start += len(rest_of_line)
            size = None if piece.end is None else max(piece.end - start, 0)
            for signal in self._sieve.sift(file, size):
                if isinstance(signal, int):
                    step = min(signal, piece.size - reported) if piece.fit.splittable else 0
                    advance(step)
                    reported += step
                elif isinstance(signal, Full):
                    yield self._sieve.take()
                elif isinstance(signal, Header):
                    form = report.last_format = zeek_format(signal.content, self._layout, path)
                    self._sieve.use(form)
                    realigner = None
                else:
                    realigner = realigner or self._realigner(piece, form, signal)
                    self._mend(signal, realigner)
                    if self._mended.tell() > _MENDED_BYTES:
                        yield from self._mended_batches()
                    if self._sieve.records - records > 10_000 and piece.is_first:
                        check_usable(piece, report, self._sieve.records - records)
        advance(piece.size - reported)

    def _realigner(self, piece: Piece, form: Format, odd_lines: list[OddLine]) -> Realigner | None:
        if all(line.fault != m.TOO_MANY_FIELDS for line in odd_lines):
            return None
        return Realigner(form, text_encoding(self._layout), probe(filesystem.location(piece.path), self._layout)[1])

    def _mend(self, odd_lines: list[OddLine], realigner: Realigner | None) -> None:
        for line in odd_lines:
            if realigner and line.fault == m.TOO_MANY_FIELDS and (mended := realigner.mended(line.content)):
                self._mended.write(mended + b"\n")
                self._mended_lines.append(line.number)
            else:
                self.reject([line.number], _FAULTS[line.fault])

    def _mended_batches(self) -> Iterator[pl.DataFrame]:
        if not self._mended_lines:
            return
        stream, numbers, sieve = self._mended, np.array(self._mended_lines), self._mended_sieve
        self._mended, self._mended_lines = io.BytesIO(), []
        first = sieve.lines + 1

        def take() -> pl.DataFrame:
            records = sieve.take()
            return records.with_columns(line=numbers[records["line"].to_numpy() - first])

        stream.seek(0)
        for signal in sieve.sift(stream):
            if isinstance(signal, Full):
                yield take()
        yield take()


def check_usable(piece: Piece, report: PieceReport, records: int) -> None:
    """A file of which hardly anything can be read has another layout, and must not pass as a quiet zero."""
    usable = records - report.malformed
    if report.malformed and (not usable or (records >= 20 and usable < records * LEAST_USABLE_SHARE)):
        line, reason = min(report.rejects)
        raise BadInputError(
            f"{piece.path} does not fit the layout: {report.malformed} of {records} records are malformed"
            f" (line {line + piece.fit.skipped_lines}: {reason})"
        )
