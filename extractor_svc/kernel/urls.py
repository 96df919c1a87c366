"""Finds a request's host, looks it up, and writes its URL in the one form that store rules read."""

from extractor_svc.kernel import memory as m
from extractor_svc.kernel.words import Pointer, compiled, copy, find, first_bit, inlined, matches, word

SLASH, QUESTION, HASH, PERCENT, AMPERSAND, EQUALS, DOT, COLON, AT_SIGN, BACKSLASH, TILDE = b"/?#%&=.:@\\~"
_LOWER = 0x2020202020202020  # lowers letters, and leaves digits, dots, colons and slashes as they are
_HTTP, _HTTPS, _ESCAPED_HTTP, _ESCAPED_HTTPS = (
    int.from_bytes(start, "little") for start in (b"http://", b"https://", b"http%3a", b"https%3a")
)
_SEVEN_BYTES = (1 << 56) - 1


@compiled
def is_escaped_whole(data: Pointer, first: int, last: int) -> bool:
    start = word(data, first) | _LOWER
    return last - first > 8 and bool(start & _SEVEN_BYTES == _ESCAPED_HTTP or start == _ESCAPED_HTTPS)


@compiled
def after_scheme(data: Pointer, first: int, last: int) -> int:
    start = word(data, first) | _LOWER
    if start & _SEVEN_BYTES == _HTTP:
        return min(first + 7, last)
    if start == _HTTPS:
        return min(first + 8, last)
    return first + 2 if last - first > 2 and data[first] == SLASH and data[first + 1] == SLASH else first


@inlined
def authority_end(data: Pointer, at: int, last: int) -> int:
    while at < last:
        ends = matches(data, at, SLASH) | matches(data, at, QUESTION) | matches(data, at, HASH)
        ends |= matches(data, at, BACKSLASH)
        if ends:
            return min(at + first_bit(ends), last)
        at += 64
    return last


@compiled
def without_port(data: Pointer, first: int, last: int) -> int:
    at = last
    while at > first and 48 <= data[at - 1] <= 57:
        at -= 1
    if at > first and data[at - 1] == COLON:
        last = at - 1
    return last - 1 if last > first and data[last - 1] == DOT else last


@compiled
def host_code(data: Pointer, first: int, last: int, slots: int, table: Pointer, endings: Pointer) -> int:
    """The code of the longest known domain that the host is, or lies under."""
    if not may_be_known(data, last, endings):
        return m.NO_HOST
    code, digest = m.NO_HOST, 0
    for at in range(last - 1, max(first, last - m.MAX_HOST_BYTES) - 1, -1):
        digest = (digest ^ _lower(data[at])) * m.HASH_FACTOR
        if at == first or data[at - 1] == DOT or data[at - 1] == AT_SIGN:
            slot = ((digest * m.MIX_FACTOR) >> 32) & (slots - 1)
            while table[2 * slot + 1] != m.NO_HOST and table[2 * slot] != digest:
                slot = (slot + 1) & (slots - 1)
            if table[2 * slot + 1] != m.NO_HOST:
                code = table[2 * slot + 1]
    return code


@inlined
def may_be_known(data: Pointer, last: int, endings: Pointer) -> bool:
    """Whether some known domain ends as the host that ends here does."""
    ending = word(data, last - 8) | _LOWER
    return bool(endings[_filter_slot(ending >> 16)] & 1 | endings[_filter_slot(ending >> 32)] & 2)


@compiled
def _filter_slot(ending: int) -> int:
    return ((ending * m.MIX_FACTOR) >> (64 - m.FILTER_BITS)) & ((1 << m.FILTER_BITS) - 1)


@compiled
def _lower(byte: int) -> int:
    return byte + 32 if 65 <= byte <= 90 else byte + 0


@compiled
def ascii_only(byte: int) -> int:
    return byte + 0 if 32 <= byte < 128 else TILDE


@compiled
def write_host(data: Pointer, first: int, last: int, text: Pointer, to: int) -> int:
    start = to
    for at in range(first, last):
        text[to] = ascii_only(_lower(data[at]))
        to = start if data[at] == AT_SIGN else to + 1
    return to


@compiled
def write_path(data: Pointer, at: int, last: int, text: Pointer, to: int) -> int:
    """Decodes each escape but those of `/?#&=%`, so that a URL inside a value stays a value."""
    if at < last and data[at] != SLASH:
        text[to] = SLASH
        to += 1
    plain = find(data, at, last, PERCENT)
    if copy(data, at, plain, text, to):
        at, to = plain, to + plain - at
    while at < last:
        byte = data[at] + 0
        decoded = _hex_pair(data, at + 1, last) if byte == PERCENT else -1
        if decoded >= 0 and decoded not in (SLASH, QUESTION, HASH, AMPERSAND, EQUALS, PERCENT):
            byte, at = decoded, at + 2
        text[to] = ascii_only(byte)
        at, to = at + 1, to + 1
    return to


@compiled
def unquote(data: Pointer, at: int, last: int) -> int:
    """Decodes every percent escape in place, and gives the new end."""
    to = at
    while at < last:
        byte = data[at] + 0
        decoded = _hex_pair(data, at + 1, last) if byte == PERCENT else -1
        if decoded >= 0:
            byte, at = decoded, at + 2
        data[to] = byte
        at, to = at + 1, to + 1
    return to


@compiled
def unescape(data: Pointer, at: int, last: int) -> int:
    """Decodes the backslash escapes of JSON and of Zeek in place, and gives the new end."""
    to = at
    while at < last:
        byte = data[at] + 0
        if byte == BACKSLASH and at + 1 < last:
            escape, high, low = data[at + 1], _hex_pair(data, at + 2, last), _hex_pair(data, at + 4, last)
            if escape == 120 and high >= 0:  # \xHH
                byte, at = high, at + 3
            elif escape == 117 and high >= 0 and low >= 0:  # \uHHHH
                byte, at = TILDE if high else low, at + 5
            elif escape in (SLASH, BACKSLASH, 34):
                byte, at = escape + 0, at + 1
        data[to] = byte
        at, to = at + 1, to + 1
    return to


@compiled
def _hex_pair(data: Pointer, at: int, last: int) -> int:
    return _hex_digit(data[at]) * 16 + _hex_digit(data[at + 1]) if at + 2 <= last else -1


@compiled
def _hex_digit(byte: int) -> int:
    if 48 <= byte <= 57:
        return byte - 48
    return (byte | 32) - 87 if 97 <= byte | 32 <= 102 else -256
