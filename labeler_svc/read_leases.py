"""Lets single look-ups reuse a store's items for a moment, as asking for newer ones costs more than the look-up.

A writer waits out the leases before it reports success, so from then on every replica answers by its change.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from labeler_svc.storage import Items

SECONDS = 0.02
_MAX_STORES = 1000


class _Lease(NamedTuple):
    items: Items
    renewal: float
    expiry: float


class ReadLeases:
    def __init__(self, latest: Callable[[str], Items]) -> None:
        self._latest = latest
        self._held: dict[str, _Lease] = {}

    def items(self, store: str) -> Items:
        now = time.monotonic()
        if held := self._held.get(store):
            if now < held.renewal:
                return held.items
            self._held[store] = held._replace(renewal=held.expiry)  # other callers go on while this one renews it
        elif len(self._held) >= _MAX_STORES:
            self._held.clear()
        items = self._latest(store)
        self._held[store] = _Lease(items, now + SECONDS / 2, now + SECONDS)
        return items


def wait_out() -> None:
    time.sleep(SECONDS)
