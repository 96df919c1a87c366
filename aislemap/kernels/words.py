"""Reading bytes a word at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from aislemap.kernels.decorators import Pointer, compiled, inlined

Span = tuple[int, int]


def _address(builder: Any, arguments: Any, shape: Any) -> Any:
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), shape.as_pointer())


def _load(builder: Any, arguments: Any, shape: Any) -> Any:
    return builder.load(_address(builder, arguments, shape), align=1)


@intrinsic
def matches(typing: Any, data: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `at`, set where it equals `byte`. Numba has no vector compare of its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), 64)
        first = builder.insert_element(block(None), builder.trunc(arguments[2], ir.IntType(8)), ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        return builder.bitcast(builder.icmp_unsigned("==", _load(builder, arguments, block), wanted), ir.IntType(64))

    return types.int64(data, types.int64, types.int64), generate


@intrinsic
def word(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `at`, the first lowest."""
    return types.int64(data, types.int64), lambda _, builder, __, arguments: _load(builder, arguments, ir.IntType(64))


@intrinsic
def put_word(typing: Any, data: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(builder, arguments, ir.IntType(64)), align=1)

    return types.void(data, types.int64, types.int64), generate


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def first_bit(typing: Any, bits: Any) -> Any:
    """64 where there is none."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


@compiled
def below_first(bits: int) -> int:
    """All the bits below the lowest set one."""
    return (bits - 1) & ~bits


@compiled
def nth_bit(bits: int, n: int) -> int:
    at = 0
    for width in (32, 16, 8, 4, 2, 1):
        lower = bit_count((bits >> at) & ((1 << width) - 1))
        past = -int(n >= lower)
        at += width & past
        n -= lower & past
    return at


@compiled
def copy(source: Pointer, first: int, last: int, target: Pointer, to: int) -> bool:
    """Copies whole words, so up to seven bytes too many, and tells whether all that it copied is ASCII."""
    seen = 0
    while first < last:
        seen |= word(source, first)
        put_word(target, to, word(source, first))
        first, to = first + 8, to + 8
    return (seen >> 7) & 0x0101010101010101 == 0


@inlined
def find(data: Pointer, at: int, end: int, byte: int) -> int:
    """The first such byte before `end`, or else `end`."""
    while at < end:
        found = matches(data, at, byte)
        if found:
            return min(at + first_bit(found), end)
        at += 64
    return end


@inlined
def is_at(data: Pointer, at: int, literals: Pointer, literal: int, length: int) -> bool:
    same = 0
    while same < length and data[at + same] == literals[literal + same]:
        same += 1
    return same == length


@inlined
def trimmed(data: Pointer, first: int, last: int) -> Span:
    while first < last and data[first] <= 32:
        first += 1
    while first < last and data[last - 1] <= 32:
        last -= 1
    return first, last


@inlined
def is_escaped(data: Pointer, first: int, at: int) -> bool:
    """Whether an odd number of backslashes stands before this byte."""
    run = at
    while run > first and data[run - 1] == 92:
        run -= 1
    return (at - run) % 2 == 1
