"""Baskets, with their items as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aislemap.formats.baskets import items_of
from recommender_svc.ragged import Array, Numbering, distinct, sorted_set

_CODE_BYTES = 8
_CODE_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_CODE_BYTES + 1)], np.uint64).view(np.int64)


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


def from_lines(lines: Sequence[str]) -> Baskets:
    """A line with no item is no basket."""
    text = "\n".join(["", *lines, " " * _CODE_BYTES])
    has_tabs = "\n\t" in text
    if not has_tabs and (baskets := _from_short_codes(text)) is not None:
        return baskets
    numbering = Numbering()
    items, lengths = numbering.of(filter(None, map(items_of if has_tabs else str.split, lines)))
    return from_entries(list(numbering.numbers), np.arange(len(lengths)).repeat(lengths), items)


def _from_short_codes(text: str) -> Baskets | None:
    """Most files name items by short ASCII codes. Each is read as one integer, with no string made for it."""
    if not text.isascii():
        return None
    content = np.frombuffer(text.encode(), np.uint8)
    inside = content > ord(" ")
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    if not len(starts) or lengths.max() > _CODE_BYTES:
        return None
    at_each_byte = np.ndarray(len(content) - _CODE_BYTES + 1, "<i8", content, strides=(1,))
    codes, items = distinct(at_each_byte[starts] & _CODE_MASKS[lengths])
    sizes = np.diff(starts.searchsorted(np.flatnonzero(content == ord("\n"))))
    baskets = np.arange(np.count_nonzero(sizes)).repeat(sizes[sizes > 0])
    return from_entries(codes.astype("<i8").view("S8").astype(str).tolist(), baskets, items)
