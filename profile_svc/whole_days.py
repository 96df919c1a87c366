"""Which days the data covers from end to end. Only periods of such days can be compared."""

from collections.abc import Callable
from functools import cache

import numpy as np

from aislemap.ports.profile import MIN_SHOWN
from profile_svc.facts import Column

THIN = 0.1
"""A day with less than this share of the usual day's activity is a gap, or holds only strays."""
CUT = 0.15
"""A day is cut short if its neighbour has this share of its events in the hours that the day lacks."""
_STRAYS = 0.01


class WholeDays:
    def __init__(self, activity: Column, today: int, by_hour: Callable[[int], Column]) -> None:
        """`activity` is by day number, and `by_hour` counts one day's events in each of its 24 hours."""
        crowded = activity[activity >= MIN_SHOWN]
        self._has_data = np.append(activity >= max(MIN_SHOWN, THIN * np.median(crowded) if len(crowded) else 0), False)
        self._today = today
        self._by_hour = cache(by_hour)

    def last(self, newest: int) -> int:
        """The day on which periods end: the last with data, or the one before if only that one is whole."""
        last = int(max(np.flatnonzero(self._has_data[: newest + 1]), default=newest))
        return last - 1 if not self._is_whole(last) and self._has_data[last - 1] else last

    def cover(self, first: int, last: int) -> bool:
        return first >= 0 and all(map(self._is_whole, range(first, last + 1)))

    def _is_whole(self, day: int) -> bool:
        if not self._has_data[day] or day >= self._today:
            return False
        before, after = self._has_data[day - 1], self._has_data[day + 1]
        if before == after:
            return True
        # At an edge of the data, the hours are read from the inside outward.
        own, inner = (self._by_hour(one)[:: 1 if before else -1] for one in (day, day - 1 if before else day + 1))
        reach = int(np.cumsum(own).searchsorted((1 - _STRAYS) * own.sum()))
        return bool(inner[reach + 1 :].sum() <= CUT * inner.sum())
