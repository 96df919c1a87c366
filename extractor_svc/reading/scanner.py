"""Runs pieces of log files through the kernel, and accounts for each of their lines."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.storage import filesystem
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading import parquet
from extractor_svc.reading.feed import READ_BYTES, Full, Header, OddLine, Signal
from extractor_svc.reading.files import opened_log, read_head, text_encoding
from extractor_svc.reading.fitting import header_format
from extractor_svc.reading.head_start import HeadStart
from extractor_svc.reading.pieces import Fit, Piece, PieceReport, check_usable, naming
from extractor_svc.reading.plans import Format
from extractor_svc.reading.realign import Realigner
from extractor_svc.reading.sieve import Sieve
from extractor_svc.reading.urls import as_lines

MAX_LISTED_REJECTS = 1000  # of a piece; all are counted
_RECORDS_BEFORE_GIVING_UP = 10_000
_BYTES_A_SHORT_BATCH = 256 << 20  # which is labelled before the core that unpacks ahead runs out of room
_FAULTS = {
    m.TOO_FEW_FIELDS: "too few fields",
    m.TOO_MANY_FIELDS: "too many fields",
    m.NOT_JSON: "not a JSON object",
    m.TOO_LONG: f"longer than {m.MAX_LINE_BYTES} bytes",
}

Opener = Callable[[Piece], AbstractContextManager[IO[bytes]]]
Advance = Callable[[int], None]


class Scanned(NamedTuple):
    records: pl.DataFrame  # as the sieve gives them
    fit: Fit  # of one of their files: all spell their times alike


class Scanner:
    def __init__(self, layout: Layout, hosts: HostTable, keep: int, head_start: HeadStart | None = None) -> None:
        self.reports: list[PieceReport] = []
        self.lines_before: list[int] = []  # of each piece
        self.unfinished_lines: list[int] = []
        self._layout, self._hosts, self._head_start = layout, hosts, head_start if keep == m.KEEP_KNOWN_HOSTS else None
        self._finished = 0  # the offset after the last line end that was read
        self._domains = hosts.domains if keep == m.KEEP_KNOWN_HOSTS else None
        # Mended lines and Parquet rows reach the kernel as lines of their values, through a sieve of their own.
        self._sieve, self._value_sieve = Sieve(hosts, keep), Sieve(hosts, keep)
        self._lines_of_values: list[np.ndarray] = []  # the line of each, since those taken
        self._values_taken = 0

    def scan(self, pieces: Sequence[Piece], advance: Advance, opened: Opener | None = None) -> Iterator[Scanned]:
        """Each batch is valid until the next is asked for. A piece that fails says why in its report."""
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            self.reports.append(report := PieceReport())
            self.lines_before.append(self._sieve.lines)
            try:
                batches = self._rows(piece, advance) if piece.fit.parquet else self._lines(piece, advance, opened)
                yield from (Scanned(batch, piece.fit) for batch in batches if batch.height)
            except BadInputError as error:
                report.failure = naming(piece.path, error)
            if following is None or _spelling(following.fit) != _spelling(piece.fit):
                if self._sieve.rows:
                    yield Scanned(self._sieve.take(), piece.fit)
                if self._value_sieve.rows:
                    yield Scanned(self._take_values(), piece.fit)

    def no_records(self, form: Format) -> pl.DataFrame:
        """An empty batch with this format's columns."""
        self._sieve.use(form)
        return self._sieve.take()

    def pieces_of(self, lines: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.searchsorted(self.lines_before, lines) - 1

    def reject(self, lines: Sequence[int], reason: str) -> None:
        for line, number in zip(lines, self.pieces_of(lines).tolist(), strict=True):
            report = self.reports[number]
            report.malformed += 1
            if len(report.rejects) < MAX_LISTED_REJECTS:
                report.rejects.append((line - self.lines_before[number], reason))

    def pass_over(self, lines: np.ndarray) -> None:
        for report, count in zip(self.reports, np.bincount(self.pieces_of(lines)).tolist(), strict=False):
            report.passed_over += count

    def _lines(self, piece: Piece, advance: Advance, opened: Opener | None) -> Iterator[pl.DataFrame]:
        path, sieve, report = filesystem.location(piece.path), self._sieve, self.reports[-1]
        form = self._under(piece.header.encode(), piece) if piece.header else piece.fit.form
        realigner: Realigner | None = None
        records, passed_over, reported, unpacked = sieve.records, sieve.passed_over, 0, 0
        sieve.use(form)
        with opened(piece) if opened else opened_log(path, self._layout, piece.threads) as file:
            start, starts_line = _go_to_first_line(file, piece)
            for signal in self._sift(piece, file, start):
                if isinstance(signal, int):
                    step = min(signal, piece.size - reported) if piece.fit.splittable else 0
                    advance(step)
                    reported += step
                    unpacked += signal if piece.threads > 1 and not piece.fit.splittable else 0
                    if unpacked >= _BYTES_A_SHORT_BATCH:
                        unpacked = 0
                        yield sieve.take()
                elif isinstance(signal, Full):
                    self._note_unfinished()
                    yield sieve.take()
                elif isinstance(signal, Header):
                    form, realigner = self._under(signal.content, piece), None
                    report.header = signal.content.decode(errors="replace").strip()
                    sieve.use(form)
                else:
                    if not realigner and any(line.fault == m.TOO_MANY_FIELDS for line in signal):
                        sample = read_head(path, self._layout).lines()[piece.fit.skipped_lines :]
                        realigner = Realigner(form, text_encoding(self._layout), sample)
                    self._note_unfinished()
                    yield from self._mend(signal, realigner, form)
                    if sieve.records - records > _RECORDS_BEFORE_GIVING_UP and piece.is_first:
                        check_usable(piece, report, sieve.records - records)
        advance(piece.size - reported)
        self._note_unfinished()
        report.lines = sieve.lines - self.lines_before[-1] - bool(sieve.unfinished_line)
        report.end = self._finished if starts_line else 0
        report.records = sieve.records - records
        report.passed_over += sieve.passed_over - passed_over

    def _sift(self, piece: Piece, file: IO[bytes], at: int) -> Iterator[Signal]:
        """From the file, but for the stretches that were skimmed."""
        sieve, skims = self._sieve, self._head_start.take(piece, file, at, self._hosts) if self._head_start else []
        while skims:
            skim = skims.pop(0)
            yield from sieve.sift(file, skim.start - at)
            at = skim.start
            if skim.form == sieve.form:
                yield from (signal for signal in sieve.sift(skim.lines) if not isinstance(signal, int))
                sieve.count_passed_over(skim.passed_over)
                yield skim.end - at
                at = skim.end
            file.seek(at)
        yield from sieve.sift(file, None if piece.end is None else max(piece.end - at, 0))
        self._finished = at + sieve.finished_bytes

    def _note_unfinished(self) -> None:
        if (line := self._sieve.unfinished_line) and line not in self.unfinished_lines[-1:]:
            self.unfinished_lines.append(line)

    def _under(self, header: bytes, piece: Piece) -> Format:
        return header_format(header, self._layout, piece.fit.form.separator)

    def _mend(self, odd_lines: list[OddLine], realigner: Realigner | None, form: Format) -> Iterator[pl.DataFrame]:
        mended = {}
        for line in odd_lines:
            if realigner and line.fault == m.TOO_MANY_FIELDS and (values := realigner.mended(line.content)):
                mended[line.number] = values + b"\n"
            else:
                self.reject([line.number], _FAULTS[line.fault])
        if mended:
            yield from self._sift_values(io.BytesIO(b"".join(mended.values())), np.array(list(mended)), form)

    def _rows(self, piece: Piece, advance: Advance) -> Iterator[pl.DataFrame]:
        path, report, before = filesystem.location(piece.path), self.reports[-1], self.lines_before[-1]
        count = parquet.row_count(path)
        report.lines = report.records = report.passed_over = min(count, piece.end or count)
        self._sieve.skip_numbers(report.lines)
        for rows in parquet.value_lines(path, piece.fit.form, self._layout.timezone, self._domains, report.lines):
            lines = io.BytesIO()
            as_lines(rows["values"], lines)
            lines.seek(0)
            report.passed_over -= rows.height
            yield from self._sift_values(lines, rows["row"].to_numpy().astype(np.int64) + before, piece.fit.form)
        report.end = path.stat().st_size
        advance(piece.size)

    def _sift_values(self, lines: IO[bytes], numbers: np.ndarray, form: Format) -> Iterator[pl.DataFrame]:
        sieve = self._value_sieve
        first, records, passed_over = sieve.lines + 1, sieve.records, sieve.passed_over
        self._lines_of_values.append(numbers)
        sieve.use(form.of_values())
        for signal in sieve.sift(lines):
            if isinstance(signal, Full):
                yield self._take_values()
            elif isinstance(signal, list):
                for line in signal:
                    self.reject([int(numbers[line.number - first])], _FAULTS[line.fault])
        blank = len(numbers) - (sieve.records - records)
        self.reports[-1].passed_over += sieve.passed_over - passed_over + blank

    def _take_values(self) -> pl.DataFrame:
        records, numbers = self._value_sieve.take(), np.concatenate(self._lines_of_values)
        self._lines_of_values = [numbers[self._value_sieve.lines - self._values_taken :]]
        records = records.with_columns(line=numbers[records["line"].to_numpy() - self._values_taken - 1])
        self._values_taken = self._value_sieve.lines
        return records


def _spelling(fit: Fit) -> object:
    return fit.time_format, fit.written, fit.parquet, fit.is_proxy, bool(fit.form.columns[m.START])


def _go_to_first_line(file: IO[bytes], piece: Piece) -> tuple[int, bool]:
    """The offset of the first line that starts in the piece; false if the content ends before a line does."""
    at = piece.start if piece.is_first else piece.start - 1
    if piece.fit.splittable:
        file.seek(at)
    else:
        left = at
        while left and (skipped := len(file.read(min(left, READ_BYTES)))):
            left -= skipped
    rest_of_line = b"\n" if piece.is_first else b""
    while not rest_of_line.endswith(b"\n"):
        if not (rest_of_line := file.readline(m.MAX_LINE_BYTES)):
            return at, False
        at += len(rest_of_line)
    return at, True
