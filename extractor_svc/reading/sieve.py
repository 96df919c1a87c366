"""Hands back the records that the kernel kept, as columns."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import nanoarrow
import numpy as np
import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.reading.feed import Feed, Signal, untouched
from extractor_svc.reading.plans import Format
from extractor_svc.scanning import KERNEL

BATCH_ROWS = 5 << 16  # each batch has the stores' patterns compiled again, so few and large ones are fastest
_TEXT_BYTES = 32 << 20
_ROWS_FOR_HUGE_PAGES, _BYTES_FOR_HUGE_PAGES = 5000, 32 << 20


class Sieve(Feed):
    def __init__(self, hosts: HostTable, keep: int = m.KEEP_KNOWN_HOSTS) -> None:
        super().__init__(hosts, keep)
        self.form: Format | None = None
        self._columns_of_form = 0
        self._state[m.ROW_ROOM], self._state[m.TEXT_ROOM] = BATCH_ROWS, _TEXT_BYTES
        self._mappings: list[mmap.mmap] = []
        self._rows = self._untouched(np.int64, m.ROW_ARRAYS, BATCH_ROWS)
        self._offsets = self._untouched(np.int64, m.KEPT_COLUMNS, BATCH_ROWS + 1)
        self._text = self._untouched(np.uint8, m.KEPT_COLUMNS, _TEXT_BYTES)

    @property
    def rows(self) -> int:
        return self._state[m.ROWS]

    def use(self, form: Format) -> None:
        if form == self.form:
            return
        self.form = form
        self._columns_of_form = sum(bool(parts) << column for column, parts in enumerate(form.columns)) | 1 << m.URL
        for column in range(m.KEPT_COLUMNS):
            if (self._columns_of_form & ~self._state[m.USED]) >> column & 1:
                self._offsets[column, : self.rows + 1] = 0  # the rows so far lack this column
        self._state[m.USED] = self._columns_of_form | (self._state[m.USED] if self.rows else 0)
        self._bind(form, self._rows, self._offsets, self._text)

    def sift(self, stream: IO[bytes], size: int | None = None) -> Iterator[Signal]:
        for signal in super().sift(stream, size):
            while self._mappings and (self.rows > _ROWS_FOR_HUGE_PAGES or (size or 0) > _BYTES_FOR_HUGE_PAGES):
                _use_huge_pages(self._mappings.pop())
            yield signal

    def take(self, lasting: bool = False) -> pl.DataFrame:
        """The kept records: line, code, protocol, whether the subscriber `is_ipv4`, and each column that some row has.

        All text is ASCII but the subscriber, which is bytes. Unless `lasting`, it is valid until the sieve goes on.
        """
        count, used = self._emptied()
        lines, codes, protocols = self._rows[:, :count]
        columns = [pl.Series("line", lines.copy()), pl.Series("code", codes.copy())]
        columns.append(pl.Series("protocol", protocols.astype(np.uint8)))
        is_ipv4 = np.zeros(count, bool)
        if used >> m.SUBSCRIBER & 1:
            subscribers = self._offsets[m.SUBSCRIBER], self._text[m.SUBSCRIBER]
            KERNEL.bound("mark_ipv4", np.array([count]), *subscribers, is_ipv4)()
        columns.append(pl.Series("is_ipv4", is_ipv4))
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

    def _untouched(self, kind: type[np.generic], rows: int, columns: int) -> np.ndarray:
        self._mappings.append(untouched(rows * columns * np.dtype(kind).itemsize))
        return np.frombuffer(self._mappings[-1], kind).reshape(rows, columns)


def _use_huge_pages(memory: mmap.mmap) -> None:
    """Faulting in small pages takes a third of a large scan; for a small one, huge pages cost more."""
    with suppress(AttributeError, OSError):  # only Linux has them
        memory.madvise(mmap.MADV_HUGEPAGE)
