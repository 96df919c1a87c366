"""Feeds bytes to the kernel, and hands back the records that it kept."""

import io
import mmap
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import nanoarrow
import numpy as np
import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.reading.plans import Format, planned
from extractor_svc.scanning import KERNEL

READ_BYTES = 1 << 18  # stays in a core's own cache between the read and the scan
BATCH_ROWS = 5 << 16
_TEXT_BYTES = 32 << 20
_ODD_LINES = 1 << 14
_READS_A_CALL = 128
_NO_END = 1 << 62
_ROWS_FOR_HUGE_PAGES = 20_000
_LINES_BYTES = m.MAX_LINE_BYTES + 1 + READ_BYTES


class OddLine(NamedTuple):
    number: int
    fault: int
    content: bytes


class Full:
    """The kept records must be taken before the sieve goes on."""


class Header(NamedTuple):
    """A `#fields` line, which may change the format from here on."""

    content: bytes


class Sieve:
    """One thread's buffers. Lines are numbered on from one stream to the next."""

    def __init__(self, hosts: HostTable, keep: int = m.KEEP_KNOWN_HOSTS) -> None:
        self.finished_bytes = 0  # of the last stream, up to its last line end
        self.unfinished_line = 0  # the number of the last stream's last line, if that has no line end
        self._hosts = hosts
        self._lines = mmap.mmap(-1, m.LINES_AT + _LINES_BYTES + m.PADDING, mmap.MAP_PRIVATE)
        self._form: Format | None = None
        self._columns_of_form = 0
        self._state = state = array("q", [0] * m.STATE_SLOTS)
        state[m.ROW_ROOM], state[m.TEXT_ROOM], state[m.ODD_ROOM] = BATCH_ROWS, _TEXT_BYTES, _ODD_LINES
        state[m.KEEP], state[m.HOST_SLOTS], state[m.READ_SIZE] = keep, hosts.slots, READ_BYTES
        self._mappings: list[mmap.mmap] = []
        self._blocks = self._untouched(np.int64, _LINES_BYTES // 64 + 4, 2)
        self._rows = self._untouched(np.int64, m.ROW_ARRAYS, BATCH_ROWS)
        self._odd = self._untouched(np.int64, _ODD_LINES, m.ODD_SLOTS)
        self._offsets = self._untouched(np.int64, m.KEPT_COLUMNS, BATCH_ROWS + 1)
        self._text = self._untouched(np.uint8, m.KEPT_COLUMNS, _TEXT_BYTES)

    @property
    def lines(self) -> int:
        return self._state[m.LINE]

    @property
    def records(self) -> int:
        """The lines that are neither blank nor comments."""
        return self._state[m.RECORDS]

    @property
    def passed_over(self) -> int:
        return self._state[m.PASSED]

    @property
    def rows(self) -> int:
        return self._state[m.ROWS]

    def skip_numbers(self, count: int) -> None:
        self._state[m.LINE] += count

    def use(self, form: Format) -> None:
        if form == self._form:
            return
        self._form, host = form, form.default_host.encode()
        self._lines[m.DEFAULT_HOST_AT : m.DEFAULT_HOST_AT + len(host)] = host
        self._columns_of_form = sum(bool(parts) << column for column, parts in enumerate(form.columns)) | 1 << m.URL
        for column in range(m.KEPT_COLUMNS):
            if (self._columns_of_form & ~self._state[m.USED]) >> column & 1:
                self._offsets[column, : self.rows + 1] = 0  # the rows so far lack this column
        self._state[m.USED] = self._columns_of_form | (self._state[m.USED] if self.rows else 0)
        self._sift = KERNEL.bound(
            "sift", self._lines, *planned(form), self._hosts.table, self._hosts.endings,
            self._state, self._blocks, self._rows, self._odd, self._offsets, self._text,
        )  # fmt: skip

    def sift(self, stream: IO[bytes], size: int | None = None) -> Iterator[list[OddLine] | Header | Full | int]:
        """Reads the lines that start within `size` bytes. Yields whatever needs the caller, and sizes read."""
        state, lines = self._state, self._lines
        # The kernel reads a local file by itself, and so needs the GIL once in many megabytes.
        is_file = isinstance(getattr(stream, "raw", None), io.FileIO)
        start = reported = stream.tell() if is_file else 0
        state[m.AT] = state[m.UNTIL] = state[m.FILLED] = m.LINES_AT
        state[m.ORIGIN], state[m.END_OFFSET] = start - m.LINES_AT, _NO_END if size is None else start + size
        state[m.FINISHED] = start
        state[m.FILE], state[m.READS] = stream.fileno() if is_file else -1, 0
        self.finished_bytes = self.unfinished_line = 0
        while True:
            reason = self._sift()
            if not self.unfinished_line:
                self.finished_bytes = state[m.FINISHED] - start
            if state[m.ODD]:
                odd = self._odd[: state[m.ODD]].tolist()
                state[m.ODD] = 0
                yield [OddLine(number, fault, lines[first:last]) for number, fault, first, last in odd]
            if self.rows > _ROWS_FOR_HUGE_PAGES:
                self._use_huge_pages()
            if reason == m.FULL:
                yield Full()
            elif reason == m.NEW_HEADER:
                yield from self._header()
            elif reason == m.DONE or (reason == m.HUNGRY and self.unfinished_line):
                return
            elif reason == m.HUNGRY:
                filled = state[m.FILLED]
                yield state[m.ORIGIN] + filled - reported
                reported = state[m.ORIGIN] + filled
                if is_file:
                    stream.seek(reported)
                if count := stream.readinto(memoryview(lines)[filled : filled + READ_BYTES]):  # type: ignore[attr-defined]
                    state[m.FILLED], state[m.READS] = filled + count, _READS_A_CALL * is_file
                elif filled > m.LINES_AT:
                    lines[filled], self.unfinished_line = ord("\n"), self.lines + 1
                    state[m.FILLED], state[m.READS] = filled + 1, 0
                else:
                    return

    def take(self, lasting: bool = False) -> pl.DataFrame:
        """The kept records: line, code, protocol, and each column that some row has.

        All text is ASCII but the subscriber, which is bytes. Unless `lasting`, it is valid until the sieve goes on.
        """
        count, used = self._emptied()
        lines, codes, protocols = self._rows[:, :count]
        columns = [pl.Series("line", lines.copy()), pl.Series("code", codes.copy())]
        columns.append(pl.Series("protocol", protocols.astype(np.uint8)))
        for column in range(m.KEPT_COLUMNS):
            if used >> column & 1:
                offsets = self._offsets[column, : count + 1]
                kind = nanoarrow.large_binary() if column == m.SUBSCRIBER else nanoarrow.large_string()
                text = self._text[column, : offsets[-1]]
                buffers: Sequence[object] = (None, offsets, text.copy() if lasting else text)
                array = nanoarrow.c_array_from_buffers(kind, count, buffers, null_count=0)
                columns.append(pl.Series(array).alias(m.COLUMN_NAMES[column]))
        return pl.DataFrame(columns)

    def take_one(self) -> list[bytes]:
        """The kept columns of the only record, if there is one, without the cost of a data frame."""
        count, used = self._emptied()
        ends = [end * (used >> column & 1) for column, end in enumerate(self._offsets[:, 1].tolist())]
        return [self._text[column, :end].tobytes() for column, end in enumerate(ends)] if count else []

    def _emptied(self) -> tuple[int, int]:
        count, used = self.rows, self._state[m.USED]
        self._state[m.ROWS], self._state[m.USED] = 0, self._columns_of_form
        return count, used

    def _header(self) -> Iterator[Header]:
        state, start = self._state, self._state[m.AT]
        state[m.AT] = self._lines.find(b"\n", start) + 1
        state[m.LINE] += 1
        if not self.unfinished_line:
            yield Header(self._lines[start : state[m.AT]])

    def _untouched(self, kind: type[np.generic], rows: int, columns: int) -> np.ndarray:
        """Zeros that cost nothing until they are written."""
        self._mappings.append(mmap.mmap(-1, rows * columns * np.dtype(kind).itemsize, mmap.MAP_PRIVATE))
        return np.frombuffer(self._mappings[-1], kind).reshape(rows, columns)

    def _use_huge_pages(self) -> None:
        """Faulting in a large batch's small pages takes a third of its scan; for a small batch, huge ones cost more."""
        while self._mappings:
            with suppress(AttributeError, OSError):  # only Linux has them
                self._mappings.pop().madvise(mmap.MADV_HUGEPAGE)
