"""The category tree with each label's subscribers over time."""

import math
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from aislemap.formats.categories import ID_DIGITS, split_path

PERIODS = 6


class Trend(NamedTuple):
    label_id: str
    label: str
    subscribers: int  # in the last period
    change: float | None
    history: list[int]  # the unbroken run of whole periods that ends with the last

    @property
    def surprise(self) -> float:
        """The change in standard deviations, so that a small category's noise does not outrank a real move."""
        before = self.subscribers / max(1 + (self.change or 0), 0.01)
        return abs(self.subscribers - before) / math.sqrt(self.subscribers + before)


class Trends:
    def __init__(self, rows: pl.DataFrame, days: int, end: date) -> None:
        """`rows` are of TREND_SCHEMA, and `end` is the last day of the last period."""
        self.span = end - timedelta(days - 1), end
        whole = {
            (label_id, first): count
            for label_id, first, count in rows.filter("whole")
            .select("label_id", "first_day", "subscribers")
            .iter_rows()
        }
        latest = rows.filter(first_day=self.span[0]).sort("label_id")
        self.is_whole = bool(latest["whole"].all())
        self.labels = []
        for label_id, label, count, change in latest.select("label_id", "label", "subscribers", "change").iter_rows():
            history: list[int] = []
            while earlier := whole.get((label_id, self.span[0] - timedelta(days * len(history)))):
                history.insert(0, earlier)
            self.labels.append(Trend(label_id, label, count, change, history))
        self.has_changes = any(each.change is not None for each in self.labels)

    def tiles(self) -> list[tuple[str, str, str, int, float | None]]:
        """For the treemap: ID, parent's ID, name, subscribers and change."""
        return [
            (each.label_id, each.label_id[:-ID_DIGITS], split_path(each.label)[-1], each.subscribers, each.change)
            for each in self.labels
        ]

    def movers(self, top: int) -> list[Trend]:
        """The deepest labels that moved most, from the largest rise to the largest fall; with no changes, by size."""
        parents = {each.label_id[:-ID_DIGITS] for each in self.labels}
        leaves = [each for each in self.labels if each.label_id not in parents]
        if not self.has_changes:
            return sorted(leaves, key=lambda each: -each.subscribers)[:top]
        moved = sorted((each for each in leaves if each.change), key=lambda each: -each.surprise)[:top]
        return sorted(moved, key=lambda each: -(each.change or 0))
