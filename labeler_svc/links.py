"""Which item each link key finds. A key is held as its 64-bit hash, so that a long URL costs no more than a short."""

import os
from typing import NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from labeler_svc.segments import Mapper, SegmentName, find_sorted, fixed_width


class Links(NamedTuple):
    hashes: np.ndarray  # sorted
    ids: np.ndarray

    @classmethod
    def read(cls, named: SegmentName, mapper: Mapper) -> "Links":
        content = mapper(named.name)
        return cls(
            np.frombuffer(content, "<u8", named.rows),
            np.frombuffer(content, f"S{named.width}", named.rows, 8 * named.rows),
        )

    def new_name(self) -> SegmentName:
        return SegmentName(f"{os.urandom(8).hex()}.links", len(self.ids), self.ids.itemsize)

    def find(self, keys: pl.Series) -> np.ndarray:
        """Each key's item ID, or the empty one."""
        ids = np.zeros(len(keys), self.ids.dtype)
        if len(self.ids):
            hashes = _hashed(keys)
            order = hashes.argsort()
            found, at = find_sorted(self.hashes, hashes[order])
            ids[order[found]] = self.ids[at]
        return ids

    def with_keys(self, links: pl.DataFrame) -> "Links":
        hashes, first = np.unique(np.concatenate([_hashed(links["key"]), self.hashes]), return_index=True)
        ids = np.concatenate([fixed_width(links["item_id"]), self.ids])[first]
        return self if np.array_equal(ids, self.ids) and np.array_equal(hashes, self.hashes) else Links(hashes, ids)


NO_LINKS = Links(np.empty(0, "<u8"), np.empty(0, "S1"))
_SLICE = 200_000


def _hashed(keys: pl.Series) -> np.ndarray:
    encoded = keys.fill_null("").cast(pl.Binary)
    hashes = np.empty(len(keys), "<u8")
    for start in range(0, len(keys), _SLICE):
        hashes[start : start + _SLICE] = np.fromiter(
            map(xxh3_64_intdigest, encoded.slice(start, _SLICE).to_list()), "<u8"
        )
    return hashes
