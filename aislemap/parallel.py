"""`map` on several cores. It takes values on the caller's thread, and only a few ahead of its consumer."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Result = TypeVar("Result")
_WORKERS = min(os.cpu_count() or 1, 4)  # each holds a piece of the work, so memory would else grow with the cores
_inherited: list[Callable[[Any], Any]] = []  # in a forked worker, its work


class Mapper(Protocol):
    def __call__(self, work: Callable[[T], Result], values: Iterable[T], /) -> Iterator[Result]: ...


def overlapped(work: Callable[[T], Result], values: Iterable[T]) -> Iterator[Result]:
    """On threads, for work that mostly leaves the GIL free."""
    return _in_order(ThreadPoolExecutor(_WORKERS), work, values)


def side_by_side(work: Callable[[T], Result], values: Iterable[T]) -> list[Result]:
    """The same for a few pieces of unequal size, none of which should wait for an earlier one."""
    if len(values := list(values)) == 1:
        return [work(values[0])]
    with ThreadPoolExecutor(_WORKERS) as pool:
        return list(pool.map(work, values))


def forked(work: Callable[[T], Result], values: Iterable[T]) -> Iterator[Result]:
    """In copies of this process, which must not use gRPC. The work must use neither Polars nor the database.

    The first value is done here, so that the copies start with its imports and caches.
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    yield from map(work, islice(values := iter(values), 1))
    yield from _in_order(ProcessPoolExecutor(_WORKERS, get_context("fork"), _inherit, (work,)), _work_on, values)


def _in_order(pool: Executor, work: Callable[[T], Result], values: Iterable[T]) -> Iterator[Result]:
    started: deque[Future[Result]] = deque()
    with pool:
        for value in values:
            started.append(pool.submit(work, value))
            if len(started) > _WORKERS + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _inherit(work: Callable[[Any], Any]) -> None:
    _inherited.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work_on(value: Any) -> Any:
    return _inherited[0](value)
