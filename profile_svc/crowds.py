"""Counts that say how large a crowd is, and nothing about any one subscriber in it."""

import random
from collections.abc import Iterable

import numpy as np

from aislemap.ports.profile import MIN_SHOWN
from aislemap.privacy.pseudonyms import Pseudonyms
from profile_svc.facts import Column

NOISE = 3.0
"""The standard deviation of each layer of noise, in subscribers."""


def rounded(counts: Column) -> Column:
    """To the nearest ten, or 0 where there are too few to show."""
    return np.where(counts < MIN_SHOWN, 0, (counts + MIN_SHOWN // 2) // MIN_SHOWN * MIN_SHOWN)


def blurred(count: int, key: Pseudonyms, layers: Iterable[object]) -> int | None:
    """The count with a layer of noise for each seed, rounded; None if too few.

    The noise is a secret function of its seeds, so asking again does not average it away.
    """
    noisy = count + sum(random.Random(key.of(str(seed))).gauss(0, NOISE) for seed in layers)
    return None if count < MIN_SHOWN else int(rounded(np.array(round(noisy)))) or None
