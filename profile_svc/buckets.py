"""Sorts events into buckets by the first byte of their pseudonyms, so that any number can be folded a few at a time."""

import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aislemap.batching import grouped
from profile_svc.blocks import Overflow
from profile_svc.facts import Column
from profile_svc.roster import DIGEST
from profile_svc.visits import Numbers

HELD_EVENTS = 2_000_000
"""About 110 MB. Those that come later wait on the disk."""
CHUNK_EVENTS = 100_000  # larger chunks leave the cache
_BUCKETS = 256


class Buckets:
    """Threads may add side by side, and afterwards read side by side."""

    def __init__(self, scratch: Path) -> None:
        self._batches = Overflow[Numbers](scratch, HELD_EVENTS)
        self._starts: list[list[int]] = []  # of each batch's buckets
        self._sizes: Column = np.zeros(_BUCKETS, np.int64)
        self._adding = threading.Lock()

    def add(self, events: Numbers) -> None:
        bucket = np.ascontiguousarray(events.digest.view(np.uint8)[:: DIGEST.itemsize])
        order = bucket.argsort(kind="stable")
        starts = np.append(bucket.take(order).searchsorted(np.arange(_BUCKETS, dtype=np.uint8)), len(order))
        events = events.take(order)
        with self._adding:
            self._sizes += np.diff(starts)
            self._starts.append(starts.tolist())
            self._batches.append(events)

    def chunks(self, buckets: range = range(_BUCKETS)) -> Iterator[Numbers]:
        """In the order of pseudonyms. All events of a subscriber are in one chunk."""
        for some in grouped(buckets, self._sizes.item, CHUNK_EVENTS):
            first, end = some[0], some[-1] + 1
            batches = zip(self._starts, self._batches, strict=True)
            yield Numbers.joined([batch.between(starts[first], starts[end]) for starts, batch in batches])
