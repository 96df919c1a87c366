"""Hashes each subscriber once a run."""

import threading

import polars as pl

from aislemap.privacy.pseudonyms import Pseudonyms
from extractor_svc.repeats import Numbering

MAX_REMEMBERED = 1_000_000


class PseudonymCache:
    def __init__(self, source: Pseudonyms) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._numbering, self._known = Numbering(), pl.Series(dtype=pl.String)

    def of(self, canonical_ids: pl.Series) -> pl.Series:
        with self._lock:
            # It is full, or a batch failed halfway.
            if not len(self._known) == self._numbering.count < MAX_REMEMBERED:
                self._numbering, self._known = Numbering(), self._known.clear()
            numbers, firsts = self._numbering.of(canonical_ids)
            if len(firsts):
                new = self.source.of_column(canonical_ids.gather(firsts))
                self._known = pl.concat([self._known, new], rechunk=True)
            known = self._known
        return known.gather(numbers)
