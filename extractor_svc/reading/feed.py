"""Feeds bytes to the kernel. It needs neither Polars nor NumPy, so it can run while they load."""

import io
import mmap
from array import array
from collections.abc import Iterator
from typing import IO, NamedTuple

from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.reading.plans import Format, planned
from extractor_svc.scanning import KERNEL

READ_BYTES = 1 << 18  # stays in a core's own cache between the read and the scan
WORD_BYTES = 8
_ODD_LINES = 1 << 14
_READS_A_CALL = 256
_NO_END = 1 << 62


class OddLine(NamedTuple):
    number: int
    fault: int
    content: bytes


class Full:
    """What the kernel kept must be taken before it goes on."""


class Header(NamedTuple):
    """A `#fields` line, which may change the format from here on."""

    content: bytes


Signal = list[OddLine] | Header | Full | int


def untouched(size: int) -> mmap.mmap:
    """Zeros that cost nothing until they are written."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


class Feed:
    """One thread's input buffer. Lines are numbered on from one stream to the next."""

    def __init__(self, hosts: HostTable, keep: int) -> None:
        self.finished_bytes = 0  # of the last stream, up to its last line end
        self.unfinished_line = 0  # the number of the last stream's last line, if that has no line end
        self._hosts = hosts
        room = m.MAX_LINE_BYTES + 1 + READ_BYTES
        self._lines = untouched(m.LINES_AT + room + m.PADDING)
        self._blocks = memoryview(untouched(2 * WORD_BYTES * max(room // 64 + 4, m.MAX_FIELDS))).cast("q")
        self._odd = memoryview(untouched(WORD_BYTES * m.ODD_SLOTS * _ODD_LINES)).cast("q")
        self._state = state = array("q", [0] * m.STATE_SLOTS)
        state[m.KEEP], state[m.HOST_SLOTS], state[m.READ_SIZE], state[m.ODD_ROOM] = (
            keep,
            hosts.slots,
            READ_BYTES,
            _ODD_LINES,
        )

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

    def skip_numbers(self, count: int) -> None:
        self._state[m.LINE] += count

    def count_passed_over(self, records: int) -> None:
        self._state[m.RECORDS] += records
        self._state[m.PASSED] += records

    def sift(self, stream: IO[bytes], size: int | None = None) -> Iterator[Signal]:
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
                cells = self._odd[: m.ODD_SLOTS * state[m.ODD]].tolist()
                odd = zip(*(cells[slot :: m.ODD_SLOTS] for slot in range(m.ODD_SLOTS)), strict=True)
                state[m.ODD] = 0
                yield [OddLine(number, fault, lines[first:last]) for number, fault, first, last in odd]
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

    def _bind(self, form: Format, rows: object, offsets: object, text: object) -> None:
        """Sets how lines are read, and where the kernel puts what it keeps."""
        host = form.default_host.encode()
        self._lines[m.DEFAULT_HOST_AT : m.DEFAULT_HOST_AT + len(host)] = host
        self._sift = KERNEL.bound(
            "sift", self._lines, *planned(form), self._hosts.table, self._hosts.endings,
            self._state, self._blocks, rows, self._odd, offsets, text,
        )  # fmt: skip

    def _header(self) -> Iterator[Header]:
        state, start = self._state, self._state[m.AT]
        state[m.AT] = self._lines.find(b"\n", start) + 1
        state[m.LINE] += 1
        if not self.unfinished_line:
            yield Header(self._lines[start : state[m.AT]])
