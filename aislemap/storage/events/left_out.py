"""How many records each run left out at each instant. By that, and nothing else, they are known in another file."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aislemap.storage.events.edit import Edit
from aislemap.storage.events.part_list import PartList
from aislemap.storage.events.rows import Period
from aislemap.storage.events.spans import Limit, Span, Spans

Excludes = Callable[[tuple[Limit, ...], pl.DataFrame], NDArray[Any]]
"""Which of the records these limits keep out."""


class Coincidence(NamedTuple):
    """Of a new span's records in an earlier one's hours, those that its consent would have left out."""

    span: int
    earlier: int
    newcomers: int  # admitted now, at an instant when some were left out
    strays: int  # admitted or not, beyond the count of their instant: these cannot be repeats


class Unconsented(NamedTuple):
    """What a batch's consent stage found. Records and coincidences are by `piece`, in place of their span."""

    records: pl.DataFrame  # `start` and `piece`, of those that are to be counted
    coincidences: list[Coincidence]


class LeftOut:
    def __init__(self, listed: PartList, spans: Spans) -> None:
        self._listed, self._spans = listed, spans

    def coincidences(self, records: pl.DataFrame, own: Collection[Limit], excludes: Excludes) -> Iterator[Coincidence]:
        """For rows with `start`, `piece` and `admitted`, and the runs that had other limits than `own`."""
        times = _times(records)
        period = Period(int(times.min()), int(times.max()))
        parts, by_limits = self._listed.of(["left_out"], period), defaultdict[tuple[Limit, ...], list[Span]](list)
        for span in self._spans.meeting(period) if parts else ():
            if span.run and not set(span.limits).issubset(own):
                by_limits[span.limits].append(span)
        for limits, spans in by_limits.items():
            periods = {span.id: span.period for span in spans if span.period}
            first, last = min(periods.values()).earliest, max(latest for _, latest in periods.values())
            near = records.filter((times >= first) & (times <= last))
            if near.is_empty() or (refused := near.filter(excludes(limits, near))).is_empty():
                continue
            wanted = pl.col("start").is_in(refused["start"].implode())
            counts = [scan.filter(wanted).select("start", "records").collect() for _, scan in self._listed.read(parts)]
            if counts:
                yield from _compared(refused, pl.concat(counts).group_by("start").sum(), periods)


def _compared(refused: pl.DataFrame, counts: pl.DataFrame, periods: dict[int, Period]) -> Iterator[Coincidence]:
    instants = refused.group_by("piece", "start").agg(pl.len(), pl.col("admitted").sum()).join(counts, "start", "left")
    instants = instants.sort("start").with_columns(pl.col("records").fill_null(0).cast(pl.Int64))
    newcomers, strays = pl.col("admitted") * (pl.col("records") > 0), (pl.col("len") - pl.col("records")).clip(0)
    bounds = np.array([(earliest, latest + 1) for earliest, latest in periods.values()])
    for (piece,), own in instants.group_by("piece"):
        totals = np.vstack([(0, 0), own.select(newcomers, strays).to_numpy().cumsum(axis=0)]).astype(np.int64)
        first, end = _times(own).searchsorted(bounds).T
        for earlier, found in zip(periods, (totals[end] - totals[first]).tolist(), strict=True):
            if any(found):
                yield Coincidence(piece, earlier, *found)


def _times(rows: pl.DataFrame) -> NDArray[Any]:
    return rows["start"].dt.epoch("us").to_numpy()


def forget_left_out(edit: Edit, listed: PartList, doomed: pl.Expr, period: Period) -> None:
    for parts, scan in listed.read(listed.of(["left_out"], period)):
        if scan.select(doomed.any()).collect().item():
            edit.drop(parts)
            edit.add_rows("left_out", scan.remove(doomed).collect())
