"""Feeds bytes to the kernel, and hands back the records that it kept."""

import mmap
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
        self._state = np.zeros(m.STATE_SLOTS, np.int64)
        self._state[[m.ROW_ROOM, m.TEXT_ROOM, m.ODD_ROOM]] = BATCH_ROWS, _TEXT_BYTES, _ODD_LINES
        self._state[[m.KEEP, m.HOST_SLOTS]] = keep, hosts.slots
        self._mappings: list[mmap.mmap] = []
        self._blocks = self._untouched(np.int64, _LINES_BYTES // 64 + 4, 2)
        self._rows = self._untouched(np.int64, m.ROW_ARRAYS, BATCH_ROWS)
        self._odd = self._untouched(np.int64, _ODD_LINES, m.ODD_SLOTS)
        self._offsets = self._untouched(np.int64, m.KEPT_COLUMNS, BATCH_ROWS + 1)
        self._text = self._untouched(np.uint8, m.KEPT_COLUMNS, _TEXT_BYTES)

    @property
    def lines(self) -> int:
        return int(self._state[m.LINE])

    @property
    def records(self) -> int:
        """The lines that are neither blank nor comments."""
        return int(self._state[m.RECORDS])

    @property
    def passed_over(self) -> int:
        return int(self._state[m.PASSED])

    @property
    def rows(self) -> int:
        return int(self._state[m.ROWS])

    def skip_numbers(self, count: int) -> None:
        self._state[m.LINE] += count

    def use(self, form: Format) -> None:
        if form == self._form:
            return
        self._form, host = form, form.default_host.encode()
        self._lines[m.DEFAULT_HOST_AT : m.DEFAULT_HOST_AT + len(host)] = host
        self._columns_of_form = sum(bool(parts) << column for column, parts in enumerate(form.columns)) | 1 << m.URL
        for column in range(m.KEPT_COLUMNS):
            if (self._columns_of_form & ~int(self._state[m.USED])) >> column & 1:
                self._offsets[column, : self.rows + 1] = 0  # the rows so far lack this column
        self._state[m.USED] = self._columns_of_form | (self._state[m.USED] if self.rows else 0)
        self._sift = KERNEL.bound(
            "sift", np.frombuffer(self._lines, np.uint8), *planned(form), self._hosts.table, self._hosts.endings,
            self._state, self._blocks, self._rows, self._odd, self._offsets, self._text,
        )  # fmt: skip

    def sift(self, stream: IO[bytes], size: int | None = None) -> Iterator[list[OddLine] | Header | Full | int]:
        """Reads the lines that start within `size` bytes. Yields whatever needs the caller, and each read's size."""
        lines, view = self._lines, memoryview(self._lines)
        filled, read = m.LINES_AT, 0
        self.finished_bytes = self.unfinished_line = 0
        while read != size or filled > m.LINES_AT:
            is_past = size is not None and read >= size
            room = min(READ_BYTES, 1024 if is_past else READ_BYTES if size is None else size - read)
            count = stream.readinto(view[filled : filled + room])  # type: ignore[attr-defined]
            if not count:
                if filled > m.LINES_AT:
                    lines[filled], self.unfinished_line = ord("\n"), self.lines + 1
                    yield from self._run(filled + 1)
                return
            until = (lines.find if is_past else lines.rfind)(b"\n", filled, filled + count) + 1
            filled, read = filled + count, read + count
            if until:
                self.finished_bytes = read - (filled - until)
                yield from self._run(until)
                if is_past:
                    return
                lines.move(m.LINES_AT, until, filled - until)
                filled -= until - m.LINES_AT
            # The rest of a line that is too long is dropped; what stays is enough to reject it.
            filled = min(filled, m.LINES_AT + m.MAX_LINE_BYTES + 1)
            yield count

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
        count, used = self.rows, int(self._state[m.USED])
        self._state[m.ROWS], self._state[m.USED] = 0, self._columns_of_form
        return count, used

    def _run(self, until: int) -> Iterator[list[OddLine] | Header | Full]:
        state, lines = self._state, self._lines
        state[m.AT], state[m.UNTIL] = m.LINES_AT, until
        while True:
            reason = self._sift()
            if state[m.ODD]:
                odd = self._odd[: state[m.ODD]].tolist()
                state[m.ODD] = 0
                yield [OddLine(number, fault, lines[start:end]) for number, fault, start, end in odd]
            if self.rows > _ROWS_FOR_HUGE_PAGES:
                self._use_huge_pages()
            if reason == m.DONE:
                return
            if reason == m.FULL:
                yield Full()
            else:
                start = int(state[m.AT])
                state[m.AT] = lines.find(b"\n", start) + 1
                state[m.LINE] += 1
                if not self.unfinished_line:
                    yield Header(lines[start : state[m.AT]])

    def _untouched(self, kind: type[np.generic], rows: int, columns: int) -> np.ndarray:
        """Zeros that cost nothing until they are written."""
        self._mappings.append(mmap.mmap(-1, rows * columns * np.dtype(kind).itemsize, mmap.MAP_PRIVATE))
        return np.frombuffer(self._mappings[-1], kind).reshape(rows, columns)

    def _use_huge_pages(self) -> None:
        """Faulting in a large batch's small pages takes a third of its scan; for a small batch, huge ones cost more."""
        while self._mappings:
            with suppress(AttributeError, OSError):  # only Linux has them
                self._mappings.pop().madvise(mmap.MADV_HUGEPAGE)
