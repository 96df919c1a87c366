"""Turns events into facts, counting a view once however many calls it fired and however often it was replayed.

A day's facts depend only on that day's events and on the last VISIT_GAP of the day before.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from profile_svc import evidence
from profile_svc.facts import MICROSECONDS_A_DAY, Column, Facts, Mask, changes, sorted_order
from profile_svc.roster import digests_of, distinct

VISIT_GAP_MICROSECONDS = 30 * 60 * 1_000_000
READ_COLUMNS = ("subscriber", "start", "end", "store", "item_id", "kind", "label_id")
_SCORES = {
    "view": evidence.VIEW,
    "cart": evidence.CART,
    "purchase": evidence.PURCHASE,
    "call": evidence.VIEW,
    "site": evidence.SITE_VISIT,
}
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
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Column) -> "Numbers":
        return Numbers(*(column.take(rows) for column in self))


def as_numbers(events: pl.LazyFrame, codes: Mapping[str, int]) -> Numbers:
    """`codes` number the labels from zero."""
    subscriber, *others = (
        events.select(
            "subscriber",
            item=pl.col("store").hash(1) ^ pl.col("item_id").hash(2),
            time=pl.col("start").dt.epoch("us"),
            kind=_position("kind", list(_SCORES)).cast(pl.UInt8),
            dwell=((pl.col("end") - pl.col("start")).dt.total_milliseconds().fill_null(0) / 1000)
            .clip(0, evidence.MAX_DWELL_SECONDS)
            .cast(pl.Float32),
            label=_position("label_id", sorted(codes, key=codes.__getitem__)).cast(pl.UInt32),
        )
        .drop_nulls(["kind", "label"])
        .collect()
    )
    return Numbers(digests_of(subscriber), *(column.to_numpy() for column in others))


def _position(column: str, values: list[str]) -> pl.Expr:
    return pl.col(column).cast(pl.Enum(values), strict=False).to_physical()


def facts_of(events: Numbers, days: Column) -> tuple[Column, Facts]:
    """The facts of these days in key order, and the sorted digests that their members count through."""
    digests, member = distinct(events.digest)
    order = _by_subscriber_and_item(member, events.item, events.time, events.kind, events.dwell)
    member, item, time, kind, dwell, label = (column.take(order) for column in (member, *events[1:]))
    day = time // MICROSECONDS_A_DAY
    counts = _counted(changes(member) | changes(item), time, day, kind) & np.isin(day, days)
    is_view = (kind != _CART) & (kind != _PURCHASE)
    dwell = dwell * is_view
    score = np.array(list(_SCORES.values()))[kind] * evidence.dwell_factor(dwell)
    facts = Facts.of(member, label, day, is_view, dwell, score).take(np.flatnonzero(counts)).summed()
    first = changes(facts.member)
    return digests.take(facts.member[first]), facts._replace(member=np.cumsum(first, dtype=np.uint32) - 1)


def _by_subscriber_and_item(member: Column, item: Column, time: Column, kind: Column, dwell: Column) -> Column:
    """The order in which one subscriber's events on one item stand together, by time."""
    # One quick sort settles most rows; only those that it leaves tied need the slow sort by several keys.
    rough = member.astype(np.uint64) << 16 | item >> 48
    order = sorted_order(rough)
    is_first = changes(rough[order])
    tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
    rows = order[tied]
    keys = pl.DataFrame([rough[rows], item[rows], time[rows], kind[rows], -dwell[rows]], orient="col")
    order[tied] = rows[keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()]
    return order


def _counted(new_item: Mask, time: Column, day: Column, kind: Column) -> Mask:
    opens_visit = new_item | (np.diff(time, prepend=0) > VISIT_GAP_MICROSECONDS)
    visit = np.cumsum(opens_visit | changes(day))
    has_view = np.zeros(len(time) + 1, bool)
    has_view[visit[kind == _VIEW]] = True
    # An app shows an item without any page, so calls alone stand for one view.
    counts: Mask = (kind >= _CALL) & opens_visit & ~has_view[visit]
    item = np.cumsum(new_item)
    for deliberate in (_VIEW, _CART, _PURCHASE):
        rows = np.flatnonzero(kind == deliberate)
        counts[rows] = changes(item[rows]) | (np.diff(time[rows], prepend=0) > evidence.REPEAT_MICROSECONDS)
    return counts
