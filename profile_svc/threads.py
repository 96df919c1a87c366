"""Works on partitions side by side."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4
"""Each holds a piece of the work, so memory would otherwise grow with the machine's cores."""


def side_by_side(work: Callable[[T], R], pieces: Iterable[T]) -> list[R]:
    """On threads, since NumPy and Polars let go of the GIL."""
    pieces = list(pieces)
    if len(pieces) == 1:
        return [work(pieces[0])]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(work, pieces))
