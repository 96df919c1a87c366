"""Leases as spans of time, and how overlapping ones are settled."""

import numpy as np
import polars as pl

from aislemap.ordering import order_by

NEVER = np.iinfo(np.int64).max
SECOND = 1_000_000

LEASE_SCHEMA = pl.Schema(
    {"address": pl.String(), "start": pl.Int64(), "end": pl.Int64(), "subscriber": pl.String(), "lapses": pl.Boolean()}
)
"""Times are microseconds, and a lease covers its start but not its end. The address may be a prefix such as
2001:db8::/56. `lapses` says that nobody saw it end: `end` is an expiry or NEVER, and the next lease cuts it short."""

_START, _END, _KEY = pl.col("start"), pl.col("end"), pl.col("key")


def undisputed(leases: pl.DataFrame) -> pl.DataFrame:
    """The times when exactly one subscriber held the address with each `key`, as sorted spans that do not overlap."""
    spans = _in_order(leases.select("key", "start", "subscriber", "end", "lapses"))
    if spans["lapses"].any():
        following = _START.shift(-1)
        next_start = pl.when(_KEY.ne_missing(_KEY.shift(-1))).then(NEVER).when(following > _START).then(following)
        cut_short = pl.min_horizontal(_END, next_start.backward_fill())
        spans = spans.with_columns(end=pl.when("lapses").then(cut_short).otherwise(_END))
    spans = spans.drop("lapses").filter(spans["start"] < spans["end"])
    keys = spans["key"]
    overlapping = keys[1:].filter((keys[1:] == keys[:-1]) & (spans["start"][1:] < spans["end"][:-1]))
    if overlapping.is_empty():
        return spans
    is_disputed = _KEY.is_in(overlapping.implode())
    return _in_order(pl.concat([spans.filter(~is_disputed), _held_alone(spans.filter(is_disputed))]))


def _in_order(spans: pl.DataFrame) -> pl.DataFrame:
    return spans[order_by(spans["key"].to_numpy(), spans["start"].to_numpy())]


def _held_alone(spans: pl.DataFrame) -> pl.DataFrame:
    holder = ["key", "subscriber"]
    after_gap = (_END.cum_max().shift() < _START).fill_null(True)
    joined = spans.group_by(*holder, after_gap.cum_sum().over(holder).alias("stretch")).agg(_START.min(), _END.max())
    # Where one span alone is open, the sum of the open spans' numbers is its number.
    number = pl.int_range(pl.len())
    edges = pl.concat(
        joined.select("key", start=time, opened=pl.lit(sign, pl.Int64), number=number * sign)
        for time, sign in ((_START, 1), (_END, -1))
    )
    pieces = (
        _in_order(edges)
        .with_columns(pl.col("opened", "number").cum_sum(), end=_START.shift(-1))
        .filter(pl.col("opened") == 1, _START < _END)
    )
    return pieces.select("key", "start", subscriber=joined["subscriber"].gather(pieces["number"]), end=_END)
