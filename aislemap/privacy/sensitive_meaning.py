"""Judges the words that no list holds, by weights on their character n-grams.

The weights are distilled from a multilingual sentence model by `benchmarks/sensitive_training.py`.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from aislemap.privacy.folding import LETTER, SPACE, Points, Positions, kinds_of
from aislemap.storage.filesystem import check_format

MODEL_FILE = Path(__file__).with_suffix(".safetensors")
MODEL_FORMAT = 1
SLOT_BITS, TOPIC_SLOT_BITS = 21, 16
_LONGEST_GRAM = 6
_MIX = np.uint32(0x9E3779B1)


def word_starts(points: Points) -> Positions:
    """A word starts at the space before it."""
    return np.flatnonzero((points[:-1] == SPACE) & (kinds_of(points[1:]) == LETTER))


def gram_slots(points: Points) -> Iterator[NDArray[np.uint32]]:
    """For each length, the slot of the n-gram at each position; slot 0 where it would leave its word."""
    following = np.concatenate([points, np.zeros(_LONGEST_GRAM, np.uint32)])
    is_letter = kinds_of(following) == LETTER
    digests, inside = points * _MIX, np.ones(len(points), bool)
    for length in range(2, _LONGEST_GRAM + 1):
        last = slice(length - 1, length - 1 + len(points))
        digests = ((digests >> 15) ^ digests ^ following[last]) * _MIX
        if length > 2:
            yield (digests >> (32 - SLOT_BITS)) * inside
        inside &= is_letter[last]


class Meaning(NamedTuple):
    weights: NDArray[np.int8]  # by slot
    topic_weights: NDArray[np.int8]  # by a slot's first bits, a column for each shipped topic
    threshold: int
    unspaced_words: dict[str, list[str]]  # by topic: Chinese and the like have too few n-grams, and are listed whole

    def find(self, points: Points) -> tuple[Positions, NDArray[np.int64]]:
        """Where each sensitive word starts, and its topic's bit."""
        if not len(starts := word_starts(points)):
            return starts, starts
        slots = list(gram_slots(points))
        scores = np.zeros(len(points), np.int16)
        for each in slots:
            scores += self.weights.take(each)
        chosen = np.flatnonzero(np.add.reduceat(scores, starts, dtype=np.int32) >= self.threshold)
        sizes = np.diff(starts, append=len(points))[chosen]
        offsets = sizes.cumsum() - sizes
        within = np.repeat(starts[chosen] - offsets, sizes) + np.arange(sizes.sum())
        votes = np.sum([self.topic_weights[each[within] >> (SLOT_BITS - TOPIC_SLOT_BITS)] for each in slots], axis=0)
        return starts[chosen], 1 << np.add.reduceat(votes, offsets).argmax(axis=1)


@cache
def shipped_meaning() -> Meaning:
    with safe_open(MODEL_FILE, framework="np") as file:
        about = file.metadata()
        check_format(MODEL_FILE, int(about["format"]), MODEL_FORMAT)
        weights, topic_weights = file.get_tensor("weights"), file.get_tensor("topic_weights")
        return Meaning(weights, topic_weights, int(about["threshold"]), json.loads(about["unspaced_words"]))
