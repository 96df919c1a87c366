"""Which item each link key finds. A key is held as its 64-bit hash, so that a long URL costs no more than a short."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from labeler_svc.segments import MERGE_ROWS, SegmentName, find_sorted, fixed_width, mapped

if TYPE_CHECKING:
    from aislemap.spill import HashBuckets

_SLICE = 200_000


class _Pairs(NamedTuple):
    hashes: np.ndarray  # sorted
    ids: np.ndarray

    def at(self, rows: slice | np.ndarray) -> "_Pairs":
        return _Pairs(self.hashes[rows], self.ids[rows])

    def ids_of(self, hashes: np.ndarray) -> np.ndarray:
        """The empty ID where there is none. It is fastest if the hashes are sorted."""
        ids = np.zeros(len(hashes), self.ids.dtype)
        if len(self.ids):
            found, at = find_sorted(self.hashes, hashes)
            ids[found] = self.ids[at]
        return ids


class Links:
    """A file of all the hashes, and then of their items' IDs."""

    def __init__(self, named: SegmentName, content: mmap.mmap) -> None:
        self.named, self.content = named, content
        self._pairs = _Pairs(
            np.frombuffer(content, "<u8", named.rows),
            np.frombuffer(content, f"S{named.width}", named.rows, 8 * named.rows),
        )

    def find(self, keys: pl.Series) -> np.ndarray:
        """Each key's item ID, or the empty one."""
        ids = np.zeros(len(keys), self._pairs.ids.dtype)
        if self.named.rows:
            hashes = _hashed(keys)
            order = hashes.argsort()
            found, at = find_sorted(self._pairs.hashes, hashes[order])
            ids[order[found]] = self._pairs.ids[at]
        return ids

    def with_keys(
        self, batches: Iterable[pl.DataFrame], are_live: Callable[[np.ndarray], np.ndarray], scratch: Path
    ) -> "Links":
        """These very links if no key is news. Otherwise the old keys of items that are gone go too."""
        from aislemap.spill import HashBuckets  # it loads pyarrow, which a look-up can do without

        with tempfile.TemporaryFile(dir=scratch) as file:
            given, width = HashBuckets(file), self.named.width
            for links in batches:
                given.add(links.select(hash=_hashed(links["key"]), item_id="item_id"))
                width = int(links["item_id"].str.len_bytes().to_numpy().max(initial=width))
            if all((old.ids_of(new.hashes) == new.ids).all() for old, new in self._beside(given)):
                return self
            return _drafted(scratch, width, (_merged(old, new, are_live) for old, new in self._beside(given)))

    def _beside(self, given: "HashBuckets") -> Iterator[tuple[_Pairs, _Pairs]]:
        """The old pairs and the new, a range of hashes at a time."""
        hashes, done = self._pairs.hashes, 0
        for new in chain(map(_sorted, given.parts()), [NO_LINKS._pairs]):
            end = int(hashes.searchsorted(new.hashes[-1], "right")) if len(new.ids) else len(hashes)
            while done < end or len(new.ids):
                stop = min(done + MERGE_ROWS, end)
                taken = len(new.ids) if stop == end else int(new.hashes.searchsorted(hashes[stop]))
                yield self._pairs.at(slice(done, stop)), new.at(slice(taken))
                new, done = new.at(slice(taken, None)), stop
                self.content.madvise(mmap.MADV_DONTNEED)


NO_LINKS = Links(SegmentName("", 0, 1), mmap.mmap(-1, 1))


def _sorted(links: pl.DataFrame) -> _Pairs:
    hashes, first = np.unique(links["hash"].to_numpy(), return_index=True)
    return _Pairs(hashes, fixed_width(links["item_id"])[first])


def _merged(old: _Pairs, new: _Pairs, are_live: Callable[[np.ndarray], np.ndarray]) -> _Pairs:
    old = old.at(new.ids_of(old.hashes) == b"")
    if not len(old.ids):
        return new
    both = _Pairs(*map(np.concatenate, zip(old.at(are_live(old.ids)), new, strict=True)))
    return both.at(both.hashes.argsort(kind="stable"))


def _drafted(scratch: Path, width: int, batches: Iterable[_Pairs]) -> Links:
    with tempfile.TemporaryFile(dir=scratch) as file, tempfile.TemporaryFile(dir=scratch) as ids:
        for pairs in batches:
            file.write(pairs.hashes.astype("<u8").tobytes())
            ids.write(pairs.ids.astype(f"S{width}").tobytes())
        named = SegmentName(f"{os.urandom(8).hex()}.links", file.tell() // 8, width)
        ids.seek(0)
        shutil.copyfileobj(ids, file)
        return Links(named, mapped(file))


def _hashed(keys: pl.Series) -> np.ndarray:
    encoded = keys.fill_null("").cast(pl.Binary)
    hashes = np.empty(len(keys), "<u8")
    for start in range(0, len(keys), _SLICE):
        hashes[start : start + _SLICE] = np.fromiter(
            map(xxh3_64_intdigest, encoded.slice(start, _SLICE).to_list()), "<u8"
        )
    return hashes
