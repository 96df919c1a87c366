"""Groups values so that no group is too large to hold or to send."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def grouped(values: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """The values in order, in lists whose sizes add up to no more than `limit` (or of one value)."""
    group: list[T] = []
    total = 0
    for value in values:
        total += (weight := size(value))
        if group and total > limit:
            yield group
            group, total = [], weight
        group.append(value)
    if group:
        yield group
