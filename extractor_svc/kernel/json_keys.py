"""Finds a value in a line of JSON by searching for its key, without parsing the rest."""

from aislemap.kernels.decorators import Pointer, compiled
from aislemap.kernels.words import Span, find, first_bit, is_at, is_escaped, matches, trimmed

QUOTE, BACKSLASH, COLON, OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET = b'"\\:{}['


@compiled
def json_value(data: Pointer, at: int, end: int, literals: Pointer, path: int) -> Span:
    """A path is a byte that says whether depth matters, each key's length and quoted text, and a zero."""
    exact, key = literals[path], path + 1
    while literals[key]:
        at = _member(data, at, end, literals, key + 1, literals[key] + 0, exact)
        while at < end and data[at] == OPEN_BRACKET:  # an array stands for its first element
            at = trimmed(data, at + 1, end)[0]
        key += literals[key] + 1
        if at == end or (literals[key] and data[at] != OPEN_BRACE):
            return end, end
    if data[at] != QUOTE:
        last = at
        while 48 <= data[at] <= 57 and (43 <= data[last] <= 57 or data[last] | 32 == 101) and data[last] != 44:
            last += 1
        return at, last
    last = find(data, at + 1, end, QUOTE)
    while last < end and is_escaped(data, at, last):
        last = find(data, last + 1, end, QUOTE)
    return at + 1, last


@compiled
def _member(data: Pointer, start: int, end: int, literals: Pointer, key: int, length: int, exact: int) -> int:
    # A quote inside a string is escaped, so `"key"` and a colon can only be a key.
    for at in range(start, end - length, 64):
        found = matches(data, at, QUOTE) & matches(data, at + 1, literals[key + 1])
        found &= matches(data, at + length - 1, QUOTE)
        while found:
            here = at + first_bit(found)
            found &= found - 1
            if here + length < end and is_at(data, here + 2, literals, key + 2, length - 3):
                colon = trimmed(data, here + length, end)[0]
                is_key = data[colon] == COLON and data[here - 1] != BACKSLASH
                if is_key and (not exact or _is_own_key(data, start, here)):
                    return trimmed(data, colon + 1, end)[0]
    return end


@compiled
def _is_own_key(data: Pointer, at: int, key: int) -> bool:
    """Whether the key belongs to the object that starts here, and not to one inside or after it."""
    depth, in_string = 0, False
    while at < key:
        if data[at] == BACKSLASH:
            at += 1
        elif data[at] == QUOTE:
            in_string = not in_string
        elif not in_string and data[at] in (OPEN_BRACE, CLOSE_BRACE):
            depth += 1 if data[at] == OPEN_BRACE else -1
            if depth == 0:
                return False
        at += 1
    return depth == 1
