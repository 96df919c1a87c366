"""Weighs the evidence. A small network, fitted on held-out steps, learns what counts in the data at hand."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from aislemap.ordering import run_starts
from recommender_svc.nextstep.evidence import FEATURES, KINDS, Candidates
from recommender_svc.ragged import Array

MIN_STEPS = 200
_HIDDEN = 24
_UPDATES, _BATCH_CASES, _MOST_PASSES = 1500, 48, 12
_RATE, _DECAY = 0.02, 0.01
_RIVAL_SHARE = 0.15
_SHARE_SCALE = 200
_SCALES = np.array([_SHARE_SCALE if name in KINDS or name == "repeats" else 1 for name in FEATURES], np.float32)
PRIOR = np.array([KINDS[name].weight if name in KINDS else 0 for name in FEATURES], np.float32)


def inputs(features: Array) -> Array:
    scaled: Array = features * _SCALES[:, None]
    scaled += 1
    return np.log(scaled, out=scaled)


class Blend(NamedTuple):
    linear: Array
    hidden: Array
    biases: Array
    outputs: Array

    @classmethod
    def prior(cls) -> "Blend":
        hidden = np.random.default_rng(0).normal(0, 0.15, (_HIDDEN, len(FEATURES))).astype(np.float32)
        return cls(PRIOR.copy(), hidden, np.zeros((_HIDDEN, 1), np.float32), np.zeros(_HIDDEN, np.float32))

    @classmethod
    def unpacked(cls, arrays: Mapping[str, Array]) -> "Blend":
        return cls(*(arrays[f"blend.{name}"] for name in cls._fields))

    def packed(self) -> dict[str, Array]:
        return {f"blend.{name}": array for name, array in self._asdict().items()}

    def forward(self, given: Array) -> tuple[Array, Array]:
        """The logit of each candidate, and the hidden layer."""
        active = self.hidden @ given
        active += self.biases
        np.maximum(active, 0, out=active)
        return self.linear @ given + self.outputs @ active, active


def softmax(logits: Array, cases: Array) -> Array:
    """The chance of each candidate among those of its case."""
    heads = np.flatnonzero(run_starts(cases))
    lengths = np.diff(heads, append=len(cases))
    chances: Array = np.exp(logits - np.maximum.reduceat(logits, heads).repeat(lengths))
    chances /= np.add.reduceat(chances, heads).repeat(lengths)
    return chances


class _Lesson(NamedTuple):
    given: Array
    cases: Array
    right: Array
    offsets: Array  # the log of how many candidates each stands for


def fit(examples: Iterable[tuple[Candidates, Array]]) -> tuple[Blend, int]:
    """From candidates and each case's true next item: the blend, and the number of steps that it rests on."""
    random = np.random.default_rng(0)
    lessons = [lesson for candidates, truth in examples for lesson in _lessons(candidates, truth, random)]
    blend, steps = Blend.prior(), sum(len(lesson.right) for lesson in lessons)
    if steps < MIN_STEPS:
        return blend, 0
    # Centred inputs train far faster; the shift is folded into the biases afterwards.
    centre = np.mean([lesson.given.mean(axis=1, keepdims=True) for lesson in lessons], axis=0)
    for lesson in lessons:
        np.subtract(lesson.given, centre, out=lesson.given)
    updates = min(_UPDATES, _MOST_PASSES * len(lessons))
    order = np.concatenate([random.permutation(len(lessons)) for _ in range(_MOST_PASSES)])[:updates]
    means, squares = ([np.zeros_like(part) for part in blend] for _ in range(2))
    for update, lesson_number in enumerate(order, 1):
        rate = _RATE * (1 - update / (updates + 1))
        gradients = _gradients(blend, lessons[lesson_number])
        for part, gradient, mean, square in zip(blend, gradients, means, squares, strict=True):  # AdamW
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            step = mean / (1 - 0.9**update) / (np.sqrt(square / (1 - 0.99**update)) + 1e-6)
            part -= rate * (step + _DECAY * part)
    return blend._replace(biases=blend.biases - blend.hidden @ centre), steps


def _lessons(candidates: Candidates, truth: Array, random: "np.random.Generator") -> Iterable[_Lesson]:
    """Batches of the cases whose answer is a candidate. A sample of the weak rivals stands for them all."""
    right = candidates.items == truth[candidates.cases]
    if not right.any():
        return
    given = inputs(candidates.features)
    answerable = np.bincount(candidates.cases[right], minlength=len(truth)) > 0
    kept_share = np.clip(50 * softmax(PRIOR @ given / 2, candidates.cases), _RIVAL_SHARE, 1)
    kept = np.flatnonzero(answerable[candidates.cases] & (right | (random.random(len(right)) < kept_share)))
    offsets = np.where(right, 0, -np.log(kept_share))
    batches = (answerable.cumsum() - 1)[candidates.cases[kept]] // _BATCH_CASES
    for rows in np.split(kept, np.flatnonzero(run_starts(batches))[1:]):
        yield _Lesson(given.take(rows, 1), candidates.cases[rows], np.flatnonzero(right[rows]), offsets[rows])


def _gradients(blend: Blend, lesson: _Lesson) -> Blend:
    """Of the cross-entropy of the true next items."""
    logits, active = blend.forward(lesson.given)
    errors = softmax(logits + lesson.offsets, lesson.cases)
    errors[lesson.right] -= 1
    errors /= _BATCH_CASES
    inner = (active > 0) * errors
    outputs = blend.outputs[:, None]
    hidden, biases = outputs * (inner @ lesson.given.T), outputs * inner.sum(axis=1, keepdims=True)
    return Blend(lesson.given @ errors, hidden, biases, active @ errors)
