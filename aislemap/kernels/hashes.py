"""Keyed hashes of texts, and the search among sorted hashes."""

from numba import int64, uint64

from aislemap.kernels.decorators import BYTES, UNSIGNED, WORDS, Pointer, exported, inlined
from aislemap.kernels.words import prefetch, word

_ESTIMATES, _WINDOW = 4, 16  # after which most hashes of ten million lie in the window
_GROUP = 64  # rows, which wait for memory together


@inlined
def _mixed(bits: int, key: int) -> int:
    """SplitMix64's finaliser, with a key between its two rounds."""
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27) ^ key) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)  # type: ignore[no-any-return]


@exported(WORDS, BYTES, WORDS, UNSIGNED, UNSIGNED)
def hash_texts(counts: Pointer, content: Pointer, sizes: Pointer, keys: Pointer, hashes: Pointer) -> int:
    """The texts follow one another, with a gap after each, and a word's room after the last."""
    rows, gap, start = counts[0], counts[1], 0
    for row in range(rows):
        size = sizes[row]
        digest = uint64(size) * (keys[0] | uint64(1)) ^ keys[1]
        for at in range(0, size, 8):
            spare_bits = uint64(8 * max(at + 8 - size, 0))
            digest = _mixed(digest ^ uint64(word(content, start + at)) << spare_bits >> spare_bits, keys[2])
        hashes[row] = digest ^ keys[3]
        start += size + gap
    return 0


@inlined
def _share(digest: int) -> int:
    return int(int64(digest >> uint64(33)))


@inlined
def _first_equal(ordered: Pointer, count: int, digest: int, near: int) -> int:
    reach = _WINDOW // 2
    while (near >= reach and ordered[near - reach] >= digest) or (
        near + reach < count and ordered[near + reach] < digest
    ):
        reach *= 4
    before, left = max(near - reach, -1), min(near + reach, count) - max(near - reach, -1)
    while left > 1:
        before += (ordered[before + left // 2] < digest) * (left // 2)
        left -= left // 2
    return before + 1 if before + 1 < count and ordered[before + 1] == digest else -1


@exported(WORDS, UNSIGNED, UNSIGNED, WORDS)
def find_hashes(counts: Pointer, ordered: Pointer, wanted: Pointer, found: Pointer) -> int:
    """Hashes are spread evenly, so a value tells its place. Neither array is empty."""
    rows, count = counts[0], counts[1]
    for first in range(0, rows, _GROUP):
        last = min(first + _GROUP, rows)
        for estimate in range(_ESTIMATES):
            for row in range(first, last):
                at = found[row] if estimate else 0
                at += (_share(wanted[row]) - _share(ordered[at])) * count >> 31
                found[row] = at = min(max(at, 0), count - 1)
                prefetch(ordered, at)
        for row in range(first, last):
            found[row] = _first_equal(ordered, count, wanted[row], found[row])
    return 0
