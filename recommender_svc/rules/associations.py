"""Itemsets and rules as answers: thresholds, support, confidence, lift and order."""

import gc
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from aislemap.errors import BadInputError, LimitError
from aislemap.ordering import run_starts, stable_order
from aislemap.ports.recommender import Itemset, Rule, RuleOptions
from recommender_svc.ragged import Array, sorted_set
from recommender_svc.rules.baskets import Baskets
from recommender_svc.rules.mining import Frequent, TooManyItemsetsError, mine, shared_by

MAX_RULES = 10_000_000
MAX_SPLITS = 200_000_000
_USUAL_SUPPORT = 0.001


class Splits(NamedTuple):
    """Rules of one shape, a row each."""

    antecedents: Array
    consequents: Array
    counts: Array
    confidences: Array
    lifts: Array


def frequent_sets(baskets: Baskets, options: RuleOptions) -> list[Frequent]:
    if not (0 <= options.min_support <= 1 and 0 <= options.min_confidence <= 1):
        raise BadInputError("the minimum support and confidence are shares, from 0 to 1")
    if min(options.min_count, options.max_size, options.top, options.max_consequent - 1) < 0:
        raise BadInputError("counts and sizes cannot be negative, and a consequent has an item or more")
    asked = max(options.min_count, math.ceil(round(options.min_support * baskets.size, 6)))
    min_count = asked or max(2, math.ceil(_USUAL_SUPPORT * baskets.size))
    if baskets.owners is not None:
        min_count = max(min_count, baskets.crowd)
        holders = sorted_set(baskets.items << 32 | baskets.owners[baskets.baskets]) >> 32
        common = np.bincount(holders, minlength=len(baskets.names))[baskets.items] >= baskets.crowd
        baskets = baskets._replace(baskets=baskets.baskets[common], items=baskets.items[common])
    try:
        levels = mine(baskets, min_count, options.max_size)
    except TooManyItemsetsError as error:
        if asked:
            raise
        levels = mine(baskets, error.better, options.max_size)
    return levels if baskets.owners is None else shared_by(baskets, levels)


def itemsets(baskets: Baskets, options: RuleOptions) -> list[Itemset]:
    levels, found = frequent_sets(baskets, options), list[Itemset]()
    names = np.array(baskets.names, object)
    with _no_collection():
        for sets, counts in levels:
            order = stable_order(baskets.size - counts)[: options.top or None]
            found += map(Itemset, _rows(names, sets.take(order, 0)), counts[order].tolist())
    return sorted(found, key=lambda one: -one.count)[: options.top] if options.top else found


def rules(baskets: Baskets, options: RuleOptions) -> list[Rule]:
    found = strong_splits(baskets, options)
    if not found:
        return []
    counts, confidences, lifts = (np.concatenate(column) for column in list(zip(*found, strict=True))[2:])
    order = np.lexsort((-counts, -lifts, -confidences))[: options.top or None]
    measures = (column[order].tolist() for column in (counts, counts / baskets.size, confidences, lifts))
    with _no_collection():
        antecedents = _named(baskets, [splits.antecedents for splits in found], order)
        consequents = _named(baskets, [splits.consequents for splits in found], order)
        return list(map(Rule, antecedents, consequents, *measures))


def strong_splits(baskets: Baskets, options: RuleOptions) -> list[Splits]:
    levels = frequent_sets(baskets, options)
    advice = "raise --min-count or --min-confidence, or lower --max-size or --max-consequent"
    shapes = [(sets, size) for sets in levels for size in range(1, min(sets.sets.shape[1], options.max_consequent + 1))]
    if sum(len(sets.counts) * math.comb(sets.sets.shape[1], size) for sets, size in shapes) > MAX_SPLITS:
        raise LimitError(f"the itemsets split into more than {MAX_SPLITS:,} possible rules: {advice}")
    if not shapes:
        return []
    subsets = _SubsetCounts(levels, len(baskets.names))
    found, total = [], 0
    for level, size in shapes:
        for splits in _splits(level, size, subsets, baskets.size, options):
            found.append(splits)
            if (total := total + len(splits.counts)) > MAX_RULES:
                raise LimitError(f"there are more than {MAX_RULES:,} rules: {advice}")
    return found


class _SubsetCounts:
    """Finds a frequent set by the sum of its items' random codes, so that leaving items out is a subtraction."""

    def __init__(self, levels: list[Frequent], item_count: int) -> None:
        random = np.random.default_rng(0)
        while True:
            self.codes = random.integers(0, 1 << 64, item_count, np.uint64)
            sums = np.concatenate([self.codes[level.sets].sum(axis=1) for level in levels])
            order = sums.argsort()
            self._sums = sums[order]
            # Only frequent sets are ever asked for, so if their sums differ the answers are exact.
            if run_starts(self._sums).all():
                break
        self._counts = np.concatenate([level.counts for level in levels])[order]

    def of(self, sums: Array) -> Array:
        counts: Array = self._counts[self._sums.searchsorted(sums)]
        return counts


def _splits(level: Frequent, size: int, subsets: _SubsetCounts, baskets: int, options: RuleOptions) -> Iterator[Splits]:
    codes = subsets.codes[level.sets]
    whole = codes.sum(axis=1)
    for places in combinations(range(level.sets.shape[1]), size):
        consequent = codes[:, places].sum(axis=1)
        confidences = level.counts / subsets.of(whole - consequent)
        confident = np.flatnonzero(confidences >= options.min_confidence)
        lifts = confidences[confident] * baskets / subsets.of(consequent[confident])
        kept, lifts = confident[lifts >= options.min_lift], lifts[lifts >= options.min_lift]
        if len(kept):
            sets = level.sets[kept]
            yield Splits(np.delete(sets, places, 1), sets[:, places], level.counts[kept], confidences[kept], lifts)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Searching a flood of new tuples for cycles takes longer than mining them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _named(baskets: Baskets, tables: list[Array], order: Array) -> Iterable[tuple[str, ...]]:
    """The names in the rows that `order` picks, counting through all the tables."""
    names = np.array(baskets.names, object)
    ends = np.cumsum([len(table) for table in tables])
    picked = np.zeros(ends[-1], bool)
    picked[order] = True
    rows = (_rows(names, table[kept]) for table, kept in zip(tables, np.split(picked, ends[:-1]), strict=True))
    return map(list(chain.from_iterable(rows)).__getitem__, (picked.cumsum() - 1)[order].tolist())


def _rows(names: Array, table: Array) -> Iterable[tuple[str, ...]]:
    return zip(*(names.take(column).tolist() for column in table.T), strict=True)
