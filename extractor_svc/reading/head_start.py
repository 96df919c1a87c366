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
from pathlib import Path
from typing import IO, NamedTuple

from aislemap.errors import BadInputError
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading.feed import Feed, Full, Header
from extractor_svc.reading.files import SAMPLE_BYTES, read_head
from extractor_svc.reading.fitting import possible_fits
from extractor_svc.reading.pieces import Piece
from extractor_svc.reading.plans import Format

STRETCH_BYTES = 48 << 20
_MOST_KEPT_SHARE = 0.25  # where more stays, skimming saves too little
_MOST_HELD_BYTES = 192 << 20


class Skim(NamedTuple):
    """A stretch of whole lines, in which those of other sites are empty."""

    start: int
    end: int
    form: Format
    lines: io.BytesIO
    passed_over: int
    stamp: object  # of the file


class _Skimmer(Feed):
    def __init__(self, hosts: HostTable) -> None:
        super().__init__(hosts, m.KEEP_WHOLE_LINES)

    def skimmed(self, path: Path, offset: int, size: int, form: Format) -> Skim | None:
        """Of the lines that start in this stretch, unless too many stay or one is a header."""
        room, passed_before = int(size * _MOST_KEPT_SHARE), self.passed_over
        kept = io.BytesIO(bytes(room + 2 * (m.MAX_LINE_BYTES + self._state[m.READ_SIZE])))
        self._state[m.ROWS], self._state[m.TEXT_ROOM] = 0, room
        with path.open("rb") as file:
            stamp = _stamp(file)
            file.seek(offset - 1)
            if not file.readline(m.MAX_LINE_BYTES).endswith(b"\n"):
                return None
            start = file.tell()
            self._bind(form, rows=bytearray(1), offsets=bytearray(1), text=kept.getbuffer())
            if any(isinstance(signal, Full | Header) for signal in self.sift(file, max(offset + size - start, 0))):
                return None
        del self._sift  # which holds the buffer
        if self.unfinished_line:
            return None
        kept.truncate(self._state[m.ROWS])
        return Skim(start, start + self.finished_bytes, form, kept, self.passed_over - passed_before, stamp)


class HeadStart:
    def __init__(self, files: Sequence[Path], layout: Layout, domains: Sequence[str], threads: int) -> None:
        self._hosts, self._domains = HostTable(domains), frozenset(domains)
        self._skims = defaultdict[str, list[Skim]](list)
        self._held, self._lock = 0, threading.Lock()
        stretches = [(path, at) for path in files for at in range(SAMPLE_BYTES, path.stat().st_size, STRETCH_BYTES)]
        # In bit-reversed order, so that what is done by any time is spread evenly over the run's shards.
        self._waiting = deque(stretches[n] for n in sorted(range(len(stretches)), key=lambda n: f"{n:032b}"[::-1]))
        self._pool = ThreadPoolExecutor(threads, "skim")
        form = self._likely_form(files[0], layout)
        self.jobs = [self._pool.submit(self._skim, form) for _ in range(threads) if form]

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

    def _likely_form(self, path: Path, layout: Layout) -> Format | None:
        """The first by which most lines are other sites'."""
        with suppress(BadInputError, OSError):  # the run will meet it too, and report it
            if (head := read_head(path, layout)).splittable and not head.is_parquet:
                skimmer, forms = _Skimmer(self._hosts), [fit.form for fit in possible_fits(head, layout)]
                skims = filter(None, (skimmer.skimmed(path, SAMPLE_BYTES, SAMPLE_BYTES, form) for form in forms))
                return next((skim.form for skim in sorted(skims, key=lambda skim: -skim.passed_over)), None)
        return None

    def _skim(self, form: Format) -> None:
        skimmer = _Skimmer(self._hosts)
        with suppress(IndexError, OSError):
            while self._held < _MOST_HELD_BYTES:
                path, offset = self._waiting.popleft()
                if skim := skimmer.skimmed(path, offset, STRETCH_BYTES, form):
                    with self._lock:
                        self._skims[str(path)].append(skim)
                        self._held += skim.lines.seek(0, os.SEEK_END)


def _stamp(file: IO[bytes]) -> object:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
