"""Counts each visit to a site once, however many records show it."""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np
import polars as pl

from aislemap.ordering import Integers, order_by, run_starts
from extractor_svc.page_loads import LOAD_WINDOW_MS, Mask

VISIT_GAP = timedelta(minutes=30)
"""A longer silence between two records of a site starts a new visit."""

VISIT_MICROSECONDS = VISIT_GAP // timedelta(microseconds=1)
VISIT_NAMES = ("visitor", "time", "shown")
_MIN_BEATS, _MIN_BEATING, _BEAT_JITTER = 6, timedelta(hours=1), 0.1


def visit_columns(store_of_domain: Mapping[str, str]) -> list[pl.Expr]:
    """Of events: `visitor`, a hash of the subscriber and the site; `time`; and `shown`, which an item's event is."""
    is_site, store = pl.col("kind") == "site", pl.col("store").hash(3)
    domains, stores = (pl.Series(list(names), dtype=pl.String) for names in (store_of_domain, store_of_domain.values()))
    site = pl.when(is_site).then(store.replace(domains.hash(3), stores.hash(3))).otherwise(store)
    visitor = pl.col("subscriber").hash(1) ^ site
    return [visitor.alias("visitor"), pl.col("start").dt.epoch("us").alias("time"), (~is_site).alias("shown")]


def repeats(rows: pl.DataFrame) -> Mask:
    """Marks the rows, of `visit_columns`, that are not `shown` and open no visit. Of two at one time, the first does.

    A visit that a `shown` row is part of needs no other event, and a steady beat is an app's.
    """
    visitors, times, shown = (rows[name].to_numpy() for name in VISIT_NAMES)
    order = order_by(visitors, times)
    # Most rows are a visitor's only one.
    is_first = run_starts(visitors.take(order))
    several = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
    order = order.take(several)
    gaps = np.diff(times.take(order), prepend=0)
    opens = is_first.take(several) | (gaps > VISIT_MICROSECONDS)
    visit = opens.cumsum() - 1
    needs_none = (np.bincount(visit, shown.take(order)) > 0) | _are_steady(visit, np.where(opens, 0, gaps // 10**6))
    marks = np.zeros(rows.height, bool)
    marks[order] = ~opens | needs_none.take(visit)
    return np.asarray(marks & ~shown)


def _are_steady(visit: Integers, seconds: Integers) -> Mask:
    """For each visit, by the seconds before each of its rows."""
    is_beat = seconds * 1000 > LOAD_WINDOW_MS
    beats, total, squares = (np.bincount(visit, is_beat * seconds**power) for power in range(3))
    pace = total / np.maximum(beats, 1)
    is_even = squares - total * pace <= (_BEAT_JITTER * pace) ** 2 * (beats - 1)
    return np.asarray((beats >= _MIN_BEATS) & (total >= _MIN_BEATING.total_seconds()) & is_even)
