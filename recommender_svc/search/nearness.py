"""Rewards documents in which a query's neighbouring words stand close, as in Rasolofo and Savoy's model."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recommender_svc.ragged import Array, distinct, find, take_rows
from recommender_svc.search.index import K1, B, Index, bm25_idf

WINDOW = 5
WEIGHT = 0.4


def nearness(index: Index, documents: Array, query: Sequence[int]) -> Array:
    """What to add to each BM25 score. A pair of words is one more term, as rare as the commoner of the two."""
    pairs = np.array(sorted({a << 32 | b for a, b in pairwise(query) if a != b and min(a, b) >= 0}), np.int64)
    if not (len(pairs) and len(index.sequence)):
        return np.zeros(len(documents))
    rows, places = take_rows(index.sequence_starts, documents)
    lengths = np.bincount(rows, minlength=len(documents)) * index.size / len(index.sequence)
    is_asked = find(np.array(sorted(query)), index.sequence[places])[1]
    rows, places = rows[is_asked], places[is_asked]
    rows, met, counts = _pairs_met(pairs, rows, places, index.sequence[places].astype(np.int64))
    holding = [index.term_starts[term + 1] - index.term_starts[term] for term in (met >> 32, met & 0xFFFFFFFF)]
    gains = bm25_idf(index.size, np.maximum(*holding)) * counts / (counts + K1 * (1 - B + B * lengths[rows]))
    return WEIGHT * np.bincount(rows, gains, len(documents))


def _pairs_met(pairs: Array, rows: Array, places: Array, words: Array) -> tuple[Array, Array, Array]:
    """Row, pair and count. A meeting counts one over its words' distance, and half if they are the other way round."""
    gaps = np.diff(places)
    near = np.flatnonzero((rows[1:] == rows[:-1]) & (gaps <= WINDOW))
    ahead, is_ahead = find(pairs, words[near] << 32 | words[near + 1])
    behind, is_behind = find(pairs, words[near + 1] << 32 | words[near])
    cells, at = distinct(rows[near] * len(pairs) + np.where(is_ahead, ahead, behind * is_behind))
    counts = np.bincount(at, np.where(is_ahead, 1, is_behind / 2) / gaps[near])
    return cells // len(pairs), pairs[cells % len(pairs)], counts
