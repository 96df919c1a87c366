"""Decides each distinct text once."""

import os
import threading
from collections.abc import Callable

import numpy as np
import polars as pl

from extractor_svc.scanning import KERNEL

_LEAST_TO_NUMBER, _MOST_DISTINCT_SHARE = 1000, 0.7


class Numbering:
    """Knows a text by a 64-bit hash with a secret seed: two of a million share one once in 37 million times."""

    def __init__(self) -> None:
        self.count = 0
        self._seed = int.from_bytes(os.urandom(8))
        self._table, self._known = np.zeros(0, np.uint32), np.zeros(0, np.uint64)

    def of(self, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each text's number, in the order in which they first came, and the first row of each that is new."""
        if (most := self.count + len(texts)) >= len(self._known):
            known, slots = self._known[: self.count], 1 << (most * 3 // 2 + 2).bit_length()
            self._table, self._known, self.count = np.zeros(slots, np.uint32), np.empty(slots * 2 // 3, np.uint64), 0
            self._numbered(known)
        return self._numbered(texts.hash(self._seed).to_numpy())

    def _numbered(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before, (numbers, firsts) = self.count, np.empty((2, len(hashes)), np.uint32)
        sizes = np.array([len(hashes), len(self._table), before], np.int64)
        self.count = KERNEL.bound("number_hashes", sizes, hashes, self._table, self._known, numbers, firsts)()
        return numbers, firsts[: self.count - before]


class Decisions:
    """Remembers what `decide` gave for each text, a row each, until it holds `most`. Threads may share it."""

    def __init__(self, decide: Callable[[pl.Series], pl.DataFrame], most: int) -> None:
        self._decide, self._most = decide, most
        self._lock, self._numbering, self._decided = threading.Lock(), Numbering(), pl.DataFrame()

    def of(self, texts: pl.Series) -> tuple[pl.DataFrame, np.ndarray]:
        """The decisions, and each text's row among them."""
        with self._lock:
            # The two differ if an error cut the last call short.
            if not self._numbering.count == self._decided.height < self._most:
                self._numbering, self._decided = Numbering(), self._decided.clear()
            numbers, firsts = self._numbering.of(texts)
            if len(firsts) or not self._decided.width:
                new = self._decide(texts.gather(firsts))
                self._decided = pl.concat([self._decided, new], rechunk=True) if self._decided.width else new.rechunk()
            return self._decided, numbers


def once_each(texts: pl.Series, find: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """The same as `find(texts)`, which gives any number of rows for a text, each with its position as `row`."""
    if len(texts) < _LEAST_TO_NUMBER:
        return find(texts)
    numbers, firsts = Numbering().of(texts)
    if len(firsts) > len(texts) * _MOST_DISTINCT_SHARE:
        return find(texts)
    found = find(texts.gather(firsts))
    found_for = found["row"].to_numpy()
    of_distinct = np.bincount(found_for, minlength=len(firsts))
    counts = of_distinct[numbers]
    rows = np.repeat(np.arange(len(texts), dtype=np.uint32), counts)
    places = (of_distinct.cumsum()[numbers] - counts.cumsum())[rows] + np.arange(len(rows))
    return found.rechunk()[pl.Series(found_for.argsort(kind="stable")[places])].with_columns(row=pl.Series(rows))
