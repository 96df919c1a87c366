"""Feeds bytes to the kernel, and hands back the records that it kept."""

import ctypes
import mmap
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import msgspec
import nanoarrow
import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from extractor_svc import machine_code
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m

READ_BYTES = 1 << 20
BATCH_ROWS = 5 << 16
_TEXT_BYTES = 32 << 20
_ODD_LINES = 1 << 14
_LINES_START = m.MAX_LINE_BYTES + 3 * m.PADDING  # the kernel decodes URLs in the room before
_LINES_BYTES = m.MAX_LINE_BYTES + 1 + READ_BYTES
_KEPT = {m.URL: "url", m.SUBSCRIBER: "subscriber", m.START: "start", m.END: "end", m.NOTE: "note"}


class Format(msgspec.Struct, frozen=True):
    """How one file's lines split."""

    syntax: int
    separator: int
    fields: int
    columns: list[int | str | None]  # for each of the kernel's columns: its field number from 0, or its JSON key
    zeek: bool = False  # `#` starts a comment or a header, and a backslash an escape

    def __post_init__(self) -> None:
        # The kernel checks no bounds.
        def fits(column: int | str) -> bool:
            if self.syntax == m.JSON:
                return isinstance(column, str) and 2 < len(msgspec.json.encode(column)) < m.KEY_BYTES
            return isinstance(column, int) and 0 <= column < self.fields

        usable = self.syntax in (m.DELIMITED, m.SPACED, m.JSON) and 0 <= self.separator < 256 and self.separator != 10
        if not usable or len(self.columns) != m.COLUMNS or not all(c is None or fits(c) for c in self.columns):
            raise BadInputError("the layout's columns lie outside its fields")


class OddLine(NamedTuple):
    number: int
    fault: int
    content: bytes


class Full:
    """The kept records must be taken before the sieve goes on."""


class Header(NamedTuple):
    """A Zeek `#fields` line, which may change the format from here on."""

    content: bytes


class Sieve:
    """One thread's buffers. Lines are numbered on from one stream to the next."""

    def __init__(self, hosts: HostTable, keep_all: bool = False) -> None:
        self._sift = machine_code.load("extractor_svc.kernel", "sift", pointers=11)
        self._lines = mmap.mmap(-1, _LINES_START + _LINES_BYTES + m.PADDING, mmap.MAP_PRIVATE)
        self._form: Format | None = None
        self._plan = np.zeros(m.PLAN_SLOTS, np.int64)
        self._plan[[m.HOST_SLOTS, m.KEEP_ALL]] = hosts.slots, keep_all
        self._keys = np.zeros(m.COLUMNS, f"S{m.KEY_BYTES}")
        self._state = np.zeros(m.STATE_SLOTS, np.int64)
        self._state[[m.ROW_ROOM, m.TEXT_ROOM, m.ODD_ROOM]] = BATCH_ROWS, _TEXT_BYTES, _ODD_LINES
        self._rows = _untouched(np.int64, BATCH_ROWS, m.ROW_SLOTS)
        self._odd = _untouched(np.int64, _ODD_LINES, m.ODD_SLOTS)
        self._offsets = _untouched(np.int64, m.KEPT_COLUMNS, BATCH_ROWS + 1)
        self._text = _untouched(np.uint8, m.KEPT_COLUMNS, _TEXT_BYTES)
        blocks = _untouched(np.int64, _LINES_BYTES // 64 + 4, 2)
        self._arrays = (np.frombuffer(self._lines, np.uint8), self._plan, self._keys, hosts.table, hosts.endings)
        self._arrays += (self._state, blocks, self._rows, self._odd, self._offsets, self._text)  # type: ignore[assignment]
        self._addresses = [ctypes.c_void_p(array.ctypes.data) for array in self._arrays]

    @property
    def lines(self) -> int:
        return int(self._state[m.LINE])

    @property
    def records(self) -> int:
        """The lines that are neither blank nor comments."""
        return int(self._state[m.RECORDS])

    def use(self, form: Format) -> None:
        if form == self._form:
            return
        self._form = form
        keys = [msgspec.json.encode(column) if isinstance(column, str) else b"" for column in form.columns]
        self._keys[:] = keys
        self._plan[m.POSITIONS :] = [
            -1 if column is None else len(key) or column for column, key in zip(form.columns, keys, strict=True)
        ]
        self._plan[: m.KEEP_ALL] = (
            form.syntax, form.separator, form.fields, ord("#") if form.zeek else -1, form.zeek or form.syntax == m.JSON,
        )  # fmt: skip

    def sift(self, stream: IO[bytes], size: int | None = None) -> Iterator[list[OddLine] | Header | Full | int]:
        """Reads the lines that start within `size` bytes. Yields whatever needs the caller, and each read's size."""
        lines, view = self._lines, memoryview(self._lines)
        filled = _LINES_START
        while size != 0 or filled > _LINES_START:
            room = READ_BYTES if size is None else min(READ_BYTES, size) or 1024
            count = stream.readinto(view[filled : filled + room])  # type: ignore[attr-defined]
            if not count:
                if filled > _LINES_START:
                    lines[filled] = 10
                    yield from self._run(filled + 1)
                return
            if size == 0 and (end := lines.find(b"\n", filled, filled + count)) >= 0:
                yield from self._run(end + 1)
                return
            until = lines.rfind(b"\n", filled, filled + count) + 1
            filled += count
            size = size and size - count
            if until:
                yield from self._run(until)
                lines.move(_LINES_START, until, filled - until)
                filled -= until - _LINES_START
            # The rest of a line that is too long is dropped; what stays is enough to reject it.
            filled = min(filled, _LINES_START + m.MAX_LINE_BYTES + 1)
            yield count

    def take(self) -> pl.DataFrame:
        """The kept records: line, code, url, subscriber, start, end, note.

        All are ASCII but the subscriber. Only the URL is typed as text, which spares checking the others.
        They are valid until the next `sift`.
        """
        count = int(self._state[m.ROWS])
        self._state[m.ROWS] = 0
        columns = [pl.Series("line", self._rows[:count, 0].copy()), pl.Series("code", self._rows[:count, 1].copy())]
        for column, name in _KEPT.items():
            offsets = self._offsets[column, : count + 1]
            if not offsets[-1]:
                columns.append(pl.Series(name, ["" if column == m.URL else b""]).new_from_index(0, count))
                continue
            kind = nanoarrow.large_string() if column == m.URL else nanoarrow.large_binary()
            buffers: Sequence[object] = (None, offsets, self._text[column, : offsets[-1]])
            columns.append(pl.Series(nanoarrow.c_array_from_buffers(kind, count, buffers, null_count=0)).alias(name))
        return pl.DataFrame(columns)

    def _run(self, until: int) -> Iterator[list[OddLine] | Header | Full]:
        state, lines = self._state, self._lines
        state[m.AT], state[m.UNTIL] = _LINES_START, until
        while True:
            reason = self._sift(*self._addresses)
            if state[m.ODD]:
                odd = self._odd[: state[m.ODD]].tolist()
                state[m.ODD] = 0
                yield [OddLine(number, fault, lines[start:end]) for number, fault, start, end in odd]
            if reason == m.DONE:
                return
            if reason == m.FULL:
                yield Full()
            else:
                start = int(state[m.AT])
                state[m.AT] = lines.find(b"\n", start) + 1
                state[m.LINE] += 1
                yield Header(lines[start : state[m.AT]])


def _untouched(kind: type[np.generic], rows: int, columns: int) -> np.ndarray:
    """Zeros that cost nothing until they are written."""
    memory = mmap.mmap(-1, rows * columns * np.dtype(kind).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, kind).reshape(rows, columns)
