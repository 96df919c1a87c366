"""Remembers figures about the whole population, which take long to work out."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from profile_svc.population import Moment

T = TypeVar("T")

_SLOW_SECONDS = 0.25
_LASTS = 60
"""Live actions reach a slow figure once it is this many times as old as it took to make."""


class _Kept(NamedTuple):
    history: object
    revision: object
    good_until: float
    figure: Any


class CrowdCache:
    """New events, labels and withdrawals count at once. A stream of live actions would never let a figure be reused."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[Hashable, _Kept] = {}
        self._history: object = None
        self._changing = threading.Lock()

    def get(self, moment: Moment, question: Hashable, make: Callable[[], T]) -> T:
        kept, started = self._kept.get(question), time.monotonic()
        if not (kept and kept.history == moment.history) or (
            kept.revision != moment.revision and started >= kept.good_until
        ):
            figure, took = make(), time.monotonic() - started
            kept = _Kept(moment.history, moment.revision, started + _LASTS * took * (took > _SLOW_SECONDS), figure)
        with self._changing:
            if self._history != moment.history:
                self._history, self._kept = moment.history, {}
            self._kept.pop(question, None)
            self._kept[question] = kept
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
        found: T = kept.figure
        return found
