"""Turns events into facts, counting a view once however many calls it fired and however often it was replayed.

A day's facts depend only on that day's events and on the last VISIT_GAP of the day before.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from profile_svc import evidence
from profile_svc.facts import MICROSECONDS_A_DAY, Column, Facts, Mask

VISIT_GAP_MICROSECONDS = 30 * 60 * 1_000_000
_VIEW, _CART, _CALL, _SITE = range(4)
_KINDS = {"view": _VIEW, "cart": _CART, "call": _CALL, "site": _SITE}
_SCORES = np.array([evidence.VIEW, evidence.CART, evidence.VIEW, evidence.SITE_VISIT])


def facts_of(events: pl.LazyFrame, codes: Mapping[str, int], days: Column) -> tuple[pl.Series, Facts]:
    """The facts of these days in key order, and the sorted pseudonyms that their members count through."""
    rows = (
        events.filter(pl.col("kind").is_in(list(_KINDS)))
        .select(
            "subscriber",
            item=pl.col("store").hash(1) ^ pl.col("item_id").hash(2),
            time=pl.col("start").dt.epoch("us"),
            kind=pl.col("kind").replace_strict(_KINDS, return_dtype=pl.UInt8),
            version=pl.col("taxonomy_version").fill_null(0),
            dwell=((pl.col("end") - pl.col("start")).dt.total_milliseconds().fill_null(0) / 1000)
            .clip(0, evidence.MAX_DWELL_SECONDS)
            .cast(pl.Float32),
            label=pl.col("label_id").replace_strict(codes, return_dtype=pl.UInt32),
        )
        .collect()
    )
    subscribers = rows["subscriber"].unique().sort()
    rows = (
        rows.join(subscribers.to_frame().with_row_index("member"), on="subscriber")
        .drop("subscriber")
        # Of a replayed event's copies, the one with the newest label comes first, and so is the one that counts.
        .sort("member", "item", "time", "kind", "version", "dwell", descending=[False] * 4 + [True] * 2)
    )
    member, item, time, kind, dwell, label = (
        rows[name].to_numpy() for name in ("member", "item", "time", "kind", "dwell", "label")
    )
    day = time // MICROSECONDS_A_DAY
    counts = _counted(_changes(member) | _changes(item), time, day, kind) & np.isin(day, days)
    dwell = np.where(kind == _CART, 0, dwell)
    score = _SCORES[kind] * evidence.dwell_factor(dwell)
    facts = Facts.of(member, label, day, kind != _CART, dwell, score).take(np.flatnonzero(counts)).summed()
    first = _changes(facts.member)
    return subscribers.gather(facts.member[first]), facts._replace(member=np.cumsum(first, dtype=np.uint32) - 1)


def _counted(new_item: Mask, time: Column, day: Column, kind: Column) -> Mask:
    opens_visit = new_item | (np.diff(time, prepend=0) > VISIT_GAP_MICROSECONDS)
    visit = np.cumsum(opens_visit | _changes(day))
    has_view = np.zeros(len(time) + 1, bool)
    has_view[visit[kind == _VIEW]] = True
    # An app shows an item without any page, so calls alone stand for one view.
    counts: Mask = (kind >= _CALL) & opens_visit & ~has_view[visit]
    item = np.cumsum(new_item)
    for deliberate in (_VIEW, _CART):
        rows = np.flatnonzero(kind == deliberate)
        counts[rows] = _changes(item[rows]) | (np.diff(time[rows], prepend=0) > evidence.REPEAT_MICROSECONDS)
    return counts


def _changes(values: Column) -> Mask:
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes
