"""An engine runs the tasks of a map step: on this machine's cores, on gRPC replicas, or on Spark."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Protocol, TypeVar

from aislemap.errors import CancelledError
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings

Task = TypeVar("Task")
Result = TypeVar("Result")
Work = Callable[[Settings, Task, Progress], Result]
"""A module-level function. Its task and result are msgspec Structs, and running it twice does no harm."""

ENGINES = ("local", "grpc", "spark")


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once; the planner makes a multiple of it."""

    def map(self, work: Work[Task, Result], tasks: Sequence[Task], progress: Progress = unwatched) -> Iterator[Result]:
        """Each task's result, in any order. `progress` gets the share that is done, in any unit."""


class LocalEngine:
    """Threads are enough: the kernel, Polars and NumPy all run without the GIL."""

    def __init__(self, settings: Settings, workers: int = 0) -> None:
        self._settings = settings
        self.workers = workers or usable_cores()

    def map(self, work: Work[Task, Result], tasks: Sequence[Task], progress: Progress = unwatched) -> Iterator[Result]:
        stopped, lock = threading.Event(), threading.Lock()
        shares = [0.0] * len(tasks)

        def run(number: int) -> Result:
            def advance(done: int, total: int) -> None:
                if stopped.is_set():
                    raise CancelledError("the run was stopped")
                if progress is not unwatched and total:
                    with lock:
                        shares[number] = done / total
                        progress(int(1000 * sum(shares) / len(shares)), 1000)

            result = work(self._settings, tasks[number], advance)
            advance(1, 1)
            return result

        with ThreadPoolExecutor(self.workers) as pool:
            try:
                for future in as_completed([pool.submit(run, number) for number in range(len(tasks))]):
                    yield future.result()
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
