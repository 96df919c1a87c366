"""Turns events into facts, counting a view once however many calls it fired and however often it was replayed.

A day's facts depend only on that day's events and on the last VISIT_GAP of the day before.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.ordering import run_starts, stable_order
from profile_svc import evidence
from profile_svc.facts import DAYS, MAX_LABELS, MICROSECONDS_A_DAY, Column, Facts, Mask, taken
from profile_svc.roster import DIGEST, digests_of, distinct

VISIT_GAP_MICROSECONDS = 30 * 60 * 1_000_000
_SCORES = {
    "view": evidence.VIEW,
    "cart": evidence.CART,
    "purchase": evidence.PURCHASE,
    "call": evidence.VIEW,
    "site": evidence.SITE_VISIT,
}
_KINDS = pl.Enum(list(_SCORES))
_VIEW, _CART, _PURCHASE, _CALL, _SITE = range(len(_SCORES))


class Numbers(NamedTuple):
    """Events that are evidence, in the few bytes that facts need of each."""

    digest: Column
    item: Column
    time: Column
    kind: Column
    dwell: Column
    label: Column

    @classmethod
    def joined(cls, blocks: Sequence["Numbers"]) -> "Numbers":
        return cls(*map(np.concatenate, zip(NO_NUMBERS, *blocks, strict=True)))

    def take(self, rows: Column) -> "Numbers":
        return Numbers(*taken(self, rows))

    def between(self, start: int, end: int) -> "Numbers":
        return Numbers(*(column[start:end] for column in self))


NO_NUMBERS = Numbers(*(np.zeros(0, dtype) for dtype in (DIGEST, "<u8", "<i8", "u1", "<f4", "<u4")))


def label_code(codes: Mapping[str, int]) -> pl.Expr:
    return pl.col("label_id").replace_strict(codes, default=None, return_dtype=pl.UInt32)


def as_numbers(events: pl.LazyFrame, label: pl.Expr) -> Numbers:
    """Without the events whose `label` is null."""
    start, end = (pl.col(name).dt.epoch("us") for name in ("start", "end"))
    subscriber, *others = (
        events.select(
            "subscriber",
            item=pl.col("store").hash(1) ^ pl.col("item_id").hash(2),
            time=start,
            kind=pl.col("kind").cast(_KINDS, strict=False).to_physical().cast(pl.UInt8),
            dwell=(((end - start) // 1000).fill_null(0) / 1000).clip(0, evidence.MAX_DWELL_SECONDS).cast(pl.Float32),
            label=label,
        )
        .collect()
        .drop_nulls(["kind", "label"])
    )
    return Numbers(digests_of(subscriber), *(column.to_numpy() for column in others))


def facts_of(events: Numbers, days: Column) -> tuple[Column, Facts]:
    """The facts of these days in key order, and the sorted digests that their members count through."""
    digests, member = distinct(events.digest)
    order = _by_interest_and_item(member.astype(np.uint64) * MAX_LABELS + events.label, events)
    member, item, time, kind, dwell, label = taken((member, *events[1:]), order)
    day = time // MICROSECONDS_A_DAY
    counts = _counted(run_starts(member) | run_starts(label) | run_starts(item), time, day, kind)
    rows = np.flatnonzero(counts & np.isin(day, days[(days >= 0) & (days < DAYS)]))
    member, label, day, kind, dwell = taken((member, label, day, kind, dwell), rows)
    is_view = (kind != _CART) & (kind != _PURCHASE)
    dwell *= is_view
    score = np.array(list(_SCORES.values())).take(kind) * evidence.dwell_factor(dwell)
    facts = Facts.of(member, label, day, is_view, dwell, score).summed()
    first = run_starts(facts.member)
    return digests.take(facts.member.compress(first)), facts._replace(member=np.cumsum(first, dtype=np.uint32) - 1)


def _by_interest_and_item(interest: Column, events: Numbers) -> Column:
    """The order by subscriber and label, in which the events on one item stand together, by time."""
    rough = interest << 8 | events.item >> 56
    order = stable_order(rough)
    # Logs come nearly in order of time, so this quick sort leaves few rows to the slow sort by several keys.
    is_first = run_starts(rough.take(order))
    tied = np.flatnonzero(~is_first)
    earlier, later = order.take(tied - 1), order.take(tied)
    item, step = events.item, events.time * len(_SCORES) + events.kind
    doubtful = tied[(item.take(earlier) != item.take(later)) | (step.take(earlier) >= step.take(later))]
    if len(doubtful):
        group, is_doubtful = np.cumsum(is_first), np.zeros(len(order) + 1, bool)
        is_doubtful[group[doubtful]] = True
        places = np.flatnonzero(is_doubtful.take(group))
        rows = order[places]
        keys = pl.DataFrame([rough[rows], item[rows], step[rows], -events.dwell[rows]], orient="col")
        order[places] = rows[keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()]
    return order


def _counted(new_item: Mask, time: Column, day: Column, kind: Column) -> Mask:
    opens_visit = new_item | (np.diff(time, prepend=0) > VISIT_GAP_MICROSECONDS)
    visit = np.cumsum(opens_visit | run_starts(day))
    has_view = np.zeros(len(time) + 1, bool)
    has_view[visit[kind == _VIEW]] = True
    # An app shows an item without any page, so calls alone stand for one view.
    counts: Mask = (kind >= _CALL) & opens_visit & ~has_view[visit]
    item = np.cumsum(new_item)
    for deliberate in (_VIEW, _CART, _PURCHASE):
        rows = np.flatnonzero(kind == deliberate)
        counts[rows] = run_starts(item[rows]) | (np.diff(time[rows], prepend=0) > evidence.REPEAT_MICROSECONDS)
    return counts
