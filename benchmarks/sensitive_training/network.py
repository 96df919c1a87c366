"""Learns each piece's evidence and context from its vector, through the score that the judge gives a text."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit

from aislemap.privacy.folding import Positions, fold, spans
from aislemap.privacy.sensitive_meaning import score, spread
from aislemap.privacy.sensitive_pieces import Lexicon
from benchmarks.sensitive_training.examples import HARMLESS
from taxonomy_svc.encoder import Floats

_HIDDEN, _BATCH, _STEPS = 128, 512, 3_000
_RATE, _DECAY, _OWN_RATE = 3e-3, 0.2, 0.2
_INPUT_SCALE, _DROPOUT, _OWN_DROPOUT = 12, 0.4, 0.4
_EVIDENCE_PENALTY, _CONTEXT_PENALTY = 0.1, 0.003
_PADDED = 0.15  # the share of examples that get a harmless text added, as a title pads its subject
_DOUBT = 0.7  # of a presumed label that the network is sure is wrong: unlisted sensitive words must not be unlearned


class Lessons(NamedTuple):
    """Examples, cut into pieces."""

    numbers: Positions
    starts_word: NDArray[np.bool_]
    firsts: Positions  # by example, as are the rest
    sizes: Positions
    is_sensitive: NDArray[np.bool_]
    is_presumed: NDArray[np.bool_]  # harmless only for want of a label
    shares: NDArray[np.float64]  # of the draws


def cut(examples: pl.DataFrame, lexicon: Lexicon) -> Lessons:
    pieces = lexicon.cut((folded := fold(examples["text"])).points)
    starts_word = np.zeros(len(pieces.numbers), bool)
    starts_word[pieces.word_firsts] = True
    sizes = np.bincount(folded.rows_at(pieces.starts), minlength=examples.height)
    is_sensitive, shares = examples["topic"].to_numpy() != HARMLESS, examples["share"].to_numpy() * (sizes > 0)
    is_presumed = examples["is_presumed"].to_numpy()
    return Lessons(pieces.numbers, starts_word, sizes.cumsum() - sizes, sizes, is_sensitive, is_presumed, shares)


def learned(lessons: Lessons, vectors: Floats, seed: int) -> Floats:
    """A column of evidence and one of context: a network's answer, plus a correction of each piece's own."""
    random = np.random.default_rng(seed)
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
        for shares in (lessons.shares, lessons.shares * ~lessons.is_sensitive)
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

        chances, slopes = _chances(weights, lessons.starts_word[within], sizes.sum(axis=1))
        errors = chances - lessons.is_sensitive[rows]
        errors *= 1 - _DOUBT * chances * lessons.is_presumed[rows]
        slopes *= np.repeat(errors, sizes.sum(axis=1))[:, None]
        slopes[:, 0] += (
            _EVIDENCE_PENALTY * expit(weights[:, 0] + 2) * lessons.is_sensitive[rows].repeat(sizes.sum(axis=1))
        )
        slopes[:, 1] += _CONTEXT_PENALTY * weights[:, 1]
        by_piece = np.stack([np.bincount(places, column) for column in slopes.T], axis=1).astype(np.float32)
        own_squares[numbers] += by_piece**2 * uses_own
        own[numbers] -= _OWN_RATE * by_piece * uses_own / np.sqrt(own_squares[numbers])
        by_unit = by_piece @ outer.T * (hidden > 0)
        gradients = [inputs.T @ by_unit, by_unit.sum(axis=0), hidden.T @ by_piece, by_piece.sum(axis=0)]
        optimiser.step(gradients, _RATE * min((step + 1) / 50, 1 - step / _STEPS))
    answers: Floats = np.maximum(vectors @ (inner * _INPUT_SCALE) + inner_bias, 0) @ outer + outer_bias + own
    return answers


def _chances(weights: Floats, starts_word: NDArray[np.bool_], sizes: Positions) -> tuple[Floats, Floats]:
    """That each text is sensitive, and its score's slope by each weight. The peak's near rivals share its slope."""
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
    return expit(score(peaks, np.add.reduceat(weights[:, 1], firsts), sizes)), slopes


class _AdamW:
    def __init__(self, layers: list[Floats]) -> None:
        self._states = [(layer, np.zeros_like(layer), np.zeros_like(layer)) for layer in layers]

    def step(self, gradients: list[Floats], rate: float) -> None:
        for (layer, mean, square), gradient in zip(self._states, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            layer -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * layer)
