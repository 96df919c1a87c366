"""Facts: what one subscriber did in one category on one UTC day. Every weight is computed from them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aislemap.ordering import is_sorted, run_starts, stable_order

Column = NDArray[Any]
Mask = NDArray[np.bool_]

MICROSECONDS_A_DAY = 86_400_000_000
DAYS = 1 << 16
MAX_LABELS = 1 << 20
_EPOCH = date(1970, 1, 1)
TYPES = ("<u4", "<u4", "<u2", "<u4", "<f4", "<f4")


class Facts(NamedTuple):
    member: Column  # the subscriber's number in the list that goes with these facts
    label: Column  # a code of the Tree
    day: Column  # since 1970
    views: Column
    dwell: Column  # seconds
    score: Column  # evidence, in views

    @classmethod
    def of(cls, *columns: Any) -> "Facts":
        return cls(*(np.asarray(column, dtype) for column, dtype in zip(columns, TYPES, strict=True)))

    @classmethod
    def joined(cls, blocks: Sequence["Facts"]) -> "Facts":
        return cls(*map(np.concatenate, zip(*blocks, strict=True))) if blocks else NO_FACTS

    @property
    def rows(self) -> int:
        return len(self.member)

    def take(self, rows: Column | slice) -> "Facts":
        return Facts(*(column[rows] for column in self))

    def keys(self) -> Column:
        """One number for each (member, label, day), which sorts as they do."""
        return (self.member.astype(np.int64) * MAX_LABELS + self.label) * DAYS + self.day

    def summed(self) -> "Facts":
        """One row for each key, in the keys' order."""
        keys = self.keys()
        facts = self
        if not is_sorted(keys):
            order = stable_order(keys)
            facts, keys = Facts(*taken(self, order)), keys.take(order)
        is_first = run_starts(keys)
        if is_first.all():
            return facts
        firsts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        totals = (np.bincount(group, column, len(firsts)) for column in (facts.views, facts.dwell, facts.score))
        return Facts.of(facts.member[firsts], facts.label[firsts], facts.day[firsts], *totals)


NO_FACTS = Facts.of(*[()] * len(TYPES))


def taken(columns: Iterable[Column], rows: Column) -> Iterator[Column]:
    return (column.take(rows, mode="wrap") for column in columns)  # the mode that spends least on checks


def day_number(day: date) -> int:
    return (day - _EPOCH).days


@cache
def day_of(number: int) -> date:
    return _EPOCH + timedelta(days=number)


class Partitions:
    """Equal ranges of pseudonyms, by their first two digits."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._bounds = ["", *(f"{self.first_bytes(number).start:02x}" for number in range(1, count)), "\U0010ffff"]

    def of(self, pseudonym: str) -> int:
        return bisect_right(self._bounds, pseudonym) - 1

    def first_bytes(self, partition: int) -> range:
        """Of the partition's digests."""
        return range(256 * partition // self.count, 256 * (partition + 1) // self.count)

    def start(self, partition: int) -> str:
        """The partition's lowest pseudonym, which also ends the partition before it."""
        return self._bounds[partition]
