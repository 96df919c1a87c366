"""Counts actions of one kind or in one store. Facts keep neither, so these come from the events and live actions."""

from collections import Counter

import numpy as np
import polars as pl

from aislemap.batching import grouped
from aislemap.storage.events import EVENT_SCHEMA, Area
from profile_svc.crowd_cache import CrowdCache
from profile_svc.facts import DAYS, day_of
from profile_svc.notes import FEEDBACK
from profile_svc.population import Moment, Population
from profile_svc.roster import pseudonyms_of
from profile_svc.rules import Term
from profile_svc.tree import Tree
from profile_svc.visits import as_numbers, facts_of, label_code

_SCHEMA = pl.Schema({"subscriber": pl.String(), "label": pl.UInt32(), "day": pl.UInt16(), "count": pl.UInt32()})
_EVENTS_AT_ONCE = 2_000_000
_KEPT_TERMS = 16


class ActionCounts:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._cache = CrowdCache(_KEPT_TERMS)

    def of(self, moment: Moment, term: Term) -> pl.DataFrame:
        """(subscriber, label, count). With no category, actions on items that have no label count too."""
        term = term._replace(min_views=min(term.min_views, 1), min_weight=0)
        counts = self._cache.get(moment, term, lambda: self._logged(moment, term))
        if (live := self._live(moment, term)).height:
            # As in a profile, where logs and live actions both have a day's actions, the larger count stands.
            counts = pl.concat([counts, live]).group_by("subscriber", "label", "day").max()
        return counts.select("subscriber", "count", label=pl.when(pl.col("label") < moment.tree.size).then("label"))

    def _logged(self, moment: Moment, term: Term) -> pl.DataFrame:
        log, tree = self._population.log, moment.tree
        since = str(day_of(term.first_day(moment.as_of)))
        wanted = _in_store(term)
        if term.kind:
            wanted &= pl.col("kind").is_in(["view", "call"] if term.kind == "view" else [term.kind])
        if term.label is not None:
            wanted &= pl.col("label_id").str.starts_with(tree.ids[term.label])
        found = [_SCHEMA.to_frame()]
        areas: list[Area] = ["events", "waiting"] if term.label is None else ["events"]
        for area in areas:
            sizes = Counter[str]()
            for part in log.parts(area):
                sizes[part.day] += part.rows
            for days in grouped(sorted(day for day in sizes if day >= since), sizes.__getitem__, _EVENTS_AT_ONCE):
                events = pl.concat([EVENT_SCHEMA.to_frame().lazy(), log.scan(area, days=days)], how="diagonal")
                found.append(_counted(events.filter(wanted), tree, term))
        return pl.concat(found)

    def _live(self, moment: Moment, term: Term) -> pl.DataFrame:
        kind = term.kind or ("view" if term.min_views else "")
        wanted = _in_store(term) & (pl.col("day") >= term.first_day(moment.as_of))
        wanted &= pl.col("action") == kind if kind else pl.col("action") != FEEDBACK
        if term.label is not None:
            wanted &= pl.col("label").is_in(np.flatnonzero(moment.tree.under(term.label)).tolist())
        actions = self._population.notes.evidence(moment.counters).filter(wanted)
        return actions.group_by("subscriber", "label", "day").len("count").cast(_SCHEMA)


def _in_store(term: Term) -> pl.Expr:
    return pl.col("store").str.strip_prefix("www.") == term.store.removeprefix("www.") if term.store else pl.lit(True)


def _counted(events: pl.LazyFrame, tree: Tree, term: Term) -> pl.DataFrame:
    if term.kind in ("cart", "purchase"):  # the fold counts only views, and drops repeats of these in the same way
        events = events.with_columns(kind=pl.lit("view"))
    events = events.with_columns(pl.col("label_id").fill_null(""))
    digests, facts = facts_of(as_numbers(events, label_code({**tree.codes, "": tree.size})), np.arange(DAYS))
    count = facts.views if term.kind or term.min_views else np.ones(facts.rows)
    columns = [pseudonyms_of(digests).gather(facts.member), facts.label, facts.day, count]
    return pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True))).cast(_SCHEMA)
