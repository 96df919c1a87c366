"""Finds a URL's host, and writes the URL in the one form that store rules read."""

from aislemap.kernels.decorators import Pointer, compiled, inlined
from aislemap.kernels.words import between, copy, find, first_bit, matches, word
from extractor_svc.kernel import memory as m
from extractor_svc.kernel.escapes import hex_pair

SLASH, QUESTION, HASH, PERCENT, AMPERSAND, EQUALS, DOT, COLON, AT_SIGN, BACKSLASH, TILDE, DASH = b"/?#%&=.:@\\~-"
LOWER = 0x2020202020202020  # lowers letters, and leaves digits, dots, colons and slashes as they are
_HTTP, _HTTPS, _ESCAPED_HTTP, _ESCAPED_HTTPS = (
    int.from_bytes(start, "little") for start in (b"http://", b"https://", b"http%3a", b"https%3a")
)
_SEVEN_BYTES = (1 << 56) - 1


@inlined
def is_escaped_whole(data: Pointer, first: int, last: int) -> bool:
    start = word(data, first) | LOWER
    return last - first > 8 and bool(start & _SEVEN_BYTES == _ESCAPED_HTTP or start == _ESCAPED_HTTPS)


@inlined
def after_scheme(data: Pointer, first: int, last: int) -> int:
    start = word(data, first) | LOWER
    if start & _SEVEN_BYTES == _HTTP:
        return min(first + 7, last)
    if start == _HTTPS:
        return min(first + 8, last)
    return first + 2 if last - first > 2 and data[first] == SLASH and data[first + 1] == SLASH else first


@inlined
def plain_name_end(data: Pointer, at: int, last: int) -> int:
    """Past the small letters, digits, dots and hyphens that most hosts are made of."""
    while True:
        plain = between(data, at, 97, 122) | between(data, at, 48, 57) | between(data, at, DASH, DOT)
        if plain != 0xFFFFFFFF or at + 32 >= last:
            return min(at + first_bit(~plain), last)
        at += 32


@inlined
def authority_end(data: Pointer, at: int, last: int) -> int:
    while at < last:
        ends = matches(data, at, SLASH) | matches(data, at, QUESTION) | matches(data, at, HASH)
        ends |= matches(data, at, BACKSLASH)
        if ends:
            return min(at + first_bit(ends), last)
        at += 64
    return last


@inlined
def without_port(data: Pointer, first: int, last: int) -> int:
    at = last
    while at > first and 48 <= data[at - 1] <= 57:
        at -= 1
    if at > first and data[at - 1] == COLON:
        last = at - 1
    return last - 1 if last > first and data[last - 1] == DOT else last


@compiled
def names_host(data: Pointer, start: int, path: int, last: int, host_length: int) -> bool:
    """Whether a URL with no scheme starts with a host, as `a.com/b` and `a.com:443` do and `item.htm?id=1` does not."""
    if find(data, start, path, DOT) == path:
        return False
    if path < last:
        return bool(data[path] == SLASH)
    name_end = without_port(data, start, path)
    return (path - start == host_length or name_end < path) and is_letter(data[name_end - 1])


@inlined
def is_letter(byte: int) -> bool:
    return 97 <= byte | 32 <= 122


@inlined
def lower(byte: int) -> int:
    return byte + 32 if 65 <= byte <= 90 else byte + 0


@inlined
def ascii_only(byte: int) -> int:
    return byte + 0 if 32 <= byte < 128 else TILDE


@compiled
def write_host(data: Pointer, first: int, last: int, text: Pointer, to: int) -> int:
    if plain_name_end(data, first, last) == last:
        copy(data, first, last, text, to)
        return to + last - first
    start = to
    for at in range(first, last):
        text[to] = ascii_only(lower(data[at]))
        to = start if data[at] == AT_SIGN else to + 1
    return to


@compiled
def write_path(data: Pointer, at: int, last: int, spelling: int, text: Pointer, to: int) -> int:
    """Only `/?#&=%` and what is not ASCII are written as escapes, so that a URL inside a value stays a value."""
    plain = find(data, at, last, PERCENT)
    if spelling == m.DECODED:
        plain = find(data, at, plain, HASH)
    if copy(data, at, plain, text, to):
        at, to = plain, to + plain - at
    while at < last:
        byte = data[at] + 0
        is_kept = spelling == m.DECODED and byte in (PERCENT, HASH)
        if byte == PERCENT and not is_kept and hex_pair(data, at + 1, last) >= 0:
            byte, at = hex_pair(data, at + 1, last), at + 2
            if spelling == m.ENCODED_TWICE and byte == PERCENT and hex_pair(data, at + 1, last) >= 0:
                byte, at = hex_pair(data, at + 1, last), at + 2
            is_kept = byte in (SLASH, QUESTION, HASH, AMPERSAND, EQUALS, PERCENT)
        if is_kept or byte >= 128:
            text[to], text[to + 1], text[to + 2] = PERCENT, _digit(byte >> 4), _digit(byte & 15)
            to += 2
        else:
            text[to] = ascii_only(byte)
        at, to = at + 1, to + 1
    return to


@inlined
def _digit(value: int) -> int:
    return value + (48 if value < 10 else 55)
