"""Frequent itemsets, from a Boolean matrix whose columns are packed 64 baskets to a word.

A set's count is the inner product of two columns: an AND and a bit count. Columns under the minimum count are deleted,
and so are rows with too few items left. Where the matrix is sparse, each item keeps only the rows that hold it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aislemap.errors import LimitError
from aislemap.ordering import run_starts, stable_order
from recommender_svc.ragged import Array, chunks, distinct, offsets, run_ranks, spans, take_rows
from recommender_svc.rules.baskets import Baskets

MAX_ITEMSETS = 10_000_000
_SUGGESTED_ITEMSETS = 200_000
_STEP_WORDS = 1 << 21  # bounds the memory of each level of the search
_CACHED_WORDS = 1 << 14
_STEP_PAIRS = 1 << 18
_WORDS_A_PAIR = 8  # listing one pair of a basket takes as long as this many words of an inner product


class Frequent(NamedTuple):
    """Sets of one size, a row each."""

    sets: Array
    counts: Array


class TooManyItemsetsError(LimitError):
    def __init__(self, min_count: int, better: int) -> None:
        super().__init__(
            f"a minimum count of {min_count} gives more than {MAX_ITEMSETS:,} itemsets: "
            f"try --min-count {better}, or limit their length with --max-size"
        )
        self.better = better


def mine(baskets: Baskets, min_count: int, max_size: int = 0) -> list[Frequent]:
    """The frequent sets of one item, of two, and so on, each with its items in rising order."""
    found = _within(baskets, min_count, max_size, MAX_ITEMSETS)
    if found is None:
        raise TooManyItemsetsError(min_count, _workable_count(baskets, min_count, max_size))
    levels = []
    for size in sorted({part.sets.shape[1] for part in found}):
        sets, counts = map(np.concatenate, zip(*(part for part in found if part.sets.shape[1] == size), strict=True))
        sets.sort(axis=1)
        levels.append(Frequent(sets, counts))
    return levels


def _within(baskets: Baskets, min_count: int, max_size: int, limit: int) -> list[Frequent] | None:
    found, total = [], 0
    for part in _search(baskets, min_count, max_size):
        total += len(part.counts)
        if max(total, _implied(part, max_size)) > limit:
            return None
        found.append(Frequent(part.sets, part.counts))
    return found


def _implied(nodes: "_Nodes", max_size: int) -> int:
    """How many sets these prove to be frequent, so that most explosions are seen coming.

    The sets of a family that share a column lie in the same baskets, so their union and all its subsets are frequent.
    """
    twins = np.sort(nodes.families.astype(np.int64) << 32 | nodes.columns)
    longest = min(nodes.sets.shape[1] + int(run_ranks(twins).max()), 5000)
    return sum(math.comb(longest, size) for size in range(1, min(max_size or longest, longest, 30) + 1))


def _workable_count(baskets: Baskets, too_low: int, max_size: int) -> int:
    enough = int(np.bincount(baskets.items).max()) + 1
    while enough - too_low > max(1, enough // 20):
        middle = max(too_low + 1, int((too_low * enough) ** 0.5))
        if _within(baskets, middle, max_size, _SUGGESTED_ITEMSETS) is None:
            too_low = middle
        else:
            enough = middle
    return enough


class _Nodes(NamedTuple):
    """Frequent sets of one size. Those of a family share all but their last item, and lie together."""

    sets: Array
    counts: Array
    families: Array
    columns: Array  # each set's row of `bits`; sets that lie in the same baskets often share one
    bits: Array


def _search(baskets: Baskets, min_count: int, max_size: int) -> Iterator[_Nodes]:
    counts = np.bincount(baskets.items, minlength=len(baskets.names))
    frequent = np.flatnonzero(counts >= min_count).astype(np.int32)
    frequent = frequent[stable_order(counts[frequent])]  # rarest first, which keeps families small
    if not len(frequent):
        return
    singles = _Nodes(
        frequent[:, None], counts[frequent], np.zeros_like(frequent), np.arange(len(frequent)), np.empty(0)
    )
    yield singles
    if max_size == 1:
        return
    ranks = np.full(len(counts), -1)
    ranks[frequent] = np.arange(len(frequent))
    items = ranks[baskets.items]
    kept = np.flatnonzero(items >= 0)
    rows, items = baskets.baskets[kept], items[kept]
    lengths = np.bincount(rows)
    if not (kept_rows := lengths >= 2).all():
        items, lengths = items[kept_rows[rows]], lengths[kept_rows]
        rows = np.arange(len(lengths)).repeat(lengths)
    if not len(lengths):
        return
    if len(frequent) ** 2 * (len(lengths) // 64 + 1) <= _WORDS_A_PAIR * int(lengths @ lengths):
        bits = _packed(items, rows, len(frequent), len(lengths))
        yield from _extend(singles._replace(bits=bits), min_count, max_size)
        return
    for pairs in _pairs(rows, items, lengths, frequent, min_count):
        yield pairs
        yield from _extend(pairs, min_count, max_size)


def _packed(columns: Array, rows: Array, column_count: int, row_count: int) -> Array:
    words = row_count // 64 + 1
    bits = np.zeros(column_count * words, np.uint64)
    # No bit is set twice, so adding is OR, and numpy adds far faster.
    np.add.at(bits, columns * words + (rows >> 6), np.uint64(1) << (rows & 63).astype(np.uint64))
    return bits.reshape(column_count, words)


def _pairs(rows: Array, items: Array, lengths: Array, frequent: Array, min_count: int) -> Iterator[_Nodes]:
    """The frequent pairs, each with a column over just the baskets of its rarer item."""
    width = len(frequent)
    items = np.sort(rows * width + items) - rows * width
    later = offsets(lengths)[rows + 1] - np.arange(len(rows)) - 1
    by_item = stable_order(items)
    starts = offsets(np.bincount(items, minlength=width))
    for first, last in chunks(np.bincount(items, later, width).astype(np.int64) + width // 8, _STEP_PAIRS):
        entries = by_item[starts[first] : starts[last]]
        entry, partner = spans(entries + 1, later[entries])
        keys = ((items[entries] - first) * width)[entry] + items[partner]
        counts = np.bincount(keys)
        pairs = np.flatnonzero(counts >= min_count)
        if not len(pairs):
            continue
        kept = np.flatnonzero(counts[keys] >= min_count)
        places = run_ranks(items[entries])
        bits = _packed(pairs.searchsorted(keys[kept]), places[entry[kept]], len(pairs), int(places.max()) + 1)
        rarer, other = np.divmod(pairs, width)
        sets = np.column_stack([frequent[rarer + first], frequent[other]])
        yield _Nodes(sets, counts[pairs], rarer, np.arange(len(pairs)), bits)


def _extend(nodes: _Nodes, min_count: int, max_size: int) -> Iterator[_Nodes]:
    """Joins each set with the later ones of its family, depth first."""
    if nodes.sets.shape[1] == max_size:
        return
    later = run_ranks(nodes.families[::-1])[::-1]
    for first, last in chunks(later, _STEP_WORDS // nodes.bits.shape[1]):
        left, right = spans(np.arange(first + 1, last + 1), later[first:last])
        children = _joined(nodes, left + first, right, min_count)
        if len(children.counts):
            yield children
            yield from _extend(children, min_count, max_size)


def _joined(nodes: _Nodes, left: Array, right: Array, min_count: int) -> _Nodes:
    known, words = nodes.bits.shape
    products, product_of = distinct(nodes.columns[left] * known + nodes.columns[right])
    firsts, seconds = np.divmod(products, known)
    bits, counts = np.empty((len(products), words), np.uint64), np.empty(len(products), np.uint32)
    step = max(1, _CACHED_WORDS // words)
    for start in range(0, len(products), step):
        block = slice(start, start + step)
        np.bitwise_and(nodes.bits.take(firsts[block], 0), nodes.bits.take(seconds[block], 0), out=bits[block])
        np.bitwise_count(bits[block]).sum(axis=1, dtype=np.uint32, out=counts[block])
    kept = counts[product_of] >= min_count
    left, right, product_of = left[kept], right[kept], product_of[kept]
    counts = counts[product_of].astype(np.int64)
    # A product that lost no basket is its parent's column again, and such twins need multiplying only once.
    twin = np.where(counts == nodes.counts[right], nodes.columns[right], known + product_of)
    twin = np.where(counts == nodes.counts[left], nodes.columns[left], twin)
    column_of_twin = np.empty(known + len(products), np.int64)
    column_of_twin[twin] = product_of
    sets = np.concatenate([nodes.sets.take(left, 0), nodes.sets[right, -1:]], axis=1)
    return _Nodes(sets, counts, left, column_of_twin[twin], bits)


def shared_by(baskets: Baskets, levels: list[Frequent]) -> list[Frequent]:
    """The sets that lie in the baskets of a crowd of different owners."""
    assert baskets.owners is not None
    # A set in more baskets than the busiest few owners have between them needs no closer look.
    doubtful_up_to = np.sort(np.bincount(baskets.owners))[::-1][: baskets.crowd - 1].sum()
    holders = np.sort(baskets.items * baskets.size + baskets.baskets)
    item_counts = np.bincount(baskets.items, minlength=len(baskets.names))
    starts, shared = offsets(item_counts), []
    for sets, counts in levels:
        kept = counts > doubtful_up_to
        doubtful = np.flatnonzero(~kept)
        rarest = sets[doubtful, item_counts[sets[doubtful]].argmin(axis=1)]
        for first, last in chunks(item_counts[rarest], _STEP_WORDS):
            which, entries = take_rows(starts, rarest[first:last])
            held_in = holders[entries] % baskets.size
            for items in sets[doubtful[first:last]].T.astype(np.int64):
                wanted = items[which] * baskets.size + held_in
                holds = holders.take(holders.searchsorted(wanted), mode="clip") == wanted
                which, held_in = which[holds], held_in[holds]
            owners = np.sort(which << 32 | baskets.owners[held_in])
            owner_counts = np.bincount(owners[run_starts(owners)] >> 32, minlength=last - first)
            kept[doubtful[first:last]] = owner_counts >= baskets.crowd
        if kept.any():
            shared.append(Frequent(sets[kept], counts[kept]))
    return shared
