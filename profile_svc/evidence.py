"""How much each thing that a subscriber does says about an interest, and how that fades into a weight."""

from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from aislemap.settings import Section
from profile_svc.facts import DAYS, Column

VIEW = 1.0
SITE_VISIT = 0.5
CART = 3.0
PURCHASE = 5.0
FEEDBACK = 3.0
LIVE_ACTIONS = {
    "view": VIEW,
    "search": 1.0,
    "copy": 1.0,
    "print": 1.0,
    "save": 2.0,
    "favourite": 3.0,
    "cart": CART,
    "purchase": PURCHASE,
}
HALF_WEIGHT = 3.0
"""The evidence at which a weight is one half."""
REPEAT_MICROSECONDS = 5_000_000
"""The same thing done again within this time is a redirect, a reload or a replay."""
MAX_DWELL_SECONDS = 1800.0
"""Longer than this, the tab was left open."""


class ProfileSettings(Section, frozen=True):
    """`[profile]`"""

    fade_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 30
    max_interests: Annotated[int, msgspec.Meta(gt=0)] = 200
    partitions: Annotated[int, msgspec.Meta(gt=0, le=256)] = 8


def dwell_factor(seconds: ArrayLike) -> Column:
    """1 under half a minute, 1.05 under a minute, and 1.1 from then on."""
    dwell = np.asarray(seconds)
    factors: Column = 1 + 0.05 * (dwell >= 30) + 0.05 * (dwell >= 60)
    return factors


@lru_cache(maxsize=8)
def fading(as_of: int, fade_days: float) -> Column:
    """By day number, the share of that day's evidence that is left: α / (α + Δt)."""
    shares: Column = fade_days / (fade_days + np.maximum(as_of - np.arange(DAYS), 0))
    return shares


def weight_of(evidence: ArrayLike) -> Column:
    """From 0 to 1, and rounded so that the order in which evidence was added up does not show."""
    positive = np.maximum(np.asarray(evidence, np.float64), 0)
    weights: Column = np.round(positive / (positive + HALF_WEIGHT), 6)
    return weights


def evidence_of(weight: Column) -> Column:
    """Undoes `weight_of`, taking a full weight as just short of it."""
    evidence: Column = HALF_WEIGHT * weight / np.maximum(1 - weight, 0.01)
    return evidence
