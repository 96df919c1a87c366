"""Undoes percent and backslash escapes in place."""

from aislemap.kernels.decorators import Pointer, compiled

PERCENT, BACKSLASH, SLASH, QUOTE, LETTER_X, LETTER_U = b'%\\/"xu'


@compiled
def unquote(data: Pointer, at: int, last: int) -> int:
    """Gives the new end."""
    to = at
    while at < last:
        byte = data[at] + 0
        decoded = hex_pair(data, at + 1, last) if byte == PERCENT else -1
        if decoded >= 0:
            byte, at = decoded, at + 2
        data[to] = byte
        at, to = at + 1, to + 1
    return to


@compiled
def unescape(data: Pointer, at: int, last: int) -> int:
    """The escapes of JSON, Zeek, nginx and Apache. Gives the new end."""
    to = at
    while at < last:
        byte = data[at] + 0
        if byte == BACKSLASH and at + 1 < last:
            point = _code_unit(data, at, last)
            if point >= 0:
                at += 6
                low = _code_unit(data, at, last)
                if point >> 10 == 0x36 and low >> 10 == 0x37:  # a surrogate pair
                    point, at = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF)), at + 6
                to = _write_utf8(point, data, to)
                continue
            if data[at + 1] == LETTER_X and hex_pair(data, at + 2, last) >= 0:
                byte, at = hex_pair(data, at + 2, last), at + 3
            elif data[at + 1] in (SLASH, BACKSLASH, QUOTE):
                byte, at = data[at + 1] + 0, at + 1
        data[to] = byte
        at, to = at + 1, to + 1
    return to


@compiled
def _code_unit(data: Pointer, at: int, last: int) -> int:
    high, low = hex_pair(data, at + 2, last), hex_pair(data, at + 4, last)
    return high << 8 | low if min(high, low) >= 0 and data[at] == BACKSLASH and data[at + 1] == LETTER_U else -1


@compiled
def _write_utf8(point: int, data: Pointer, to: int) -> int:
    more = int(point >= 0x80) + int(point >= 0x800) + int(point >= 0x10000)
    data[to] = point >> 6 * more | (0xFF80 >> more if more else 0)
    for number in range(1, more + 1):
        data[to + number] = 0x80 | (point >> 6 * (more - number) & 0x3F)
    return to + more + 1


@compiled
def hex_pair(data: Pointer, at: int, last: int) -> int:
    """The byte that two hexadecimal digits spell, or a negative number."""
    return _hex_digit(data[at]) * 16 + _hex_digit(data[at + 1]) if at + 2 <= last else -1


@compiled
def _hex_digit(byte: int) -> int:
    if 48 <= byte <= 57:
        return byte - 48
    return (byte | 32) - 87 if 97 <= byte | 32 <= 102 else -256
