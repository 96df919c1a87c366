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
    counts: list[int]  # subscribers in each period, oldest first; 0 where there were too few to show

    @property
    def change(self) -> float | None:
        """From the period before the last, if both have a count."""
        return self.counts[-1] / self.counts[-2] - 1 if len(self.counts) > 1 and all(self.counts[-2:]) else None

    @property
    def surprise(self) -> float:
        """The change in standard deviations, so that a small category's noise does not outrank a real move."""
        before, now = [0, *self.counts][-2:]
        return (now - before) / math.sqrt(now + before or 1)


class Trends:
    def __init__(self, rows: pl.DataFrame, days: int) -> None:
        """`rows` are of TREND_SCHEMA."""
        firsts: list[date] = rows["first_day"].unique().sort().to_list()
        periods = (firsts[-1] - firsts[0]).days // days + 1 if firsts else 0
        self.span = (firsts[-1], firsts[-1] + timedelta(days - 1)) if firsts else None
        self.has_past = periods > 1
        found: dict[str, Trend] = {}
        for label_id, label, first, count in rows.select("label_id", "label", "first_day", "subscribers").iter_rows():
            trend = found.setdefault(label_id, Trend(label_id, label, [0] * periods))
            trend.counts[(first - firsts[0]).days // days] = count
        self.labels = [found[label_id] for label_id in sorted(found)]

    def tiles(self) -> list[tuple[str, str, str, int, float | None]]:
        """For the treemap: ID, parent's ID, name, subscribers and change."""
        return [
            (each.label_id, each.label_id[:-ID_DIGITS], split_path(each.label)[-1], each.counts[-1], each.change)
            for each in self.labels
            if each.counts[-1]
        ]

    def movers(self, top: int) -> list[Trend]:
        """The deepest labels that rose most, then those that fell most; with one period, the largest."""
        parents = {each.label_id[:-ID_DIGITS] for each in self.labels}
        leaves = sorted((each for each in self.labels if each.label_id not in parents), key=lambda each: -each.surprise)
        falling = [each for each in leaves if each.surprise < 0][-(top // 2) :]
        return [each for each in leaves if each.surprise > 0][: top - len(falling)] + falling
