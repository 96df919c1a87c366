"""Who meets an audience's rule."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from aislemap.errors import BadInputError, LimitError
from aislemap.parallel import side_by_side
from aislemap.ports.profile import MAX_RULE_DAYS, MIN_SHOWN, RULE_KINDS, Audience, Rule
from profile_svc.actions import Actions
from profile_svc.cohort import Cohort
from profile_svc.facts import Column, Mask
from profile_svc.population import Moment
from profile_svc.roster import digests_of, prefixes

MAX_DEPTH = 32
MAX_TERMS = 1000
LOOK_ALIKE_SMOOTHING = 5.0
"""Views of no particular interest that everyone is given, so that one lucky view does not make a look-alike."""

_BEHAVIOUR = "category/kind/store"

Members = list[Mask]
"""For each cohort, by member number."""


class Term(NamedTuple):
    """A checked rule, with its categories looked up and the audiences that it names written out."""

    form: str
    parts: tuple["Term", ...] = ()
    label: int | None = None
    kind: str = ""
    store: str = ""
    min_weight: float = 0.0
    within_days: int = 0
    min_views: int = 0
    size: int = 0
    fixed: Audience | None = None

    @property
    def ranks(self) -> bool:
        """Whether one subscriber's membership depends on the others."""
        return self.form == "look_alike" or any(part.ranks for part in self.parts)

    def first_day(self, as_of: int) -> int:
        return max(as_of - self.within_days + 1, 1) if self.within_days else 0


class Resolver:
    def __init__(self, code_of: Callable[[str], int], saved: Callable[[str], Audience]) -> None:
        self._code_of = code_of
        self._saved = saved
        self._terms = 0

    def resolve(self, rule: Rule, within: tuple[str, ...] = (), depth: int = 0) -> Term:
        self._terms += 1
        if depth > MAX_DEPTH or self._terms > MAX_TERMS:
            raise LimitError(f"a rule has at most {MAX_TERMS:,} terms and {MAX_DEPTH} levels, with the audiences in it")
        form = _form(rule)
        if form == _BEHAVIOUR:
            label = self._code_of(rule.category) if rule.category.strip() else None
            store = rule.store.strip().lower()
            return Term(form, (), label, rule.kind, store, rule.min_weight, rule.within_days, rule.min_views)
        if name := _named(rule):
            if name in within:
                raise BadInputError(f"the audience {name!r} is defined in terms of itself")
            saved = self._saved(name)
            named = self.resolve(saved.rule, (*within, name), depth + 1) if saved.rule else Term("fixed", fixed=saved)
            return Term(form, (named,), size=rule.size) if rule.look_alike else named
        return Term(form, tuple(self.resolve(part, within, depth + 1) for part in _parts(rule)))


def fingerprint(audience: Audience, saved: Callable[[str], Audience]) -> str:
    """Tells whether two audiences have the same definition, whatever they and the audiences in them are called."""

    def written_out(rule: Rule) -> object:
        if name := _named(rule):
            return [fingerprint(saved(name), saved), rule.size]
        return [bool(rule.all), bool(rule.any), list(map(written_out, _parts(rule)))] if _parts(rule) else rule

    definition = written_out(audience.rule) if audience.rule else audience.saved
    return hashlib.sha256(msgspec.json.encode(definition)).hexdigest()[:16]


def named_audiences(rule: Rule) -> Iterator[str]:
    if name := _named(rule):
        yield name
    for part in _parts(rule):
        yield from named_audiences(part)


def renamed(rule: Rule, name: str, new_name: str) -> Rule:
    if _named(rule) == name:
        return replace(rule, **{"look_alike" if rule.look_alike else "audience": new_name})
    every, some = (tuple(renamed(part, name, new_name) for part in parts) for parts in (rule.all, rule.any))
    return replace(rule, all=every, any=some, not_=rule.not_ and renamed(rule.not_, name, new_name))


def _named(rule: Rule) -> str:
    return (rule.audience or rule.look_alike).strip()


def _parts(rule: Rule) -> tuple[Rule, ...]:
    return (rule.not_,) if rule.not_ else rule.all or rule.any


def _form(rule: Rule) -> str:
    given = {
        _BEHAVIOUR: rule.category.strip() or rule.kind or rule.store.strip(),
        "all": rule.all,
        "any": rule.any,
        "not": rule.not_,
        "audience": rule.audience.strip(),
        "look_alike": rule.look_alike.strip(),
    }
    forms = [form for form, value in given.items() if value]
    if len(forms) != 1:
        raise BadInputError(f"a rule has exactly one of {', '.join(given)}; this has {' and '.join(forms) or 'none'}")
    if forms != [_BEHAVIOUR] and (rule.within_days or rule.min_views):
        raise BadInputError(f"within_days and min_views go with {_BEHAVIOUR}, not with {forms[0]}")
    if rule.min_weight and not rule.category.strip():
        raise BadInputError("min_weight goes with a category")
    if rule.kind and rule.kind not in RULE_KINDS:
        raise BadInputError(f"kind is one of {', '.join(RULE_KINDS)}")
    if not (0 <= rule.min_weight <= 1 and 0 <= rule.within_days <= MAX_RULE_DAYS and rule.min_views >= 0):
        raise BadInputError(f"min_weight is from 0 to 1, within_days from 0 to {MAX_RULE_DAYS:,}, min_views 0 or more")
    if rule.size < 0 or bool(rule.size) != bool(rule.look_alike):
        raise BadInputError("look_alike needs a size of 1 or more, and no other rule takes one")
    return forms[0]


class Evaluator:
    def __init__(
        self,
        cohorts: list[Cohort],
        moment: Moment,
        listed: Callable[[Audience], pl.Series],
        counted: Callable[[Term], tuple[Iterable[Actions], Actions]],
    ) -> None:
        """`listed` gives a fixed set's members; `counted`, the logged and live actions of a kind or in a store."""
        self._cohorts = cohorts
        self._as_of = moment.as_of
        self._fading = moment.fading
        self._listed = listed
        self._counted = counted

    def members(self, term: Term) -> Members:
        if term.form == _BEHAVIOUR:
            return self._by_behaviour(term)
        if term.fixed:
            listed = np.sort(prefixes(digests_of(self._listed(term.fixed))))
            return side_by_side(lambda cohort: cohort.among(listed), self._cohorts)
        if term.form == "look_alike":
            return self._look_alikes(self.members(term.parts[0]), term.size)
        if term.form == "not":
            return [one.present & ~mask for one, mask in zip(self._cohorts, self.members(term.parts[0]), strict=True)]
        combine = np.logical_and if term.form == "all" else np.logical_or
        return reduce(lambda left, right: list(map(combine, left, right)), map(self.members, term.parts))

    def _by_behaviour(self, term: Term) -> Members:
        label, actions = term.label or 0, self._counted(term) if term.kind or term.store else None

        def of(cohort: Cohort) -> Mask:
            if actions is None:
                first_day = term.first_day(self._as_of)
                return cohort.interested(label, self._fading, term.min_weight, first_day, term.min_views)
            acted = cohort.acted(*actions, max(term.min_views, 1))
            return acted & cohort.interested(label, self._fading, term.min_weight, 0, 0) if term.min_weight else acted

        return side_by_side(of, self._cohorts)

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
