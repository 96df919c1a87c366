"""Finds many numbers in a sorted array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def positions(ordered: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """Where each first stands, or -1."""
    at = np.full(len(wanted), -1)
    if len(ordered):
        # Searches in order stay in the cache.
        order = slice(None) if (wanted[1:] >= wanted[:-1]).all() else wanted.argsort()
        at[order] = ordered.searchsorted(wanted[order])
        at[ordered.take(at, mode="clip") != wanted] = -1
    return at
