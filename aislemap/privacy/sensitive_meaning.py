"""Judges texts by meaning, with a few numbers for each word piece of a multilingual vocabulary.

Some pieces name a subject outright. Beyond that, a text's score is the evidence of its most telling word, plus the
context that all its words give: `pills` is evidence, which `sleeping` strengthens and `brake` cancels.
A few pairs of pieces weigh more or less than their parts, as `morning sickness` and `sick beat` do.
`benchmarks/sensitive_training` learns the numbers.
"""

import math
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from aislemap.privacy.folding import SPACE, UNSPACED, Folded, Positions, kinds_of, spans
from aislemap.privacy.sensitive_pieces import Lexicon
from aislemap.storage.filesystem import check_format

Scores = NDArray[np.float32]

MODEL_FILE = Path(__file__).with_suffix(".safetensors")
MODEL_FORMAT = 3
STEP = np.float32(1 / 8)  # of a stored weight, in log odds
NO_EVIDENCE = np.float32(-100)
PAIR_SHIFT = 24  # a pair's key holds the numbers of both its pieces
# A word that falls into pieces as short as this, as a made-up brand does, hints at nothing.
_ODD_PIECE_LENGTH, _ODD_EVIDENCE = 3.4, int(-2 / STEP)
_SIEVE = 524_269
_CONTRADICTED = -2.5  # the score below which a text is harmless, whatever a piece of it names
_SHORTEST_NAME, _SHORTEST_UNSPACED_NAME = 5, 2  # shorter pieces turn up in too many words


class Bar(Enum):
    """The score above which hints make a text sensitive."""

    TITLE = 0.0  # or search, which is what the weights were learnt from
    PAGE = 2.0  # `Payment methods` and `Order confirmation` score a little above 0
    NO_HINTS = math.inf  # where a false alarm costs all of a category, or of a site


class Weighing(NamedTuple):
    """What the words of each of some texts add up to."""

    evidence: Scores
    context: Scores
    idioms: Scores  # what its pairs of pieces add
    piece_counts: Positions
    topics: NDArray[np.int64]  # the bit that the weightiest piece points to
    starts: Positions  # of the most telling word
    ends: Positions
    is_named: NDArray[np.bool_]  # a piece names the subject; it then gives the topic and the word

    def scores(self) -> Scores:
        return score(self.evidence, self.context, self.piece_counts) + self.idioms

    def meant(self, bar: Bar) -> NDArray[np.int64]:
        """Each text's topic, or 0. A subject that is named counts below the bar too."""
        scores = self.scores()
        return self.topics * ((self.is_named & (scores > _CONTRADICTED)) | (scores > bar.value))


def score(evidence: Scores, context: Scores, piece_counts: Positions) -> Scores:
    """Above 0, a text is sensitive."""
    return evidence + context / spread(piece_counts)


def spread(piece_counts: Positions) -> Scores:
    """What context is divided by: two hints say nearly twice as much as one, but a long title is no proof."""
    return np.sqrt(piece_counts.astype(np.float32) + 3)


def pair_keys(numbers: Positions) -> NDArray[np.int64]:
    """Of each piece with the next."""
    return numbers[:-1].astype(np.int64) << PAIR_SHIFT | numbers[1:]


class Pairs:
    def __init__(self, keys: NDArray[np.int64], weights: NDArray[np.int8]) -> None:
        """`keys` are in order."""
        self._keys, self._weights = np.append(keys, np.iinfo(np.int64).max), weights
        self._sieve = np.zeros(_SIEVE, bool)  # spares most pairs the search
        self._sieve[keys % _SIEVE] = True

    def among(self, numbers: Positions) -> tuple[Positions, NDArray[np.int8]]:
        """Where each known pair starts, and its weight."""
        keys = pair_keys(numbers)
        places = np.flatnonzero(self._sieve.take(keys % _SIEVE))
        found = self._keys.searchsorted(keys[places])
        is_known = self._keys[found] == keys[places]
        return places[is_known], self._weights[found[is_known]]


class Meaning(NamedTuple):
    lexicon: Lexicon
    pairs: Pairs
    evidence: NDArray[np.int8]  # by piece
    context: NDArray[np.int8]
    topics: NDArray[np.int8]  # a shipped topic's number
    is_name: NDArray[np.bool_]

    def weigh(self, folded: Folded, harmless_starts: Positions, harmless_ends: Positions) -> Weighing:
        """The pieces in the harmless spans say nothing."""
        pieces, count = self.lexicon.cut(folded.points), len(folded.starts)
        piece_counts = np.diff(pieces.starts.searchsorted(folded.starts), append=len(pieces.starts))
        weighing = Weighing(
            np.full(count, NO_EVIDENCE),
            np.zeros(count, np.float32),
            np.zeros(count, np.float32),
            piece_counts,
            np.zeros(count, np.int64),
            folded.starts.copy(),
            folded.starts.copy(),
            np.zeros(count, bool),
        )
        if not len(rows := np.flatnonzero(piece_counts)):
            return weighing
        row_firsts = (piece_counts.cumsum() - piece_counts)[rows]
        of_piece, context = self.evidence.take(pieces.numbers), self.context.take(pieces.numbers)
        # A span may end on the space that starts the next piece.
        harmless_ends = harmless_ends - (folded.points[harmless_ends - 1] == SPACE)
        before = pieces.ends.searchsorted(harmless_starts, "right")
        muted = spans(before, pieces.starts.searchsorted(harmless_ends) - before)
        of_piece[muted], context[muted] = np.iinfo(np.int8).min, 0

        places, weights = self.pairs.among(pieces.numbers)
        of_pair = folded.rows_at(pieces.starts[places])
        counts = (of_pair == folded.rows_at(pieces.starts[places + 1])) & ~np.isin(places, [muted, muted - 1])
        weighing.idioms[:] = STEP * np.bincount(of_pair, weights * counts, count)

        firsts = pieces.word_firsts
        sizes = np.diff(firsts, append=len(of_piece))
        starts, ends = pieces.starts.take(firsts), pieces.ends.take(firsts + sizes - 1)
        is_odd = np.repeat((sizes > 1) & (ends - starts < _ODD_PIECE_LENGTH * sizes), sizes)
        np.minimum(of_piece, _ODD_EVIDENCE, out=of_piece, where=is_odd)
        np.minimum(context, 0, out=context, where=is_odd)
        weighing.context[rows] = STEP * np.add.reduceat(context, row_firsts, dtype=np.int32)
        of_word = STEP * np.add.reduceat(of_piece, firsts, dtype=np.float32) / np.sqrt(sizes, dtype=np.float32)
        words = greatest(of_word, firsts.searchsorted(row_firsts))
        weighing.evidence[rows], weighing.starts[rows], weighing.ends[rows] = of_word[words], starts[words], ends[words]

        telling = pieces.numbers[greatest(of_piece.astype(np.int16) + context, row_firsts)]
        weighing.topics[rows] = 1 << self.topics[telling].astype(np.int64)

        is_name = self.is_name.take(pieces.numbers)
        is_name[muted] = False
        names = np.flatnonzero(is_name)
        is_unspaced = kinds_of(folded.points[pieces.starts[names]]) == UNSPACED
        shortest = np.where(is_unspaced, _SHORTEST_UNSPACED_NAME, _SHORTEST_NAME)
        names = names[pieces.ends[names] - pieces.starts[names] >= shortest]
        rows, words = folded.rows_at(pieces.starts[names]), firsts.searchsorted(names, "right") - 1
        weighing.is_named[rows], weighing.starts[rows], weighing.ends[rows] = True, starts[words], ends[words]
        weighing.topics[rows] = 1 << self.topics[pieces.numbers[names]].astype(np.int64)
        return weighing


def greatest(values: NDArray[np.floating] | NDArray[np.integer], firsts: Positions) -> Positions:
    """Where the greatest value of each group is. The groups start at `firsts`, and none is empty."""
    peaks = np.repeat(np.maximum.reduceat(values, firsts), np.diff(firsts, append=len(values)))
    places = np.flatnonzero(values == peaks)
    return places[places.searchsorted(firsts)]


@cache
def shipped_meaning() -> Meaning:
    with safe_open(MODEL_FILE, framework="np") as file:
        check_format(MODEL_FILE, int(file.metadata()["format"]), MODEL_FORMAT)
        pairs = Pairs(file.get_tensor("pair_keys"), file.get_tensor("pair_weights"))
        return Meaning(Lexicon(file.get_tensor("keys")), pairs, *map(file.get_tensor, Meaning._fields[2:]))
