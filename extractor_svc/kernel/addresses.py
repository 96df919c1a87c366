"""Tells the texts that are IPv4 addresses."""

from aislemap.kernels.decorators import BYTES, WORDS, Pointer, exported
from aislemap.kernels.words import between, bit_count

_DOT, _ZERO, _NINE = b".09"
_TOO_LONG = len("255.255.255.255") + 1


@exported(WORDS, WORDS, BYTES, BYTES)
def mark_ipv4(sizes: Pointer, offsets: Pointer, text: Pointer, marks: Pointer) -> int:
    """Four groups of one to three digits, with dots between them."""
    for row in range(sizes[0]):
        first, size = offsets[row], min(offsets[row + 1] - offsets[row], _TOO_LONG)
        own = (1 << size) - 1
        dots, digits = between(text, first, _DOT, _DOT) & own, between(text, first, _ZERO, _NINE) & own
        is_grouped = (dots & digits << 1 & digits >> 1 == dots) & (
            digits & digits >> 1 & digits >> 2 & digits >> 3 == 0
        )
        marks[row] = (dots | digits == own) & (bit_count(dots) == 3) & is_grouped
    return 0
