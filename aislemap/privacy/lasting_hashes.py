"""Keyed 64-bit hashes of a column of texts, which may be stored: Polars' own change between its releases.

No library hashes a column without a Python call for each text, which takes several times as long.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_Words = NDArray[np.uint64]
_WORD_BYTES = 8
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(_WORD_BYTES + 1)], np.uint64)
_CHUNK_ROWS = 1 << 14  # so that the arrays stay in the processor's cache


def lasting_hashes(texts: pl.Series, secret: bytes) -> _Words:
    """For texts with no nulls, and a secret of 32 bytes. Changing this changes the format of stored consent lists."""
    keys = np.frombuffer(secret, "<u8")
    chunks = (_hashes(texts.slice(first, _CHUNK_ROWS), keys) for first in range(0, len(texts), _CHUNK_ROWS))
    return np.concatenate([np.zeros(0, np.uint64), *chunks])


def _hashes(texts: pl.Series, keys: _Words) -> _Words:
    sizes = texts.str.len_bytes().to_numpy().astype(np.int64)
    joined = texts.str.join("").cast(pl.Binary)[0] + bytes(_WORD_BYTES)
    word_at: _Words = np.ndarray(len(joined) - _WORD_BYTES + 1, "<u8", joined, strides=(1,))
    starts, hashes = sizes.cumsum() - sizes, sizes.astype(np.uint64) * (keys[0] | 1) ^ keys[1]
    shortest = sizes.min()
    for offset in range(0, sizes.max(), _WORD_BYTES):
        rows = slice(None) if offset < shortest else np.flatnonzero(sizes > offset)
        words = word_at[starts[rows] + offset] & _FIRST_BYTES[np.minimum(sizes[rows] - offset, _WORD_BYTES)]
        hashes[rows] = _mixed(hashes[rows] ^ words, keys[2])
    return np.asarray(hashes ^ keys[3])


def _mixed(words: _Words, key: np.uint64) -> _Words:
    """SplitMix64's finaliser, with a key between its two rounds."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= (words >> 27) ^ key
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words
