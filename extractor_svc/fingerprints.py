"""Tells whether a log begins with content that was read before, at a cost that does not grow with that content.

The fingerprint of a log's first bytes covers their start in full, their end, and ever sparser windows between.
"""

import io
from collections.abc import Callable
from typing import IO, NamedTuple

from isal.isal_zlib import crc32

COVERED_BYTES = 256 << 10
"""Content up to this long is covered in full."""
_END_BYTES = 16 << 10
_WINDOWS = [(0, COVERED_BYTES), *((COVERED_BYTES * 4**power, 4096) for power in range(1, 14))]

ReadAt = Callable[[int, int], bytes]
"""Gives some bytes by their offset and count; fewer where the content ends."""


class Ending(NamedTuple):
    length: int
    check: int


def fingerprint(read_at: ReadAt, length: int) -> int | None:
    """Of the content's first bytes, or None if it has fewer."""
    check = 0
    for offset, size in _WINDOWS:
        if offset < length:
            check = crc32(read_at(offset, size)[: length - offset], check)
    size = min(length, _END_BYTES)
    end = read_at(length - size, size)
    return crc32(end, check) if len(end) == size else None


class WatchedStream(io.RawIOBase):
    """Passes a stream through and keeps what its fingerprint needs, so that a packed log is unpacked only once."""

    def __init__(self, stream: IO[bytes], skipped: int) -> None:
        """The content starts after `skipped` bytes."""
        self._stream, self._length = stream, -skipped
        self._windows = {offset: bytearray() for offset, _ in _WINDOWS}
        self._end = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        data, at = memoryview(buffer)[:count], self._length
        for offset, size in _WINDOWS:
            if at < offset + size and offset < at + count:
                self._windows[offset] += data[max(offset - at, 0) : offset + size - at]
        self._end = (self._end + data[-_END_BYTES:])[-_END_BYTES:]
        self._length += count
        return count

    def ending(self) -> Ending:
        """Of all that has passed."""

        def read_at(offset: int, size: int) -> bytes:
            return bytes(self._windows[offset]) if (offset, size) in _WINDOWS else self._end[-size:]

        return Ending(self._length, fingerprint(read_at, self._length) or 0)
