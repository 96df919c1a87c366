"""Counts actions of one kind or in one store. Facts keep neither, so these come from the events and live actions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter

import numpy as np
import polars as pl

from aislemap.batching import grouped
from aislemap.ordering import stable_order
from aislemap.parallel import side_by_side
from aislemap.storage.events import Area, Part
from profile_svc.actions import Actions
from profile_svc.blocks import Overflow
from profile_svc.buckets import CHUNK_EVENTS, HELD_EVENTS, Buckets
from profile_svc.crowd_cache import CrowdCache
from profile_svc.facts import DAYS, day_of, taken
from profile_svc.notes import FEEDBACK
from profile_svc.population import Moment, Population
from profile_svc.roster import digests_of, prefixes
from profile_svc.rules import Term
from profile_svc.tree import Tree
from profile_svc.visits import Numbers, as_numbers, facts_of, label_code

_KEPT_TERMS = 16


class ActionCounts:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._cache = CrowdCache(_KEPT_TERMS)

    def of(self, moment: Moment, term: Term) -> tuple[Iterable[Actions], Actions]:
        """The logged and the live ones. With no category, actions on items that have no label count too."""
        term = term._replace(min_views=min(term.min_views, 1), min_weight=0)
        return self._cache.get(moment, term, lambda: self._logged(moment, term)), self._live(moment, term)

    def _logged(self, moment: Moment, term: Term) -> Iterable[Actions]:
        log, scratch = self._population.log, self._population.settings.folder("scratch")

        def add(buckets: Buckets, parts: list[Part]) -> None:
            for _, events in log.listed.read(parts):
                buckets.add(_wanted(events, moment.tree, term))

        found, since = Overflow[Actions](scratch, HELD_EVENTS), str(day_of(term.first_day(moment.as_of)))
        areas: list[Area] = ["events", "waiting"] if term.label is None else ["events"]
        for area in areas:
            for parts in _by_days([part for part in log.parts(area) if part.day >= since]):
                buckets = Buckets(scratch)
                side_by_side(partial(add, buckets), grouped(parts, attrgetter("rows"), CHUNK_EVENTS))
                counted = [_counted(chunk, term) for chunk in buckets.chunks()]
                found.append(Actions(*map(np.concatenate, zip(*counted, strict=True))))
        return found

    def _live(self, moment: Moment, term: Term) -> Actions:
        kind = term.kind or ("view" if term.min_views else "")
        wanted = _in_store(term) & (pl.col("day") >= term.first_day(moment.as_of))
        wanted &= pl.col("action") == kind if kind else pl.col("action") != FEEDBACK
        if term.label is not None:
            wanted &= pl.col("label").is_in(np.flatnonzero(moment.tree.under(term.label)).tolist())
        actions = self._population.notes.evidence(moment.counters).filter(wanted)
        prefix, label = prefixes(digests_of(actions["subscriber"])), actions["label"].clip(0, moment.tree.size)
        columns = prefix, label.to_numpy(), actions["day"].to_numpy(), np.ones(len(prefix), np.uint32)
        return Actions(*taken(columns, stable_order(prefix)))


def _by_days(parts: list[Part]) -> Iterator[list[Part]]:
    """A day is never split."""
    sizes = Counter[str]()
    for part in parts:
        sizes[part.day] += part.rows
    for days in map(set, grouped(sorted(sizes), sizes.__getitem__, HELD_EVENTS)):
        yield [part for part in parts if part.day in days]


def _in_store(term: Term) -> pl.Expr:
    return pl.col("store").str.strip_prefix("www.") == term.store.removeprefix("www.") if term.store else pl.lit(True)


def _wanted(events: pl.LazyFrame, tree: Tree, term: Term) -> Numbers:
    events = events.filter(_in_store(term))
    if term.kind:
        events = events.filter(pl.col("kind").is_in(["view", "call"] if term.kind == "view" else [term.kind]))
    if term.label is not None:
        events = events.filter(pl.col("label_id").str.starts_with(tree.ids[term.label]))
    if term.kind in ("cart", "purchase"):  # the fold counts only views, and drops repeats of these in the same way
        events = events.with_columns(kind=pl.lit("view"))
    return as_numbers(events.with_columns(pl.col("label_id").fill_null("")), label_code({**tree.codes, "": tree.size}))


def _counted(events: Numbers, term: Term) -> Actions:
    digests, facts = facts_of(events, np.arange(DAYS))
    count = facts.views if term.kind or term.min_views else np.ones(facts.rows, np.uint32)
    return Actions(prefixes(digests).take(facts.member), facts.label, facts.day, count)
