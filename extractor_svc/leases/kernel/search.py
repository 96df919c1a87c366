"""Finds the span that covers each key and time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from aislemap.kernels.decorators import INTS, WORDS, Pointer, exported

_KEY, _START, _END, _SLOTS = range(4)  # of a span
_AHEAD = 16  # rows; each one's spans lie anywhere in memory, and take that long to come


@intrinsic
def _prefetch(typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [address, number(0), number(3), number(1)])  # data to read, into every cache

    return types.void(array, types.int64), generate


@exported(WORDS, WORDS, WORDS, INTS, WORDS, INTS)
def find_spans(sizes: Pointer, keys: Pointer, times: Pointer, firsts: Pointer, spans: Pointer, found: Pointer) -> int:
    """Spans are sorted by key and start. A key is not negative, and shifted it gives its bucket among `firsts`."""
    rows, shift = sizes[0], sizes[1]
    for row in range(rows):
        _prefetch(firsts, keys[min(row + 2 * _AHEAD, rows - 1)] >> shift)
        coming = keys[min(row + _AHEAD, rows - 1)] >> shift
        low, high = firsts[coming] * _SLOTS, firsts[coming + 1] * _SLOTS
        for slot in (low, (low + high) // 2, high - 1):
            _prefetch(spans, slot)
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
