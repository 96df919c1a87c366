"""Some subscribers' history, live behaviour and declared interests, merged, and the weights that follow from them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.ordering import run_starts
from profile_svc import evidence
from profile_svc.actions import Actions
from profile_svc.facts import DAYS, MAX_LABELS, Column, Facts, Mask, taken
from profile_svc.roster import DIGEST, Roster, pseudonyms_of
from profile_svc.tree import Tree


class Declared(NamedTuple):
    member: Column
    label: Column
    weight: Column

    def take(self, rows: Column) -> "Declared":
        return Declared(*(column[rows] for column in self))


class Interests(NamedTuple):
    """By member, and for each the strongest first."""

    member: Column
    label: Column
    weight: Column
    views: Column
    dwell: Column
    last_day: Column  # 0 if never seen
    declared: Mask


class Cohort:
    """One subscriber, or one partition. `present` marks the member numbers that stand for someone who may be shown."""

    def __init__(
        self,
        tree: Tree,
        present: Mask,
        history: Iterable[Facts],
        live: Facts,
        declared: Declared,
        roster: Callable[[], Roster],
    ) -> None:
        """`history` and `roster` are read anew at each use, so that they take no memory in between."""
        self.tree = tree
        self.present = present
        self.size = len(present)
        self._roster = roster
        self._history = history
        self._live = [_beyond(live, history, self.size)] if live.rows else []
        hidden = declared.take(declared.weight == 0)
        self._hidden = _pairs(hidden.member, hidden.label)
        self.declared = declared.take(
            (declared.weight > 0) & tree.shown[declared.label] & self._allowed(declared.member, declared.label)
        )

    @cached_property
    def subscribers(self) -> pl.Series:
        """By member number, null in the gaps."""
        roster = self._roster()
        digests = np.zeros(self.size, DIGEST)
        digests[roster.member] = roster.digest
        return pseudonyms_of(digests).set(pl.Series(~roster.present()), None)

    @cached_property
    def hashes(self) -> Column:
        """By member number, a number that depends only on the pseudonym."""
        roster, hashes = self._roster(), np.zeros(self.size, np.uint64)
        hashes[roster.member] = roster.prefix
        return hashes

    def pseudonyms(self, members: Mask) -> pl.Series:
        """Sorted."""
        roster = self._roster()
        return pseudonyms_of(roster.digest[members[roster.member]])

    def facts(self, wanted: Callable[[Facts], Mask] | None = None) -> Iterator[Facts]:
        """In blocks, without sensitive and hidden categories. Members who are not `present` are still in them."""
        all_shown = self.tree.shown.all()
        for block in chain(self._history, self._live):
            if wanted:
                block = block.take(np.flatnonzero(wanted(block)))
            if not all_shown and not (shown := self.tree.shown.take(block.label)).all():
                block = block.take(shown)
            if len(self._hidden) and not (allowed := self._allowed(block.member, block.label)).all():
                block = block.take(allowed)
            yield block

    def interests(self, fading: Column, limit: int, members: range) -> Interests:
        """These members' interests on every level. Past `limit` for one member, the weakest are evicted."""
        whole = len(members) == self.size
        facts = Facts.joined(list(self.facts(None if whole else lambda block: _among(block.member, members))))
        rows, nodes = self.tree.upward(facts.label)
        declared = self.declared.take(_among(self.declared.member, members))
        said_rows, said_nodes = self.tree.upward(declared.label)
        pairs = [_pairs(facts.member[rows], nodes), _pairs(declared.member[said_rows], said_nodes)]
        keys, groups = np.unique(np.concatenate(pairs), return_inverse=True)
        seen, said = groups[: len(rows)], groups[len(rows) :]
        score, views, dwell = (
            np.bincount(seen, column[rows], len(keys))
            for column in (facts.score * fading[facts.day], facts.views, facts.dwell)
        )
        last_day = np.zeros(len(keys), np.uint16)
        np.maximum.at(last_day, seen, np.where(facts.score > 0, facts.day, 0)[rows])
        exact = said_nodes == declared.label[said_rows]
        weight = _with_declared(evidence.weight_of(score), said, declared.weight[said_rows], exact)
        is_declared = np.zeros(len(keys), bool)
        is_declared[said[exact]] = True
        member, label = np.divmod(keys, MAX_LABELS)
        # A parent's ID sorts before its children's, so of equal weights the children go first.
        order = np.lexsort((self.tree.rank[label], -weight, member))
        order = order[(weight[order] > 0) & self.present[member[order]]]
        order = order[np.arange(len(order)) - member[order].searchsorted(member[order]) < limit]
        columns: tuple[Column, ...] = (
            member,
            label,
            weight,
            views.astype(np.int64),
            dwell.round(3),
            last_day,
            is_declared,
        )
        return Interests(*(column[order] for column in columns))

    def interested(self, label: int, fading: Column, min_weight: float, first_day: int, min_views: int) -> Mask:
        """Who has this interest with that weight, and from `first_day` on has shown it, with that many views."""
        under = self.tree.under(label)
        totals, shown = np.zeros(self.size), np.zeros(self.size, np.uint32)
        for facts in self.facts(lambda block: under.take(block.label)):
            np.add.at(totals, facts.member, facts.score * fading.take(facts.day))
            if first_day or min_views:
                signs = facts.views if min_views else (facts.score > 0).astype(np.uint32)
                np.add.at(shown, facts.member, signs * (facts.day >= first_day))
        declared = self.declared.take(under[self.declared.label])
        weight = _with_declared(evidence.weight_of(totals), declared.member, declared.weight, declared.label == label)
        chosen: Mask = self.present & (weight > 0) & (weight >= min_weight)
        return chosen & (shown >= max(min_views, 1)) if first_day or min_views else chosen

    def among(self, prefixes: Column) -> Mask:
        """The prefixes are sorted."""
        listed = np.zeros(self.size, bool)
        listed[self._roster().found_in(prefixes)[1]] = True
        return listed & self.present

    def acted(self, logged: Iterable[Actions], live: Actions, times: int) -> Mask:
        """Who has that many of these actions, hidden categories aside."""
        roster, counts = self._roster(), np.zeros(self.size, np.uint32)
        beyond = [_beyond(own, (one.of(roster) for one in logged), self.size)] if (own := live.of(roster)).rows else []
        for facts in chain((one.of(roster) for one in logged), beyond):
            is_counted = facts.label == self.tree.size
            labelled = np.flatnonzero(~is_counted)
            label = facts.label[labelled]
            is_counted[labelled] = self.tree.shown[label] & self._allowed(facts.member[labelled], label)
            np.add.at(counts, facts.member, facts.views * is_counted)
        return self.present & (counts >= times)

    def evidence_by_label(self, fading: Column, members: Mask) -> Column:
        totals = np.zeros(self.tree.size)
        for block in self.facts(None if members.all() else lambda block: members.take(block.member)):
            totals += np.bincount(block.label, np.maximum(block.score, 0) * fading.take(block.day), self.tree.size)
        return totals

    def reach(self, first_day: int = 0, last_day: int = DAYS - 1) -> Column:
        """By label, how many members showed an interest in it or below it on these days."""
        tree, found = self.tree, [np.zeros(0, np.int64)]
        for facts in self.facts():
            rows = np.flatnonzero((facts.day >= first_day) & (facts.day <= last_day) & (facts.score > 0))
            member, label = taken((facts.member, facts.label), rows[self.present.take(facts.member.take(rows))])
            found.append(_pairs(member, tree.rank.take(label)))
        # In the order of IDs, the labels under any one category stand together.
        member, rank = np.divmod(np.sort(np.concatenate(found)), MAX_LABELS)
        is_first, counts = run_starts(member), np.zeros(tree.size + 1, np.int64)
        for ancestors in tree.levels()[:, tree.rank.argsort()]:
            nodes = ancestors.take(rank)
            counts += np.bincount(nodes.compress(is_first | run_starts(nodes)), minlength=tree.size + 1)
        reach: Column = counts[:-1] * tree.shown
        return reach

    def activity(self) -> Column:
        """By day, the interests that were shown: one for each member and category."""
        totals = np.zeros(DAYS)
        for block in self.facts():
            totals += np.bincount(block.day, (block.score > 0) & self.present[block.member], DAYS)
        return totals

    def hides(self, member: int) -> Mask:
        """By label, what this member asked never to see."""
        return ~self._allowed(np.full(self.tree.size, member), np.arange(self.tree.size))

    def _allowed(self, member: Column, label: Column) -> Mask:
        allowed = np.ones(len(member), bool)
        if len(self._hidden):
            hides_any = np.zeros(self.size, bool)
            hides_any[self._hidden // MAX_LABELS] = True
            suspects = np.flatnonzero(hides_any[member])
            rows, nodes = self.tree.upward(label[suspects])
            allowed[suspects[rows[np.isin(_pairs(member[suspects][rows], nodes), self._hidden)]]] = False
        return allowed


def _pairs(member: Column, label: Column) -> Column:
    return member.astype(np.int64) * MAX_LABELS + label


def _among(member: Column, members: range) -> Mask:
    return (member >= members.start) & (member < members.stop)


def _with_declared(weight: Column, at: Column, declared: Column, exact: Mask) -> Column:
    """A declared weight stands as it is, and no ancestor weighs less."""
    np.maximum.at(weight, at, declared)
    weight[at[exact]] = declared[exact]
    return weight


def _beyond(live: Facts, history: Iterable[Facts], size: int) -> Facts:
    """Live facts, less the views that the logs hold too: on one day, in one category, the larger count stands."""
    live = live.summed()
    is_live, live_days = np.zeros(size, bool), np.zeros(DAYS, bool)
    is_live[live.member] = live_days[live.day] = True
    recent = (block.take(np.flatnonzero(live_days.take(block.day))) for block in history)
    logged = Facts.joined([block.take(is_live[block.member]) for block in recent])
    _, in_live, in_logged = np.intersect1d(live.keys(), logged.keys(), assume_unique=True, return_indices=True)
    twice = np.zeros(live.rows, np.uint32)
    twice[in_live] = np.minimum(live.views[in_live], logged.views[in_logged])
    return live._replace(views=live.views - twice, score=live.score - (twice * evidence.VIEW).astype(np.float32))
