"""Figures about everyone: each category's subscribers over time, and the totals."""

import hashlib
from datetime import UTC, datetime
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.parallel import side_by_side
from aislemap.ports.profile import MIN_SHOWN, TREND_SCHEMA, Overview, age_in_days, in_tens
from aislemap.storage.events import Area
from profile_svc import crowds
from profile_svc.cohort import Cohort
from profile_svc.crowd_cache import CrowdCache
from profile_svc.facts import MICROSECONDS_A_DAY, Column, day_number, day_of
from profile_svc.population import Moment, Population
from profile_svc.whole_days import WholeDays

MAX_TREND_DAYS = 3660
MAX_TREND_PERIODS = 120
_KEPT_FIGURES = 16
_HOURS = 24


class Trends:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._cache = CrowdCache(_KEPT_FIGURES)
        self._stored: tuple[object, list[int]] = (None, [])

    def by_period(self, days: int, periods: int) -> pl.DataFrame:
        if not (0 < days <= MAX_TREND_DAYS and 0 < periods <= MAX_TREND_PERIODS):
            raise BadInputError(f"trends cover 1 to {MAX_TREND_PERIODS} periods, each of 1 to {MAX_TREND_DAYS} days")
        question = days, periods, _today()
        return self._population.read(
            lambda moment: self._cache.get(moment, question, partial(self._counted, moment, days, periods))
        )

    def overview(self) -> Overview:
        def population(moment: Moment) -> int | None:
            return crowds.estimated_population(self._population.everyone(moment), self._population.pseudonyms)

        def read(moment: Moment) -> Overview:
            events, waiting = self._stored_rows(moment)
            return Overview(
                population=self._cache.get(moment, "population", partial(population, moment)),
                events=events,
                waiting=waiting,
                as_of=day_of(moment.as_of),
                age_days=age_in_days(day_of(moment.as_of)),
                trends_end=day_of(self._whole_days(moment).last(moment.as_of)),
                history=hashlib.sha256(repr((moment.history, self._stored[0])).encode()).hexdigest()[:16],
            )

        return self._population.read(read)

    def _counted(self, moment: Moment, days: int, periods: int) -> pl.DataFrame:
        whole_days, cohorts, tree = self._whole_days(moment), self._population.everyone(moment), moment.tree
        end, before = whole_days.last(moment.as_of), np.zeros(tree.size, np.int64)
        frames = [TREND_SCHEMA.to_frame()]
        # One more period than is given, so that the first has its change too.
        for last in range(end - days * periods, end + 1, days):
            first = last - days + 1
            is_whole, is_given = whole_days.cover(first, last), last > end - days * periods and first >= 0
            reach = np.zeros(tree.size, np.int64)
            if is_whole or is_given:
                reach += np.sum(side_by_side(partial(Cohort.reach, first_day=first, last_day=last), cohorts), axis=0)
            if is_given:
                change = np.divide(reach, before, np.full(tree.size, np.nan), where=is_whole & (before >= MIN_SHOWN))
                columns = [tree.ids, tree.names, [day_of(first)] * tree.size, in_tens(reach)]
                columns += [np.full(tree.size, is_whole), (change - 1).round(2)]
                frames.append(pl.DataFrame(columns, TREND_SCHEMA, orient="col", nan_to_null=True))
            before = reach * is_whole
        return pl.concat(frames).filter(pl.col("subscribers") > 0).sort("first_day", "label_id")

    def _whole_days(self, moment: Moment) -> WholeDays:
        def make() -> WholeDays:
            activity = np.sum(side_by_side(Cohort.activity, self._population.everyone(moment)), axis=0)
            return WholeDays(activity, _today(), partial(self._by_hour, moment))

        return self._cache.get(moment, ("whole days", _today()), make)

    def _by_hour(self, moment: Moment, day: int) -> Column:
        logged = self._population.log.scan(days=[str(day_of(day))])
        live = self._population.notes.evidence(moment.counters).lazy().filter(day=day)
        times = pl.concat([logged.select(time=pl.col("start").dt.epoch("us")), live.select("time")])
        hour = pl.col("time") % MICROSECONDS_A_DAY * _HOURS // MICROSECONDS_A_DAY
        counts = times.group_by(hour).len().collect(engine="streaming")
        return np.bincount(counts["time"], counts["len"], _HOURS)

    def _stored_rows(self, moment: Moment) -> list[int]:
        """Events, and waiting records."""
        log = self._population.log
        stored, version = self._stored, (log.revision(), moment.consents)
        if stored[0] != version:
            scans = (log.scan(area).select(pl.len()) for area in get_args(Area))
            stored = self._stored = version, [scan.collect(engine="streaming").item() for scan in scans]
        return stored[1]


def _today() -> int:
    return day_number(datetime.now(UTC).date())
