"""Who meets an audience's rule."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.ports.profile import MIN_SHOWN, Rule
from profile_svc.cohort import Cohort, side_by_side
from profile_svc.facts import DAYS, Column, Mask

MAX_DEPTH = 32
MAX_TERMS = 1000
LOOK_ALIKE_SMOOTHING = 5.0
"""Views of no particular interest that everyone is given, so that one lucky view does not make a look-alike."""

Members = list[Mask]
"""For each cohort, by member number."""


class Term(NamedTuple):
    """A checked rule, with its categories looked up and the audiences that it names written out."""

    kind: str
    parts: tuple["Term", ...] = ()
    label: int = 0
    min_weight: float = 0.0
    within_days: int = 0
    min_views: int = 0
    size: int = 0
    members: str = ""  # the name of a fixed set's file

    @property
    def ranks(self) -> bool:
        """Whether one subscriber's membership depends on the others."""
        return self.kind == "look_alike" or any(part.ranks for part in self.parts)


class Resolver:
    def __init__(self, code_of: Callable[[str], int], saved: Callable[[str], Rule | str]) -> None:
        """`saved` gives a saved audience's rule, or the name of its file of members."""
        self._code_of = code_of
        self._saved = saved
        self._terms = 0

    def resolve(self, rule: Rule, within: tuple[str, ...] = (), depth: int = 0) -> Term:
        self._terms += 1
        if depth > MAX_DEPTH or self._terms > MAX_TERMS:
            raise LimitError(f"a rule has at most {MAX_TERMS:,} terms and {MAX_DEPTH} levels, with the audiences in it")
        kind = _kind(rule)
        if kind == "category":
            return Term(kind, (), self._code_of(rule.category), rule.min_weight, rule.within_days, rule.min_views)
        if name := (rule.audience or rule.look_alike).strip():
            if name in within:
                raise BadInputError(f"the audience {name!r} is defined in terms of itself")
            saved = self._saved(name)
            named = (
                Term("members", members=saved)
                if isinstance(saved, str)
                else self.resolve(saved, (*within, name), depth + 1)
            )
            return Term(kind, (named,), size=rule.size) if rule.look_alike else named
        return Term(kind, tuple(self.resolve(part, within, depth + 1) for part in _parts(rule)))


def named_audiences(rule: Rule) -> Iterator[str]:
    if name := (rule.audience or rule.look_alike).strip():
        yield name
    for part in _parts(rule):
        yield from named_audiences(part)


def _parts(rule: Rule) -> tuple[Rule, ...]:
    return (rule.not_,) if rule.not_ else rule.all or rule.any


def _kind(rule: Rule) -> str:
    given = {"category": rule.category.strip(), "all": rule.all, "any": rule.any, "not": rule.not_}
    given |= {"audience": rule.audience.strip(), "look_alike": rule.look_alike.strip()}
    kinds = [kind for kind, value in given.items() if value]
    if len(kinds) != 1:
        raise BadInputError(f"a rule has exactly one of {', '.join(given)}; this has {' and '.join(kinds) or 'none'}")
    if not rule.category and (rule.min_weight or rule.within_days or rule.min_views):
        raise BadInputError(f"min_weight, within_days and min_views go with a category, not with {kinds[0]}")
    if not (0 <= rule.min_weight <= 1 and 0 <= rule.within_days < DAYS and rule.min_views >= 0):
        raise BadInputError(f"min_weight is from 0 to 1, within_days from 0 to {DAYS - 1:,}, and min_views 0 or more")
    if rule.size < 0 or bool(rule.size) != bool(rule.look_alike):
        raise BadInputError("look_alike needs a size of 1 or more, and no other rule takes one")
    return kinds[0]


class Evaluator:
    def __init__(self, cohorts: list[Cohort], as_of: int, fading: Column, listed: Callable[[str], pl.Series]) -> None:
        self._cohorts = cohorts
        self._as_of = as_of
        self._fading = fading
        self._listed = listed

    def members(self, term: Term) -> Members:
        if term.kind == "category":
            first_day = max(self._as_of - term.within_days + 1, 1) if term.within_days else 0
            wanted = (term.label, self._fading, term.min_weight, first_day, term.min_views)
            return side_by_side(lambda cohort: cohort.interested(*wanted), self._cohorts)
        if term.kind == "members":
            listed = self._listed(term.members).implode()
            return [one.present & one.subscribers.is_in(listed).fill_null(False).to_numpy() for one in self._cohorts]
        if term.kind == "look_alike":
            return self._look_alikes(self.members(term.parts[0]), term.size)
        if term.kind == "not":
            return [one.present & ~mask for one, mask in zip(self._cohorts, self.members(term.parts[0]), strict=True)]
        combine = np.logical_and if term.kind == "all" else np.logical_or
        return reduce(lambda left, right: list(map(combine, left, right)), map(self.members, term.parts))

    def _look_alikes(self, seed: Members, size: int) -> Members:
        """Ranks the others by how much likelier the seed is than everyone to show the interests that they show."""
        if sum(map(np.count_nonzero, seed)) < MIN_SHOWN:
            return [np.zeros_like(mask) for mask in seed]
        lift = self._log_lift(seed)
        scores = []
        for cohort, in_seed in zip(self._cohorts, seed, strict=True):
            total, shown = np.zeros(cohort.size), np.zeros(cohort.size)
            for block in cohort.facts():
                strength = np.maximum(block.score, 0) * self._fading.take(block.day)
                total += np.bincount(block.member, strength * lift.take(block.label), cohort.size)
                shown += np.bincount(block.member, strength, cohort.size)
            score = (total / (shown + LOOK_ALIKE_SMOOTHING)).round(9)
            scores.append(np.where(cohort.present & ~in_seed & (shown > 0), score, -np.inf))
        ranked = np.concatenate(scores)
        hashes = np.concatenate([cohort.hashes for cohort in self._cohorts])
        size = min(size, int(np.isfinite(ranked).sum()))
        least = np.partition(ranked, -size)[-size] if size else np.inf
        chosen = ranked > least
        tied = np.flatnonzero(ranked == least)
        chosen[tied[np.argsort(hashes[tied])[: size - chosen.sum()]]] = True
        return np.split(chosen, np.cumsum([cohort.size for cohort in self._cohorts])[:-1])

    def _log_lift(self, seed: Members) -> Column:
        """By label, averaged with its ancestors', so that a rare category borrows from its neighbours."""
        tree = self._cohorts[0].tree
        rows, nodes = tree.upward(np.arange(tree.size))
        of_seed, of_all = (
            np.bincount(nodes, totals[rows], tree.size) / (totals.sum() or 1)
            for totals in (self._evidence(seed), self._evidence([cohort.present for cohort in self._cohorts]))
        )
        # Mixing in a little of everyone keeps a category that the seed never saw from ruling a subscriber out.
        lift = np.log(0.9 * np.divide(of_seed, of_all, out=np.ones(tree.size), where=of_all > 0) + 0.1)
        mean: Column = np.bincount(rows, lift[nodes], tree.size) / np.maximum(np.bincount(rows, None, tree.size), 1)
        return mean

    def _evidence(self, members: Members) -> Column:
        pairs = zip(self._cohorts, members, strict=True)
        return np.asarray(np.sum([cohort.evidence_by_label(self._fading, mask) for cohort, mask in pairs], axis=0))
