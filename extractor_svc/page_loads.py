"""Tells the requests that another site's page loaded, by the subscriber's records in the seconds around them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aislemap.ordering import Integers, order_by, run_starts

LOAD_WINDOW_MS = 5_000
_FRONT_WINDOW_MS = 1_000

Mask = NDArray[np.bool_]


class Traces(NamedTuple):
    """What it takes of each record, in the order of the log."""

    who: Integers
    milliseconds: Integers
    site: Integers
    fires_itself: Mask
    third_party: Mask
    front: Mask

    def of(self, rows: Integers) -> "Traces":
        return Traces(*(column[rows] for column in self))

    def near(self, others: "Traces") -> "Traces":
        """Those in the time of the others, or that could be their neighbours."""
        first, last = (others.milliseconds.min(), others.milliseconds.max()) if len(others.who) else (0, 0)
        return self.of((self.milliseconds > first - LOAD_WINDOW_MS) & (self.milliseconds < last + LOAD_WINDOW_MS))


def joined(*traces: Traces) -> Traces:
    return Traces(*map(np.concatenate, zip(*traces, strict=True)))


def are_embedded(own: Traces, before: Sequence[Traces], after: Sequence[Traces]) -> Mask:
    """Marks the records that follow another site's so closely that its page must have loaded them."""
    before = [each.near(own) for each in before]
    traces = joined(*before, own, *(each.near(own) for each in after))
    order = order_by(traces.who, traces.milliseconds)
    steps = np.diff(traces.milliseconds.take(order), prepend=0)
    # One clock for all subscribers, with a gap between them that no window spans.
    is_apart = run_starts(traces.who.take(order)) | (steps >= LOAD_WINDOW_MS)
    in_company = np.flatnonzero(~(is_apart & np.roll(is_apart, -1)))
    clock = np.where(is_apart[in_company], LOAD_WINDOW_MS, steps[in_company]).cumsum()
    embedded = np.zeros(len(order), bool)
    embedded[order[in_company]] = _follow_others(traces.of(order[in_company]), clock)
    return embedded[sum(len(each.who) for each in before) :][: len(own.who)]


def _follow_others(traces: Traces, clock: Integers) -> Mask:
    """Pages seldom load from a shop's front door, and apps chatter all day, so that takes the strongest signs."""
    is_strict = traces.front & ~traces.third_party
    window = np.where(is_strict, _FRONT_WINDOW_MS, LOAD_WINDOW_MS)
    opens, closes = clock.searchsorted(clock - window, "right"), clock.searchsorted(clock + window)
    own_run = np.maximum(opens, np.maximum.accumulate(np.where(run_starts(traces.site), np.arange(len(clock)), 0)))

    fired = np.concatenate([[0], traces.fires_itself.cumsum()])
    others_before, fired_before = own_run - opens, fired[own_run] - fired[opens]
    amid_load = traces.third_party | (fired[closes] > fired[opens])
    return np.asarray(amid_load & (others_before > (is_strict & (fired_before > 0))))
