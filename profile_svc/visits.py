"""Turns events into facts, counting a view once however many calls it fired and however often it was replayed.

A day's facts depend only on that day's events and on the last VISIT_GAP of the day before.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from profile_svc import evidence
from profile_svc.facts import MICROSECONDS_A_DAY, Column, Facts, Mask, changes, sorted_order
from profile_svc.roster import WORDS, distinct, packed, words_of

VISIT_GAP_MICROSECONDS = 30 * 60 * 1_000_000
_SCORES = {
    "view": evidence.VIEW,
    "cart": evidence.CART,
    "purchase": evidence.PURCHASE,
    "call": evidence.VIEW,
    "site": evidence.SITE_VISIT,
}
_VIEW, _CART, _PURCHASE, _CALL, _SITE = range(len(_SCORES))


def as_numbers(events: pl.LazyFrame, codes: Mapping[str, int]) -> pl.LazyFrame:
    """The events that are evidence, in the few bytes that `facts_of` needs of each.

    A label with no code came after the fold began, so its day is folded again.
    """
    kind = pl.col("kind").cast(pl.Enum(list(_SCORES)), strict=False).to_physical()
    return events.select(
        digest=pl.col("subscriber").map_batches(words_of, WORDS, is_elementwise=True),
        item=pl.col("store").hash(1) ^ pl.col("item_id").hash(2),
        time=pl.col("start").dt.epoch("us"),
        kind=kind.cast(pl.UInt8),
        dwell=((pl.col("end") - pl.col("start")).dt.total_milliseconds().fill_null(0) / 1000)
        .clip(0, evidence.MAX_DWELL_SECONDS)
        .cast(pl.Float32),
        label=pl.col("label_id")
        .cast(pl.Enum(sorted(codes, key=codes.__getitem__)), strict=False)
        .to_physical()
        .cast(pl.UInt32),
    ).drop_nulls(["kind", "label"])


def facts_of(rows: pl.DataFrame, days: Column) -> tuple[Column, Facts]:
    """The facts of these days in key order, and the sorted digests that their members count through."""
    digests, member = distinct(packed(rows["digest"]))
    item, time, kind, dwell, label = (rows[name].to_numpy() for name in ("item", "time", "kind", "dwell", "label"))
    order = _by_subscriber_and_item(member, item, time, kind, dwell)
    member, item, time, kind, dwell, label = (column[order] for column in (member, item, time, kind, dwell, label))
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
