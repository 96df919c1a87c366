"""Rows of unequal length, kept as flat arrays so that no Python loop runs over them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aislemap.ordering import run_starts, stable_order

Array = NDArray[Any]


class Numbering:
    """Numbers the words of rows by their first appearance."""

    def __init__(self) -> None:
        self.numbers: defaultdict[str, int] = defaultdict(count().__next__)

    def of(self, rows: Iterable[list[str]]) -> tuple[Array, Array]:
        """Each word's number, and each row's length."""
        lengths: list[int] = []

        def measured(row: list[str]) -> list[str]:
            lengths.append(len(row))
            return row

        words = np.fromiter(map(self.numbers.__getitem__, chain.from_iterable(map(measured, rows))), np.int64)
        return words, np.array(lengths, np.int64)


def offsets(lengths: Array) -> Array:
    """Where each row starts, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def row_starts(rows: Array, count: int) -> Array:
    return offsets(np.bincount(rows, minlength=count))


def spans(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """For each position in the ranges [start, start + length): the number of its range, and the position."""
    owners = np.arange(len(lengths)).repeat(lengths)
    return owners, np.arange(len(owners)) + (starts - lengths.cumsum() + lengths).repeat(lengths)


def take_rows(starts: Array, rows: Array, most: int = 0) -> tuple[Array, Array]:
    """The spans of these rows, or of the first `most` entries of each."""
    first = starts[rows]
    lengths = starts[rows + 1] - first
    return spans(first, np.minimum(lengths, most) if most else lengths)


def run_ranks(values: Array) -> Array:
    """Each value's place within its run."""
    places = np.arange(len(values))
    ranks: Array = places - np.maximum.accumulate(places * run_starts(values))
    return ranks


def distinct(keys: Array) -> tuple[Array, Array]:
    """The sorted distinct keys, and each key's place among them."""
    if len(keys) and keys.max() < 2 * len(keys):  # dense enough to need no sort
        present = np.zeros(int(keys.max()) + 1, bool)
        present[keys] = True
        return np.flatnonzero(present), (present.cumsum() - 1)[keys]
    order = stable_order(keys)
    ordered = keys[order]
    heads = run_starts(ordered)
    places = np.empty(len(keys), np.int64)
    places[order] = heads.cumsum() - 1
    return ordered[heads], places


def sorted_set(keys: Array) -> Array:
    ordered = np.sort(keys)
    kept: Array = ordered[run_starts(ordered)]
    return kept


def best_of_rows(rows: Array, scores: Array, most: int = 0) -> Array:
    """The places of the entries, by row and then by falling score, and at most `most` of each row. Scores are >= 0."""
    # Floats from 0 up sort as their bits do.
    falling = 0x7FFFFFFF - scores.astype(np.float32).view(np.int32)
    order = stable_order(rows.astype(np.int64) << 31 | falling)
    return order[run_ranks(rows[order]) < most] if most else order


def find(ordered: Array, keys: Array) -> tuple[Array, Array]:
    """Each key's place in a sorted array, and whether it is there."""
    if not len(ordered):
        return np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
    places = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return places, ordered[places] == keys


def chunks(costs: Array, budget: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that each cost at most the budget, or are one row."""
    spent = offsets(costs)
    start = 0
    while start < len(costs):
        end = max(start + 1, int(spent.searchsorted(spent[start] + budget, "right")) - 1)
        yield start, end
        start = end
