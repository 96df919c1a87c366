"""What a subscriber turns to next: their own habits, tilted toward what everyone has wanted lately."""

from typing import NamedTuple

import numpy as np

from aislemap.parallel import side_by_side
from aislemap.ports.profile import MIN_SHOWN, Prediction
from profile_svc import evidence
from profile_svc.cohort import Cohort
from profile_svc.facts import DAYS, Column
from profile_svc.population import Moment, Population

HABIT_LASTS = 4
"""Habits fade this many times more slowly than interests."""
SEASON_HALF_LIFE_DAYS = 7
POPULAR_EVIDENCE = 0.15
"""What the most popular category counts for, in views, with a subscriber who never looked at it."""
_LEAST_SHARE = 1e-5


class _Demand(NamedTuple):
    usual: Column  # by label, relative to the most popular
    lately: Column  # by label, as a share of all


def predict(population: Population, moment: Moment, own: Cohort, top: int) -> list[Prediction]:
    habit = population.fading(moment.as_of, HABIT_LASTS)
    demand = population.kept("demand", moment.history, lambda: _demand(population.everyone(moment), moment, habit))
    habits = np.zeros(moment.tree.size)
    for block in own.facts():
        habits += np.bincount(block.label, block.score * habit[block.day], moment.tree.size)
    habits[own.declared.label] = evidence.evidence_of(own.declared.weight)
    scores = (habits + POPULAR_EVIDENCE * demand.usual) * np.sqrt(demand.lately + _LEAST_SHARE) * ~own.hides(0)
    best = np.lexsort((moment.tree.rank, -scores))[:top].tolist()
    tree = moment.tree
    return [
        Prediction(tree.ids[code], tree.names[code], round(float(scores[code]), 6)) for code in best if scores[code] > 0
    ]


def _demand(cohorts: list[Cohort], moment: Moment, habit: Column) -> _Demand:
    season = 0.5 ** (np.maximum(moment.as_of - np.arange(DAYS), 0) / SEASON_HALF_LIFE_DAYS)
    # What a few subscribers want must not show in anyone else's predictions.
    crowded = np.sum(side_by_side(Cohort.reach, cohorts), axis=0) >= MIN_SHOWN
    usual, lately = (
        crowded * np.sum([cohort.evidence_by_label(fading, cohort.present) for cohort in cohorts], axis=0)
        for fading in (habit, season)
    )
    return _Demand(usual / (usual.max(initial=0) or 1), lately / (lately.sum() or 1))
