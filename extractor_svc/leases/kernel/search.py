"""Finds the span that covers each key and time."""

from aislemap.kernels.decorators import INTS, WORDS, Pointer, exported
from aislemap.kernels.words import prefetch

_KEY, _START, _END, _SLOTS = range(4)  # of a span
_AHEAD = 16  # rows; each one's spans lie anywhere in memory, and take that long to come


@exported(WORDS, WORDS, WORDS, INTS, WORDS, INTS)
def find_spans(sizes: Pointer, keys: Pointer, times: Pointer, firsts: Pointer, spans: Pointer, found: Pointer) -> int:
    """Spans are sorted by key and start. A key is not negative, and shifted it gives its bucket among `firsts`."""
    rows, shift = sizes[0], sizes[1]
    for row in range(rows):
        prefetch(firsts, keys[min(row + 2 * _AHEAD, rows - 1)] >> shift)
        coming = keys[min(row + _AHEAD, rows - 1)] >> shift
        low, high = firsts[coming] * _SLOTS, firsts[coming + 1] * _SLOTS
        for slot in (low, (low + high) // 2, high - 1):
            prefetch(spans, slot)
        key, time = keys[row], times[row]
        at, count = firsts[key >> shift], firsts[(key >> shift) + 1] - firsts[key >> shift]
        while count > 1:
            middle = (at + count // 2) * _SLOTS
            has_begun = (spans[middle + _KEY] < key) | (spans[middle + _KEY] == key) & (spans[middle + _START] <= time)
            at, count = at + has_begun * (count // 2), count - count // 2
        span = at * _SLOTS
        is_held = count and spans[span + _KEY] == key and spans[span + _START] <= time < spans[span + _END]
        found[row] = at if is_held else -1
    return 0
