"""Keyed 64-bit hashes of many texts, which may be stored: Polars' own change between its releases.

No library hashes a column without a Python call for each text, which takes several times as long. A secret has 32
bytes. Changing the hash changes the format of stored consent lists.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

_Words = NDArray[np.uint64]
_WORD_BYTES = 8
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(_WORD_BYTES + 1)], np.uint64)


def lasting_hashes(texts: pl.Series, secret: bytes) -> _Words:
    """For texts with no nulls."""
    if texts.is_empty():
        return np.zeros(0, np.uint64)
    sizes = texts.str.len_bytes().to_numpy().astype(np.int64)
    return _hashes(texts.str.join("").cast(pl.Binary)[0], sizes, 0, secret)


def hashes_of_lines(lines: bytes, secret: bytes) -> _Words:
    """The same for one line or more in UTF-8, each with its line feed."""
    is_end, width = np.frombuffer(lines, np.uint8) == ord("\n"), lines.index(b"\n") + 1
    if np.count_nonzero(is_end) * width == len(lines) and is_end[width - 1 :: width].all():
        sizes = np.full(len(lines) // width, width - 1)
    else:
        sizes = np.diff(np.flatnonzero(is_end), prepend=-1) - 1
    return _hashes(lines, sizes, 1, secret)


def _hashes(content: bytes, sizes: NDArray[Any], gap: int, secret: bytes) -> _Words:
    """The texts follow one another, with `gap` bytes after each."""
    keys, hashes = np.frombuffer(secret, "<u8"), np.empty(len(sizes), np.uint64)
    word_at: _Words = np.ndarray(len(content) + 1, "<u8", content + bytes(_WORD_BYTES), strides=(1,))
    shortest, longest = sizes.min(), sizes.max()
    starts: Any
    if shortest == longest:  # as most lists of IDs are; a stride is several times as fast as a gather
        starts, sizes = slice(0, len(sizes) * (longest + gap), longest + gap), sizes[:1]
    else:
        starts = (sizes + gap).cumsum() - sizes - gap
    hashes[:] = sizes.astype(np.uint64) * (keys[0] | 1) ^ keys[1]
    for offset in range(0, longest, _WORD_BYTES):
        rows = slice(None) if offset < shortest else np.flatnonzero(sizes > offset)
        words = word_at[offset:][starts if offset < shortest else starts[rows]]
        if offset + _WORD_BYTES > shortest:
            words = words & _FIRST_BYTES.take(sizes[rows] - offset, mode="clip")
        hashes[rows] = _mixed(hashes[rows] ^ words, keys[2])
    hashes ^= keys[3]
    return hashes


def _mixed(words: _Words, key: np.uint64) -> _Words:
    """SplitMix64's finaliser, with a key between its two rounds."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= (words >> 27) ^ key
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words
