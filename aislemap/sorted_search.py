"""Finds many numbers in a sorted array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ESTIMATES, _WINDOW = 3, 16  # after which nearly every hash of ten million lies in the window


def positions(ordered: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """Where each first stands, or -1."""
    at = np.full(len(wanted), -1)
    if len(ordered):
        # Searches in order stay in the cache.
        order = slice(None) if (wanted[1:] >= wanted[:-1]).all() else wanted.argsort()
        at[order] = ordered.searchsorted(wanted[order])
        at[ordered.take(at, mode="clip") != wanted] = -1
    return at


def hash_positions(ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[Any]:
    """The same for hashes. They are spread evenly, so a value tells its place with a few reads from memory."""
    if not len(ordered):
        return positions(ordered, wanted)
    density = len(ordered) / 2**64
    at = (wanted * density).astype(np.int64)
    for _ in range(_ESTIMATES):
        at += ((wanted - ordered.take(at, mode="clip")).view(np.int64) * density).astype(np.int64)
    at -= _WINDOW // 2
    step = _WINDOW
    while step := step // 2:
        at += (ordered.take(at + (step - 1), mode="clip") < wanted) * step
    found = ordered.take(at, mode="clip")
    missed = np.flatnonzero((ordered.take(at - 1, mode="clip") >= wanted) | (found < wanted))
    at[found != wanted] = -1
    at[missed] = positions(ordered, wanted[missed])
    return at
