"""Finds a line's end and its fields."""

from aislemap.kernels.decorators import Pointer, compiled, inlined
from aislemap.kernels.words import (
    Span,
    below_first,
    between,
    bit_count,
    find,
    find_near,
    first_bit,
    is_at,
    is_escaped,
    matches,
    nth_bit,
    trimmed,
)
from extractor_svc.kernel import memory as m
from extractor_svc.kernel.json_keys import json_value

NEWLINE, SPACE, QUOTE, DASH, COMMA, OPEN_BRACKET, CLOSE_BRACKET = b'\n "-,[]'
_SPECIAL = sum(1 << byte - SPACE for byte in b' ",[\\')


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


@inlined
def after_separator(start: int, blocks: Pointer, count: int) -> int:
    if count == 0:
        return start
    slot = 0
    while blocks[slot + 2] < count:
        slot += 2
    return start + slot * 32 + nth_bit(blocks[slot + 1], count - 1 - blocks[slot]) + 1


@compiled
def step_through(data: Pointer, at: int, end: int, plan: Pointer, literals: Pointer, spans: Pointer) -> int:
    """Notes each field's span, and gives how many it found. What follows the plan's last field is not looked at."""
    for number in range(plan[m.FIELDS]):
        step = m.STEPS + number * m.STEP_SLOTS
        literal, length, flags = plan[step], plan[step + 1], plan[step + 2]
        # Each field waits for the last one's end, so the usual case is kept to a search and an addition.
        found = between(data, at, literals[literal], literals[literal])
        first, last = at, at + first_bit(found) if found else find(data, at + 32, end, literals[literal])
        is_plain = last < end and is_at(data, last, literals, literal, length)
        at = last + length
        if not is_plain or (flags and (_is_special(data[first]) | _is_special(data[last - 1]))):
            first, last = _careful_step(data, first, end, plan[m.ESCAPES], literals, literal, length, flags)
            if first > end or (last == end and flags & m.CLOSED):
                return number
            at = min(last + length, end + 1)
        spans[2 * number], spans[2 * number + 1] = first, last
    return int(plan[m.FIELDS])


@inlined
def _is_special(byte: int) -> bool:
    """Whether some flag of a step concerns this byte, at the start or the end of a field."""
    return bool(_SPECIAL >> ((byte - SPACE) & 63) & (byte < SPACE + 64))


@compiled
def _careful_step(
    data: Pointer, at: int, end: int, escapes: int, literals: Pointer, literal: int, length: int, flags: int
) -> Span:
    while flags & m.PADDED and at < end and data[at] == SPACE:
        at += 1
    first = at
    if at < end and ((flags & m.QUOTES and data[at] == QUOTE) or (flags & m.BRACKETS and data[at] == OPEN_BRACKET)):
        at = _closer(data, at, end, literals[literal], escapes)
    at = find(data, at, end, literals[literal])
    while at < end and (
        not is_at(data, at, literals, literal, length)
        or (flags & m.CLOSED and escapes and is_escaped(data, first, at))
        or (flags & m.LISTED and data[at - 1] == COMMA)
    ):
        at = find(data, at + 1, end, literals[literal])
    return first, at


@compiled
def _closer(data: Pointer, first: int, end: int, separator: int, escapes: int) -> int:
    """The quote or bracket that closes a whole field. A lone opening one is plain text."""
    closer = QUOTE if data[first] == QUOTE else CLOSE_BRACKET
    at = find(data, first + 1, end, closer)
    while at < end:
        if escapes and is_escaped(data, first, at):
            pass
        elif data[at + 1] == separator or data[at + 1] < SPACE:
            return at
        elif data[at + 1] == QUOTE and closer == QUOTE:  # doubled, as in CSV
            at += 1
        at = find(data, at + 1, end, closer)
    return first


@inlined
def part_of(plan: Pointer, column: int) -> int:
    return int(plan[m.PARTS + column * m.PART_SLOTS])


@inlined
def rough_field(data: Pointer, line: Span, plan: Pointer, literals: Pointer, blocks: Pointer, part: int) -> Span:
    """As `field`, but one between separators is not trimmed, and runs on to the line's end."""
    if part >= 0 and plan[m.FIELD_END] >= 0:
        return after_separator(line[0], blocks, part), line[1]
    return field(data, line, plan, literals, blocks, part, 0)


@inlined
def field(data: Pointer, line: Span, plan: Pointer, literals: Pointer, blocks: Pointer, part: int, shift: int) -> Span:
    """A part's span, without the spaces and quotes around it. It is empty where the value is absent or `-`."""
    if part < 0:
        return line[0], line[0]
    if plan[m.SYNTAX] == m.JSON:
        first, last = json_value(data, line[0], line[1], literals, part)
    elif plan[m.SYNTAX] == m.STEPPED:
        first, last = blocks[2 * part], blocks[2 * part + 1]
        is_bracketed = last - first >= 2 and data[first] == OPEN_BRACKET and data[last - 1] == CLOSE_BRACKET
        if is_bracketed and plan[m.STEPS + part * m.STEP_SLOTS + 2] & m.BRACKETS:
            first, last = first + 1, last - 1
    else:
        first = after_separator(line[0], blocks, part + shift)
        while plan[m.SYNTAX] == m.SPACED and data[first] == SPACE:
            first += 1
        last = find_near(data, first, line[1], plan[m.SEPARATOR])
    first, last = trimmed(data, first, last)
    if last - first >= 2 and data[first] == QUOTE and data[last - 1] == QUOTE:
        first, last = trimmed(data, first + 1, last - 1)
    return (first, first) if last - first == 1 and data[first] == DASH else (first, last)
