"""Skims large logs while the run's libraries load, on cores that would else be idle.

It guesses how the logs are read and which domains matter. A run uses a skim only where those guesses held.
"""

import io
import os
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple, cast

from aislemap.errors import BadInputError
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading.feed import Feed, Full, Header, untouched
from extractor_svc.reading.files import SAMPLE_BYTES, read_head
from extractor_svc.reading.fitting import possible_fits
from extractor_svc.reading.pieces import Piece
from extractor_svc.reading.plans import Format

STRETCH_BYTES = 48 << 20
_MOST_KEPT_SHARE = 0.25  # where more stays, skimming saves too little
_MOST_HELD_BYTES = 256 << 20


class _Kept(io.RawIOBase):
    """Reads memory without first copying it, as BytesIO would."""

    def __init__(self, content: memoryview) -> None:
        self._rest = content

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class Skim(NamedTuple):
    """A stretch of whole lines, in which those of other sites are empty."""

    start: int
    end: int
    form: Format
    lines: IO[bytes]
    passed_over: int
    stamp: object  # of the file


class _Skimmer(Feed):
    def __init__(self, hosts: HostTable, room: int) -> None:
        """Its skims may take `room` bytes in all."""
        super().__init__(hosts, m.KEEP_WHOLE_LINES)
        self._room, self._held = room, 0
        self._kept = untouched(room + m.MAX_LINE_BYTES + self._state[m.READ_SIZE] + m.PADDING)

    @property
    def is_full(self) -> bool:
        return self._held >= self._room * (1 - _MOST_KEPT_SHARE)

    def skimmed(self, path: Path, offset: int, size: int, form: Format) -> Skim | None:
        """Of the lines that start in this stretch, unless too many stay or one is a header."""
        held, passed_before = self._held, self.passed_over
        self._state[m.ROWS], self._state[m.TEXT_ROOM] = held, min(held + int(size * _MOST_KEPT_SHARE), self._room)
        with path.open("rb") as file:
            stamp = _stamp(file)
            file.seek(offset - 1)
            if not file.readline(m.MAX_LINE_BYTES).endswith(b"\n"):
                return None
            start = file.tell()
            self._bind(form, rows=bytearray(1), offsets=bytearray(1), text=self._kept)
            if any(isinstance(signal, Full | Header) for signal in self.sift(file, max(offset + size - start, 0))):
                return None
        if self.unfinished_line:
            return None
        self._held = self._state[m.ROWS]
        lines = cast(IO[bytes], _Kept(memoryview(self._kept)[held : self._held]))
        return Skim(start, start + self.finished_bytes, form, lines, self.passed_over - passed_before, stamp)


class HeadStart:
    def __init__(self, files: Sequence[Path], layout: Layout, domains: Sequence[str], threads: int) -> None:
        hosts, self._domains = HostTable(domains), frozenset(domains)
        self._skims = defaultdict[str, list[Skim]](list)
        self._lock = threading.Lock()
        skimmers = [_Skimmer(hosts, _MOST_HELD_BYTES // threads) for _ in range(threads)]
        stretches = [(path, at) for path in files for at in range(SAMPLE_BYTES, path.stat().st_size, STRETCH_BYTES)]
        # In bit-reversed order, so that what is done by any time is spread evenly over the run's shards.
        self._waiting = deque(stretches[n] for n in sorted(range(len(stretches)), key=lambda n: f"{n:032b}"[::-1]))
        self._pool = ThreadPoolExecutor(threads, "skim")
        form = _likely_form(skimmers[0], files[0], layout)
        self.jobs = [self._pool.submit(self._skim, skimmer, form) for skimmer in skimmers if form]

    def stop(self) -> None:
        self._waiting.clear()
        self._pool.shutdown(wait=False)

    def take(self, piece: Piece, file: IO[bytes], start: int, hosts: HostTable) -> list[Skim]:
        """The skims that lie in a piece from `start` on, in order. Each is given out once."""
        self.stop()
        if not (piece.fit.splittable and piece.path in self._skims and self._domains.issuperset(hosts.domains)):
            return []
        with self._lock:
            skims, end = self._skims[piece.path], piece.end or 0
            self._skims[piece.path] = [skim for skim in skims if skim.start < start or skim.end > end]
        return sorted(skim for skim in skims if start <= skim.start < skim.end <= end and skim.stamp == _stamp(file))

    def _skim(self, skimmer: _Skimmer, form: Format) -> None:
        with suppress(IndexError, OSError):  # none is waiting, or the run will report the file
            while not skimmer.is_full:
                path, offset = self._waiting.popleft()
                if skim := skimmer.skimmed(path, offset, STRETCH_BYTES, form):
                    with self._lock:
                        self._skims[str(path)].append(skim)


def _likely_form(skimmer: _Skimmer, path: Path, layout: Layout) -> Format | None:
    """The first by which most lines are other sites'."""
    with suppress(BadInputError, OSError):  # the run will meet it too, and report it
        if (head := read_head(path, layout)).splittable and not head.is_parquet:
            skims = (skimmer.skimmed(path, SAMPLE_BYTES, SAMPLE_BYTES, fit.form) for fit in possible_fits(head, layout))
            best = max(filter(None, skims), key=attrgetter("passed_over"), default=None)
            return best.form if best else None
    return None


def _stamp(file: IO[bytes]) -> object:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
