"""Evaluates rules on the population as it is now: who meets one, and about how many do."""

from collections.abc import Sequence
from datetime import date
from functools import partial

import polars as pl

from aislemap.ports.profile import Rule, Size, age_in_days
from profile_svc import crowds
from profile_svc.action_counts import ActionCounts
from profile_svc.cohort import Cohort
from profile_svc.crowd_cache import CrowdCache
from profile_svc.facts import day_of
from profile_svc.population import Moment, Population
from profile_svc.rules import Evaluator, Members, Resolver, Term
from profile_svc.saved_audiences import SavedAudiences

_KEPT_SIZES, _KEPT_RANKINGS = 2000, 8


class Memberships:
    def __init__(self, population: Population, saved: SavedAudiences) -> None:
        self._population = population
        self._saved = saved
        self._actions = ActionCounts(population)
        self._sizes, self._rankings = CrowdCache(_KEPT_SIZES), CrowdCache(_KEPT_RANKINGS)

    def term(self, rule: Rule, *saved_as: str) -> Term:
        return Resolver(self._population.labels.code, self._saved.get).resolve(rule, saved_as)

    def as_of(self) -> date:
        return day_of(self._population.read(lambda moment: moment.as_of))

    def size(self, term: Term) -> Size:
        def estimate(moment: Moment) -> tuple[int | None, int | None]:
            cohorts, key = self._population.everyone(moment), self._population.pseudonyms
            members = crowds.estimated(cohorts, self._members(moment, cohorts, term), key, term)
            everyone = crowds.estimated_population(cohorts, key)
            return members and min(members, everyone or members), everyone

        def read(moment: Moment) -> Size:
            as_of = day_of(moment.as_of)
            return Size(*self._sizes.get(moment, term, partial(estimate, moment)), as_of, age_in_days(as_of))

        return self._population.read(read)

    def pseudonyms(self, term: Term) -> pl.Series:
        return self._population.read(lambda moment: self._pseudonyms(moment, term))

    def includes(self, terms: Sequence[Term], subscriber: str) -> list[bool]:
        pseudonym = self._population.pseudonym(subscriber)

        def meets(moment: Moment, own: Cohort, term: Term) -> bool:
            # Look-alikes are a ranking of everyone; any other rule needs only this subscriber.
            if term.ranks:
                return pseudonym in self._rankings.get(moment, term, partial(self._pseudonyms, moment, term))
            return bool(self._members(moment, [own], term)[0][0])

        def read(moment: Moment) -> list[bool]:
            own = self._population.one(moment, pseudonym, self._population.earlier(subscriber))
            return [own is not None and meets(moment, own, term) for term in terms]

        return self._population.read(read)

    def _pseudonyms(self, moment: Moment, term: Term) -> pl.Series:
        cohorts = self._population.everyone(moment)
        return pl.concat(map(Cohort.pseudonyms, cohorts, self._members(moment, cohorts, term))).alias("subscriber")

    def _members(self, moment: Moment, cohorts: list[Cohort], term: Term) -> Members:
        return Evaluator(cohorts, moment, self._saved.members, partial(self._actions.of, moment)).members(term)
