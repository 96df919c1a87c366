"""Cuts folded texts into word pieces: as in WordPiece, the longest that is known, from left to right.

Pieces are known by their hashes. So a process starts in milliseconds, where a tokenizer would first build its trie.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aislemap.privacy.folding import LETTER, UNSPACED, Points, Positions, kinds_of, spans

Keys = NDArray[np.uint64]

_LONGEST, _LONGEST_FROM_HAN = 20, 4
_HAN = range(0x3400, 0xA000)
_LONGEST_RUN = 64  # a longer one is cut, since each piece of a run takes a round
_BASE = 0x9E3779B97F4A7C15
_BUCKET_BITS = 21


class Pieces(NamedTuple):
    """In the order of the texts."""

    numbers: Positions  # in the lexicon
    starts: Positions
    ends: Positions
    word_firsts: Positions  # the pieces that start a word. In Chinese and the like, each does.


class Hashes:
    """The polynomial hash of any span of a text, in constant time."""

    def __init__(self, points: Points) -> None:
        powers = np.full(len(points), _BASE, np.uint64).cumprod()
        self._sums = np.concatenate([np.zeros(1, np.uint64), (powers * points).cumsum()])
        self._to_start = powers[::-1].copy() * np.uint64(pow(_BASE, -len(points), 1 << 64))

    def of(self, starts: Positions, ends: Positions) -> Keys:
        keys: Keys = (self._sums.take(ends) - self._sums.take(starts)) * self._to_start.take(starts)
        return keys


class Lexicon:
    def __init__(self, keys: Keys) -> None:
        """`keys` are the pieces' hashes, in order. A piece that starts a word of letters has the space before it."""
        self._keys = np.append(keys, np.uint64(np.iinfo(np.uint64).max))
        buckets = _buckets(keys)
        self._firsts = np.repeat(
            np.arange(len(keys) + 1, dtype=np.int32), np.diff(buckets, prepend=-1, append=(1 << _BUCKET_BITS) - 1)
        )

    def cut(self, points: Points) -> Pieces:
        hashes, kinds = Hashes(points), kinds_of(points)
        starts, ends = _runs(kinds)
        numbers, piece_ends = np.full(len(points), -1, np.int32), np.empty(len(points), np.int32)
        # Most words are one piece.
        numbers[starts], piece_ends[starts] = (whole := self._find(hashes.of(starts, ends))), ends
        starts, ends = starts[whole < 0], ends[whole < 0]
        while len(starts):
            counts = np.minimum(ends - starts, longest_from(points.take(starts)))
            offsets = counts.cumsum() - counts
            tried_ends = spans(starts + 1, counts)
            tried = self._find(hashes.of(np.repeat(starts, counts), tried_ends))
            best = np.maximum(np.maximum.reduceat((tried >= 0) * np.arange(len(tried)), offsets), offsets)
            reached = tried_ends.take(best)
            numbers[starts], piece_ends[starts] = tried.take(best), reached
            starts, ends = reached[reached < ends], ends[reached < ends]
        starts = np.flatnonzero(numbers >= 0)
        ends = piece_ends.take(starts).astype(np.intp)
        is_first = kinds.take(starts) != LETTER
        is_first[:1] = True
        is_first[1:] |= starts[1:] != ends[:-1]
        return Pieces(numbers.take(starts).astype(np.intp), starts, ends, np.flatnonzero(is_first))

    def _find(self, keys: Keys) -> NDArray[np.int32]:
        """Each one's number, or -1."""
        numbers = self._firsts.take(_buckets(keys))
        there = self._keys.take(numbers)
        early = np.flatnonzero(there < keys)
        while len(early):
            numbers[early] += 1
            there[early] = self._keys.take(numbers[early])
            early = early[there[early] < keys[early]]
        return np.where(there == keys, numbers, np.int32(-1))


def longest_from(firsts: Points) -> Positions:
    """How long a piece may be that starts with each of these characters."""
    return np.where((firsts >= _HAN.start) & (firsts < _HAN.stop), _LONGEST_FROM_HAN, _LONGEST)


def _buckets(keys: Keys) -> Positions:
    return (keys >> np.uint64(64 - _BUCKET_BITS)).view(np.intp)


def _runs(kinds: NDArray[np.uint8]) -> tuple[Positions, Positions]:
    """Where each run of letters starts and ends."""
    edges = np.flatnonzero(np.diff(kinds >= LETTER)) + 1
    starts, ends = edges[::2] - (kinds.take(edges[::2]) != UNSPACED), edges[1::2]
    if len(long := np.flatnonzero(ends - starts > _LONGEST_RUN)):
        cuts = np.concatenate([np.arange(starts[run] + _LONGEST_RUN, ends[run], _LONGEST_RUN) for run in long])
        return np.sort(np.append(starts, cuts)), np.sort(np.append(ends, cuts))
    return starts, ends
