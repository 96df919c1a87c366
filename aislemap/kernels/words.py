"""Reading bytes a word at a time."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from aislemap.kernels.decorators import Pointer, compiled, inlined

Span = tuple[int, int]


def _address(builder: Any, arguments: Any, shape: Any) -> Any:
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), shape.as_pointer())


def _load(builder: Any, arguments: Any, shape: Any) -> Any:
    return builder.load(_address(builder, arguments, shape), align=1)


def _spread(builder: Any, byte: Any, width: int) -> Any:
    block = ir.VectorType(ir.IntType(8), width)
    first = builder.insert_element(block(None), builder.trunc(byte, ir.IntType(8)), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _within(builder: Any, arguments: Any, low: Any, high: Any, width: int) -> Any:
    block = _load(builder, arguments, ir.VectorType(ir.IntType(8), width))
    above, most = builder.sub(block, _spread(builder, low, width)), _spread(builder, builder.sub(high, low), width)
    return builder.zext(builder.bitcast(builder.icmp_unsigned("<=", above, most), ir.IntType(width)), ir.IntType(64))


@intrinsic
def matches(typing: Any, data: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `at`, set where it equals `byte`. Numba has no vector compare of its own."""
    signature = types.int64(data, types.int64, types.int64)
    return signature, lambda _, builder, __, arguments: _within(builder, arguments, arguments[2], arguments[2], 64)


@intrinsic
def between(typing: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each of the 32 bytes from `at`, set where it is from `low` to `high`."""
    signature = types.int64(data, types.int64, types.int64, types.int64)
    return signature, lambda _, builder, __, arguments: _within(builder, arguments, arguments[2], arguments[3], 32)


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


@intrinsic
def _deposit(typing: Any, bits: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.bmi.pdep.64"), arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [address, number(0), number(3), number(1)])  # data to read, into every cache

    return types.void(array, types.int64), generate


@intrinsic
def read_file(typing: Any, data: Any, at: Any, count: Any, descriptor: Any, offset: Any) -> Any:
    """The C library's `pread`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = [builder.trunc(arguments[3], ir.IntType(32)), _address(builder, arguments, ir.IntType(8))]
        given += [arguments[2], arguments[4]]
        shape = ir.FunctionType(ir.IntType(64), [argument.type for argument in given])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, "pread"), given)

    return types.int64(data, *[types.int64] * 4), generate


@compiled
def below_first(bits: int) -> int:
    """All the bits below the lowest set one."""
    return (bits - 1) & ~bits


def _deposited_nth_bit(bits: int, n: int) -> int:
    return int(first_bit(_deposit(1 << n, bits)))


def _bisected_nth_bit(bits: int, n: int) -> int:
    at = 0
    for width in (32, 16, 8, 4, 2, 1):
        lower = bit_count((bits >> at) & ((1 << width) - 1))
        past = -int(n >= lower)
        at += width & past
        n -= lower & past
    return at


# AMD's first two Zen generations have the instruction, but as slow microcode.
_DEPOSITS = binding.get_host_cpu_features().get("bmi2") and binding.get_host_cpu_name() not in ("znver1", "znver2")
nth_bit = inlined(_deposited_nth_bit if _DEPOSITS else _bisected_nth_bit)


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
def find_near(data: Pointer, at: int, end: int, byte: int) -> int:
    """As `find`, and faster where the byte is seldom far."""
    found = between(data, at, byte, byte)
    return min(at + first_bit(found), end) if found else find(data, at + 32, end, byte)


@inlined
def is_at(data: Pointer, at: int, literals: Pointer, literal: int, length: int) -> bool:
    while length > 8 and word(data, at) == word(literals, literal):
        at, literal, length = at + 8, literal + 8, length - 8
    return bool(first_bit(word(data, at) ^ word(literals, literal)) >= 8 * length)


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
