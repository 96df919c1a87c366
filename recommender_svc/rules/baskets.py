"""Baskets, with their items as numbers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from recommender_svc.ragged import Array, Numbering, sorted_set


class Baskets(NamedTuple):
    """An entry for each item of each basket, with no repeats. Baskets are numbered in order of time."""

    names: list[str]  # sorted, numbers by value
    size: int
    baskets: Array
    items: Array
    owners: Array | None = None  # each basket's subscriber, where the crowd rule applies
    crowd: int = 1  # the fewest owners on whom an answer may rest

    def between(self, start: int, end: int) -> "Baskets":
        kept = (self.baskets >= start) & (self.baskets < end)
        owners = None if self.owners is None else self.owners[start:end]
        return Baskets(self.names, end - start, self.baskets[kept] - start, self.items[kept], owners, self.crowd)


def from_entries(names: Sequence[str], baskets: Array, items: Array) -> Baskets:
    order = sorted(range(len(names)), key=lambda item: (names[item].isdigit() and len(names[item]), names[item]))
    bits = len(names).bit_length()
    entries = sorted_set(baskets.astype(np.int64) << bits | np.argsort(order)[items])
    size = int(entries[-1] >> bits) + 1 if len(entries) else 0
    return Baskets([names[item] for item in order], size, entries >> bits, entries & ((1 << bits) - 1))


def from_lines(lines: Iterable[str]) -> Baskets:
    """A line with no item is no basket."""
    numbering = Numbering()
    items, lengths = numbering.of(filter(None, map(str.split, lines)))
    return from_entries(list(numbering.numbers), np.arange(len(lengths)).repeat(lengths), items)
