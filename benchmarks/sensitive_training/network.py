"""Learns each piece's evidence and context from its vector, through the score that the judge gives a text."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from aislemap.privacy.folding import Positions, fold, spans
from aislemap.privacy.sensitive_meaning import pair_keys, score, spread
from aislemap.privacy.sensitive_pieces import Keys, Lexicon
from benchmarks.sensitive_training.examples import HARMLESS
from taxonomy_svc.encoder import Floats

_HIDDEN, _BATCH, _STEPS = 128, 512, 2_500
_RATE, _DECAY, _OWN_RATE = 3e-3, 0.4, 0.3
_PAIR_RATE, _PAIR_DROPOUT = 0.3, 0.5
_INPUT_SCALE, _DROPOUT, _OWN_DROPOUT = 12, 0.25, 0.4
_EVIDENCE_PENALTY, _CONTEXT_PENALTY = 0.05, 0.0005
_PLAIN_FIT = 8
_PADDED = 0.25  # the share of examples that get a harmless text added, as a title pads its subject
_DOUBT = 0.9  # of a presumed label that the network is sure is wrong: unlisted sensitive words must not be unlearned


class Lessons(NamedTuple):
    """Examples, cut into pieces."""

    numbers: Positions
    starts_word: NDArray[np.bool_]
    firsts: Positions  # by example, as are the rest
    sizes: Positions
    topics: NDArray[np.int64]
    is_presumed: NDArray[np.bool_]  # harmless only for want of a label
    shares: NDArray[np.float64]  # of the draws


def cut(examples: pl.DataFrame, keys: Keys, is_used: NDArray[np.bool_]) -> Lessons:
    """Into the pieces that are used, by their numbers among all."""
    pieces = Lexicon(keys[is_used]).cut((folded := fold(examples["text"])).points)
    starts_word = np.zeros(len(pieces.numbers), bool)
    starts_word[pieces.word_firsts] = True
    sizes = np.bincount(folded.rows_at(pieces.starts), minlength=examples.height)
    return _lessons(examples, np.flatnonzero(is_used)[pieces.numbers], starts_word, sizes)


def whole(examples: pl.DataFrame, numbers: Positions) -> Lessons:
    """Each as one piece: `chest pain`, read whole, teaches `Brustschmerzen`."""
    return _lessons(examples, numbers, np.ones(len(numbers), bool), np.ones(len(numbers), np.intp))


def joined(*parts: Lessons) -> Lessons:
    lessons = Lessons(*map(np.concatenate, zip(*parts, strict=True)))
    return lessons._replace(firsts=lessons.sizes.cumsum() - lessons.sizes)


def _lessons(examples: pl.DataFrame, numbers: Positions, starts_word: NDArray[np.bool_], sizes: Positions) -> Lessons:
    shares, is_presumed = examples["share"].to_numpy() * (sizes > 0), examples["is_presumed"].to_numpy()
    return Lessons(
        numbers, starts_word, sizes.cumsum() - sizes, sizes, examples["topic"].to_numpy(), is_presumed, shares
    )


def plain_context(lessons: Lessons, vectors: Floats) -> tuple[Floats, float]:
    """Each piece's context, and a bias, by a linear model of the sum of a text's vectors.

    It errs elsewhere than the network does, so the mean of the two is better than either.
    """
    model = LogisticRegression(C=_PLAIN_FIT, max_iter=200)
    model.fit(summing(lessons, len(vectors)) @ vectors, lessons.topics != HARMLESS, lessons.shares)
    return vectors @ model.coef_[0], float(model.intercept_[0])


def summing(lessons: Lessons, piece_count: int) -> sparse.csr_array:
    """Times a value of each piece, it gives each example's, as context is summed."""
    shares, ends = np.repeat(1 / spread(lessons.sizes), lessons.sizes), np.append(0, lessons.sizes.cumsum())
    return sparse.csr_array((shares, lessons.numbers, ends), (len(lessons.sizes), piece_count))


def pairs_in(lessons: Lessons) -> NDArray[np.int64]:
    """The keys of the pairs of pieces that labelled examples hold, in order."""
    sizes = np.maximum(lessons.sizes - 1, 0) * ~lessons.is_presumed
    return np.unique(pair_keys(lessons.numbers)[spans(lessons.firsts, sizes)])


def learned(lessons: Lessons, vectors: Floats, pairs: NDArray[np.int64], seed: int) -> tuple[Floats, Floats]:
    """The weights of the pieces and of the pairs.

    A piece's evidence and context are a network's answer to its vector, plus a correction of its own.
    """
    keys = np.append(pair_keys(lessons.numbers), -1)
    keys[(lessons.firsts + lessons.sizes - 1)[lessons.sizes > 0]] = -1
    pair_at = np.where(np.isin(keys, pairs), pairs.searchsorted(keys), -1)
    of_pair, pair_squares = np.zeros(len(pairs), np.float32), np.ones(len(pairs), np.float32)
    random, is_sensitive = np.random.default_rng(seed), lessons.topics != HARMLESS
    shapes = (vectors.shape[1], _HIDDEN), (_HIDDEN,), (_HIDDEN, 2), (2,)
    layers = [random.standard_normal(shape, np.float32) * np.float32(0.03) for shape in shapes]
    inner, inner_bias, outer, outer_bias = layers
    optimiser = _AdamW(layers)
    own, own_squares = np.zeros((len(vectors), 2), np.float32), np.ones((len(vectors), 2), np.float32)
    masks = (random.random((1 << 14, vectors.shape[1]), np.float32) > _DROPOUT) * np.float32(
        _INPUT_SCALE / (1 - _DROPOUT)
    )
    drawn, pads = (
        random.choice(len(shares), (_STEPS, _BATCH), p=shares / shares.sum())
        for shares in (lessons.shares, lessons.shares * ~is_sensitive)
    )
    for step, (rows, pad) in enumerate(zip(drawn, pads, strict=True)):
        sizes = np.stack([lessons.sizes[rows], lessons.sizes[pad] * (random.random(_BATCH) < _PADDED)], axis=1)
        within = spans(np.stack([lessons.firsts[rows], lessons.firsts[pad]], axis=1).ravel(), sizes.ravel())
        numbers, places = np.unique(lessons.numbers[within], return_inverse=True)
        inputs = vectors[numbers]
        inputs *= masks[random.integers(len(masks) - len(numbers)) :][: len(numbers)]
        hidden = np.maximum(inputs @ inner + inner_bias, 0)
        uses_own = random.random((len(numbers), 1)) > _OWN_DROPOUT
        weights = (hidden @ outer + outer_bias + own[numbers] * uses_own)[places]

        paired = np.flatnonzero((pair_at[within] >= 0) & (random.random(len(within)) > _PAIR_DROPOUT))
        used, in_row = pair_at[within[paired]], np.repeat(np.arange(_BATCH), sizes.sum(axis=1))[paired]
        scores, slopes = _scores(weights, lessons.starts_word[within], sizes.sum(axis=1))
        chances = expit(scores + np.bincount(in_row, of_pair[used], _BATCH))
        errors = chances - is_sensitive[rows]
        errors *= 1 - _DOUBT * chances * lessons.is_presumed[rows]
        pair_squares[used] += errors[in_row] ** 2
        of_pair[used] -= _PAIR_RATE * errors[in_row] / np.sqrt(pair_squares[used])
        slopes *= np.repeat(errors, sizes.sum(axis=1))[:, None]
        slopes[:, 0] += _EVIDENCE_PENALTY * expit(weights[:, 0] + 2) * is_sensitive[rows].repeat(sizes.sum(axis=1))
        slopes[:, 1] += _CONTEXT_PENALTY * weights[:, 1]
        by_piece = np.stack([np.bincount(places, column) for column in slopes.T], axis=1).astype(np.float32)
        own_squares[numbers] += by_piece**2 * uses_own
        own[numbers] -= _OWN_RATE * by_piece * uses_own / np.sqrt(own_squares[numbers])
        by_unit = by_piece @ outer.T * (hidden > 0)
        gradients = [inputs.T @ by_unit, by_unit.sum(axis=0), hidden.T @ by_piece, by_piece.sum(axis=0)]
        optimiser.step(gradients, _RATE * min((step + 1) / 50, 1 - step / _STEPS))
    answers = np.maximum(vectors @ (inner * _INPUT_SCALE) + inner_bias, 0) @ outer + outer_bias + own
    return answers, of_pair


def _scores(weights: Floats, starts_word: NDArray[np.bool_], sizes: Positions) -> tuple[Floats, Floats]:
    """Each text's score, and its slope by each weight. The peak's near rivals share its slope."""
    firsts, word_firsts = sizes.cumsum() - sizes, np.flatnonzero(starts_word)
    word_sizes, first_words = np.diff(word_firsts, append=len(weights)), word_firsts.searchsorted(firsts)
    word_counts = np.diff(first_words, append=len(word_firsts))
    evidence = np.add.reduceat(weights[:, 0], word_firsts) / np.sqrt(word_sizes)
    peaks = np.maximum.reduceat(evidence, first_words)
    shares = np.exp(evidence - np.repeat(peaks, word_counts))
    shares /= np.repeat(np.add.reduceat(shares, first_words), word_counts)
    slopes = np.stack(
        [np.repeat(shares / np.sqrt(word_sizes), word_sizes), np.repeat(1 / spread(sizes), sizes)], axis=1
    )
    return score(peaks, np.add.reduceat(weights[:, 1], firsts), sizes), slopes


class _AdamW:
    def __init__(self, layers: list[Floats]) -> None:
        self._states = [(layer, np.zeros_like(layer), np.zeros_like(layer)) for layer in layers]

    def step(self, gradients: list[Floats], rate: float) -> None:
        for (layer, mean, square), gradient in zip(self._states, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            layer -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * layer)
