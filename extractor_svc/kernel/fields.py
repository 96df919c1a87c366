"""Finds a line's end and its fields."""

from extractor_svc.kernel import memory as m
from extractor_svc.kernel.words import (
    Pointer,
    below_first,
    bit_count,
    compiled,
    find,
    first_bit,
    inlined,
    matches,
    nth_bit,
)

NEWLINE, SPACE, QUOTE, BACKSLASH, DASH, COLON, COMMA, OPEN_BRACE, CLOSE_BRACE = b'\n "\\-:,{}'


@inlined
def split_line(data: Pointer, start: int, separator: int, spaced: bool, blocks: Pointer) -> tuple[int, int]:
    """The line's end and its number of fields. Notes each 64 bytes' separators, and how many came before."""
    at, slot, count, after_space = start, 0, 0, 1
    while True:
        ends = matches(data, at, NEWLINE)
        separators = matches(data, at, separator)
        if spaced:
            separators, after_space = separators & ~(separators << 1 | after_space), (separators >> 63) & 1
        separators &= below_first(ends)
        blocks[slot], blocks[slot + 1] = count, separators
        count += bit_count(separators)
        slot += 2
        if ends:
            blocks[slot] = count
            return at + first_bit(ends), count + 1
        at += 64


@compiled
def field(
    data: Pointer, start: int, end: int, plan: Pointer, keys: Pointer, blocks: Pointer, column: int, shift: int
) -> tuple[int, int]:
    """A column's span, without the spaces and quotes around it. It is empty where the value is absent or `-`."""
    position = plan[m.POSITIONS + column]
    if position < 0:
        return start, start
    if plan[m.SYNTAX] == m.JSON:
        first, last = _json_value(data, start, end, keys, column * m.KEY_BYTES, position)
    else:
        first = after_separator(start, blocks, position + shift)
        while plan[m.SYNTAX] == m.SPACED and data[first] == SPACE:
            first += 1
        last = find(data, first, end, plan[m.SEPARATOR])
    first, last = trimmed(data, first, last)
    if last - first >= 2 and data[first] == QUOTE and data[last - 1] == QUOTE:
        first, last = trimmed(data, first + 1, last - 1)
    return (first, first) if last - first == 1 and data[first] == DASH else (first, last)


@compiled
def trimmed(data: Pointer, first: int, last: int) -> tuple[int, int]:
    while first < last and data[first] <= SPACE:
        first += 1
    while first < last and data[last - 1] <= SPACE:
        last -= 1
    return first, last


@inlined
def after_separator(start: int, blocks: Pointer, count: int) -> int:
    if count == 0:
        return start
    slot = 0
    while blocks[slot + 2] < count:
        slot += 2
    return start + slot * 32 + nth_bit(blocks[slot + 1], count - 1 - blocks[slot]) + 1


@compiled
def _json_value(data: Pointer, start: int, end: int, keys: Pointer, key: int, length: int) -> tuple[int, int]:
    # A quote inside a string is escaped, so `"key"` and a colon can only be a key.
    for at in range(start, end - length, 64):
        found = matches(data, at, QUOTE) & matches(data, at + 1, keys[key + 1]) & matches(data, at + length - 1, QUOTE)
        while found:
            here = at + first_bit(found)
            found &= found - 1
            same = 2
            while same < length and data[here + same] == keys[key + same]:
                same += 1
            if same == length and here + length < end:
                colon = trimmed(data, here + length, end)[0]
                if data[colon] == COLON and data[here - 1] != BACKSLASH:
                    return _json_scalar(data, trimmed(data, colon + 1, end)[0], end)
    return start, start


@compiled
def _json_scalar(data: Pointer, first: int, end: int) -> tuple[int, int]:
    if data[first] != QUOTE:
        last = min(find(data, first, end, COMMA), find(data, first, end, CLOSE_BRACE))
        return (first, last) if 48 <= data[first] <= 57 else (first, first)
    last = first
    while last < end:
        last = find(data, last + 1, end, QUOTE)
        escapes = 0
        while data[last - 1 - escapes] == BACKSLASH:
            escapes += 1
        if escapes % 2 == 0:
            break
    return first + 1, last
