"""Hashes each subscriber once a run."""

import os

import numpy as np
import polars as pl

from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.sorted_search import positions

MAX_REMEMBERED = 1_000_000


class PseudonymCache:
    """Finds an ID by a 64-bit hash with a secret seed: two of a million IDs share one once in 37 million runs."""

    def __init__(self, source: Pseudonyms) -> None:
        self.source = source
        self._seed = int.from_bytes(os.urandom(8))
        self._known = pl.DataFrame(schema={"key": pl.UInt64, "pseudonym": pl.String})

    def of(self, canonical_ids: pl.Series) -> pl.Series:
        keys, known = canonical_ids.hash(self._seed).to_numpy(), self._known
        at = positions(known["key"].to_numpy(), keys)
        if not len(unknown := np.flatnonzero(at < 0)):
            return known["pseudonym"].gather(at)
        new_keys, among_new = np.unique(keys[unknown], return_inverse=True)
        examples = np.empty(len(new_keys), np.int64)
        examples[among_new], at[unknown] = unknown, known.height + among_new
        new = pl.DataFrame({"key": new_keys, "pseudonym": self.source.of_column(canonical_ids.gather(examples))})
        if known.height < MAX_REMEMBERED:
            # Of two threads that get here at once one wins, and the other's IDs are hashed again.
            self._known = known.merge_sorted(new, "key").rechunk()
        return pl.concat([known["pseudonym"], new["pseudonym"]]).gather(at)
