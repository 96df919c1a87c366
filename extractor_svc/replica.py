"""A replica: runs a bounded number of a driver's shards at once, and turns the rest away."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import msgspec

from aislemap.errors import BadInputError, CancelledError
from aislemap.ports.extractor import TASK_FORMAT
from aislemap.progress import Progress
from aislemap.storage.filesystem import check_format

Prepare = Callable[[bytes], Callable[[Progress], object]]
"""Decodes and checks a task, and gives the work."""

_REPORT_SECONDS = 0.5


class RunningShard:
    def __init__(self, pool: ThreadPoolExecutor, work: Callable[[Progress], object]) -> None:
        self._share, self._wanted = 0.0, True
        self._future = pool.submit(work, self._advance)

    def shares(self) -> Iterator[float]:
        """The share that is done: now, and at intervals until the work ends."""
        yield self._share
        while wait([self._future], _REPORT_SECONDS).not_done:
            yield self._share

    def result(self) -> bytes:
        return msgspec.json.encode(self._future.result())

    def stop(self) -> None:
        self._wanted = False
        wait([self._future])

    def _advance(self, done: int, total: int) -> None:
        if not self._wanted:
            raise CancelledError("the driver has gone")
        self._share = done / total if total else 0.0


class Replica:
    def __init__(self, slots: int, kinds: Mapping[str, Prepare]) -> None:
        self.name = f"{os.uname().nodename}/{os.urandom(4).hex()}"
        self.slots = slots
        self._kinds = kinds
        self._free = threading.Semaphore(slots)
        self._pool = ThreadPoolExecutor(slots, "shard")

    @contextmanager
    def running(self, kind: str, task: bytes, task_format: int) -> Iterator[RunningShard | None]:
        """None if every slot is taken. Leaving the block stops the work and frees its slot."""
        check_format("the driver's task", task_format, TASK_FORMAT)
        if kind not in self._kinds:
            raise BadInputError(f"a replica runs only {', '.join(self._kinds)}")
        if not self._free.acquire(blocking=False):
            yield None
            return
        try:
            shard = RunningShard(self._pool, self._kinds[kind](task))
            try:
                yield shard
            finally:
                shard.stop()
        finally:
            self._free.release()
