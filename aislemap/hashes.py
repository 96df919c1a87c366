"""Keyed 64-bit hashes of many texts, which may be stored (Polars' own change between its releases), and their search.

No library hashes a column without a Python call for each text, which takes several times as long. A secret has 32
bytes. Changing the hash changes the format of stored consent lists.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aislemap.kernels.machine_code import Kernel

Hashes = NDArray[np.uint64]
_KERNEL = Kernel("aislemap.kernels", {"hash_texts": "hashes", "find_hashes": "hashes"})
_WORD_BYTES = 8


def lasting_hashes(texts: pl.Series, secret: bytes) -> Hashes:
    """For texts with no nulls."""
    return _hashes(texts.str.join("").cast(pl.Binary)[0], texts.str.len_bytes().to_numpy(), 0, secret)


def hashes_of_lines(lines: bytes, secret: bytes) -> Hashes:
    """The same for lines in UTF-8, each with its line feed."""
    return _hashes(
        lines, np.diff(np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")), prepend=-1) - 1, 1, secret
    )


def hash_positions(ordered: Hashes, wanted: Hashes) -> NDArray[np.int64]:
    """Where each first stands among the sorted ones, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    counts, found = np.array([len(wanted), len(ordered)]), np.empty(len(wanted), np.int64)
    _KERNEL.bound("find_hashes", counts, *map(np.ascontiguousarray, (ordered, wanted)), found)()
    return found


def _hashes(content: bytes, sizes: NDArray[Any], gap: int, secret: bytes) -> Hashes:
    padded, hashes = np.frombuffer(content + bytes(_WORD_BYTES), np.uint8), np.empty(len(sizes), np.uint64)
    counts, keys = np.array([len(sizes), gap]), np.frombuffer(secret, "<u8")
    _KERNEL.bound("hash_texts", counts, padded, sizes.astype(np.int64, copy=False), keys, hashes)()
    return hashes
