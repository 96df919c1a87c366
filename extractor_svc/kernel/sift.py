"""Goes through lines, counts them, and copies out the few whose host is known."""

import numba
from numba import types

from extractor_svc.kernel import memory as m
from extractor_svc.kernel import urls
from extractor_svc.kernel.fields import CLOSE_BRACE, OPEN_BRACE, after_separator, field, split_line, trimmed
from extractor_svc.kernel.words import Pointer, compiled, copy, find, first_bit, matches, word

_FIELDS_HEADER = int.from_bytes(b"#fields\t", "little")
_RUN_OF_KNOWN = 3
_KEEP_FITS = m.MAX_LINE_BYTES * 2 + m.PADDING
Span = tuple[int, int]


@compiled
def _pass_other_sites(data: Pointer, plan: Pointer, endings: Pointer, state: Pointer, blocks: Pointer) -> None:
    """Passes over the most common line by far: a regular one whose plainly written host cannot be a known one."""
    separator, fields, comment = plan[m.SEPARATOR], plan[m.FIELDS], plan[m.COMMENT]
    url_field, host_field, spaced = plan[m.POSITIONS + m.URL], plan[m.POSITIONS + m.HOST], plan[m.SYNTAX] == m.SPACED
    start, until, passed = state[m.AT], state[m.UNTIL], 0
    while start < until:
        end, found = split_line(data, start, separator, spaced, blocks)
        if found != fields or data[start] == comment or end - start > m.MAX_LINE_BYTES:
            break
        url = after_separator(start, blocks, url_field)
        host = urls.after_scheme(data, url, end)
        if host - url <= 2:
            is_path = data[url] == urls.SLASH or (data[url] == separator and not spaced)
            if host_field < 0 or host > url or not is_path:
                break
            host = after_separator(start, blocks, host_field)
        last = min(urls.authority_end(data, host, end), host + first_bit(matches(data, host, separator)))
        if not 0 < last - host < 64 or data[last] == urls.BACKSLASH or not 97 <= data[last - 1] | 32 <= 122:
            break
        if urls.may_be_known(data, last, endings):
            break
        start, passed = end + 1, passed + 1
    state[m.AT] = start
    state[m.LINE] += passed
    state[m.RECORDS] += passed


@compiled
def _request(data: Pointer, line: Span, plan: Pointer, keys: Pointer, blocks: Pointer, shift: int) -> tuple[Span, Span]:
    """The host and the path. The URL's own host wins over the host column, as in HTTP."""
    first, last = field(data, line[0], line[1], plan, keys, blocks, m.URL, shift)
    if (plan[m.ESCAPES] and find(data, first, last, urls.BACKSLASH) < last) or urls.is_escaped_whole(data, first, last):
        first, last = _decoded_copy(data, first, last, plan[m.ESCAPES])
    start = urls.after_scheme(data, first, last)
    path = urls.authority_end(data, start, last)
    if start == first or data[first] == urls.SLASH:
        host, host_end = field(data, line[0], line[1], plan, keys, blocks, m.HOST, shift)
        if host == host_end:
            host, host_end = field(data, line[0], line[1], plan, keys, blocks, m.SERVER_NAME, shift)
        if host < host_end and not _names_host(data, start, path, last, host_end - host):
            host = urls.after_scheme(data, host, host_end)
            return (host, urls.without_port(data, host, urls.authority_end(data, host, host_end))), (first, last)
    return (start, urls.without_port(data, start, path)), (path, last)


@compiled
def _names_host(data: Pointer, start: int, path: int, last: int, host_length: int) -> bool:
    """Whether a URL with no scheme starts with a host, as `a.com/b` and `a.com:443` do and `item.htm?id=1` does not."""
    if find(data, start, path, urls.DOT) == path:
        return False
    if path < last and data[path] == urls.SLASH:
        return True
    return path == last and (path - start == host_length or urls.without_port(data, start, path) < path)


@compiled
def _decoded_copy(data: Pointer, first: int, last: int, escapes: int) -> Span:
    """The room before the lines is for this copy."""
    length = last - first
    copy(data, first, last, data, m.PADDING)
    first, last = m.PADDING, m.PADDING + length
    if escapes:
        last = urls.unescape(data, first, last)
    return first, urls.unquote(data, first, last) if urls.is_escaped_whole(data, first, last) else last


@compiled
def _note_odd(state: Pointer, odd: Pointer, fault: int, line: Span) -> None:
    slot = state[m.ODD] * m.ODD_SLOTS
    odd[slot], odd[slot + 1], odd[slot + 2], odd[slot + 3] = state[m.LINE], fault, line[0], line[1]
    state[m.ODD] += 1


@compiled
def _is_blank(data: Pointer, line: Span, separator: int) -> bool:
    for at in range(line[0], line[1]):  # noqa: SIM110 - Numba compiles no generator
        if data[at] > 32 and data[at] != separator and data[at] != 34:
            return False
    return True


@compiled
def _keep(
    data: Pointer, line: Span, host: Span, path: Span, plan: Pointer, keys: Pointer, blocks: Pointer, state: Pointer,
    offsets: Pointer, text: Pointer,
) -> None:  # fmt: skip
    slot = state[m.ROWS]
    to = urls.write_host(data, host[0], host[1], text, offsets[slot])
    offsets[slot + 1] = urls.write_path(data, path[0], path[1], text, to)
    for column in range(1, m.KEPT_COLUMNS):
        slot += state[m.ROW_ROOM] + 1
        first, last = field(data, line[0], line[1], plan, keys, blocks, column, 0)
        length = last - first if last - first <= m.MAX_VALUE_BYTES else 0
        to = offsets[slot]
        offsets[slot + 1] = to + length
        to += column * state[m.TEXT_ROOM]
        if not copy(data, first, first + length, text, to) and column != m.SUBSCRIBER:
            for at in range(length):
                text[to + at] = urls.ascii_only(data[first + at])


@compiled
def _is_full(state: Pointer, offsets: Pointer) -> bool:
    full = state[m.ROWS] == state[m.ROW_ROOM] or state[m.ODD] == state[m.ODD_ROOM]
    for column in range(m.KEPT_COLUMNS):
        full |= offsets[column * (state[m.ROW_ROOM] + 1) + state[m.ROWS]] + _KEEP_FITS > state[m.TEXT_ROOM]
    return bool(full)


_BYTES, _WORDS = types.CPointer(types.uint8), types.CPointer(types.int64)


@numba.cfunc(
    types.int64(_BYTES, _WORDS, _BYTES, _WORDS, _BYTES, _WORDS, _WORDS, _WORDS, _WORDS, _WORDS, _BYTES),
    error_model="numpy",
    _nrt=False,
)
def sift(
    data: Pointer, plan: Pointer, keys: Pointer, table: Pointer, endings: Pointer, state: Pointer, blocks: Pointer,
    rows: Pointer, odd: Pointer, offsets: Pointer, text: Pointer,
) -> int:  # fmt: skip
    """Reads the whole lines from state[AT] to state[UNTIL], or as many as there is room for."""
    slots = plan[m.HOST_SLOTS]
    may_pass = plan[m.SYNTAX] != m.JSON and plan[m.POSITIONS + m.URL] >= 0 and not plan[m.KEEP_ALL]
    unknown_hosts = 1  # where every line is a store's, the short cut would only split each twice
    while True:
        if may_pass and unknown_hosts:
            at = state[m.AT]
            _pass_other_sites(data, plan, endings, state, blocks)
            unknown_hosts = _RUN_OF_KNOWN if state[m.AT] > at else unknown_hosts
        start = state[m.AT]
        if start >= state[m.UNTIL]:
            return m.DONE
        end, fields = split_line(data, start, plan[m.SEPARATOR], plan[m.SYNTAX] == m.SPACED, blocks)
        if data[start] == plan[m.COMMENT] and word(data, start) == _FIELDS_HEADER:
            return m.NEW_HEADER
        state[m.AT] = end + 1
        state[m.LINE] += 1
        if word(data, start) & 0xFFFFFF == 0xBFBBEF:  # a byte order mark, as joined files have
            data[start], data[start + 1], data[start + 2] = 1, 1, 1
        line = (start, end)
        if data[start] == plan[m.COMMENT] or _is_blank(data, line, plan[m.SEPARATOR]):
            continue
        state[m.RECORDS] += 1
        fault, extra = -1, 0
        if end - start > m.MAX_LINE_BYTES:
            fault = m.TOO_LONG
        elif plan[m.SYNTAX] == m.JSON:
            first, last = trimmed(data, start, end)
            fault = m.NOT_JSON if data[first] != OPEN_BRACE or data[last - 1] != CLOSE_BRACE else -1
        elif fields < plan[m.FIELDS]:
            fault = m.TOO_FEW_FIELDS
        else:
            extra = fields - plan[m.FIELDS]
        # A separator inside a field may have moved the host to the right.
        for shift in range(min(extra, m.MAX_SHIFT) + 1 if fault < 0 else 0):
            host, path = _request(data, line, plan, keys, blocks, shift)
            code = urls.host_code(data, host[0], host[1], slots, table, endings)
            if code == m.NO_HOST and extra:  # the URL, which wins over the host column, may be the referer
                first, last = field(data, start, end, plan, keys, blocks, m.HOST, shift)
                code = urls.host_code(data, first, urls.without_port(data, first, last), slots, table, endings)
            unknown_hosts = _RUN_OF_KNOWN if code == m.NO_HOST else max(unknown_hosts - 1, 0)
            if code == m.NO_HOST and not plan[m.KEEP_ALL]:
                continue
            if extra:
                fault = m.TOO_MANY_FIELDS
                break
            _keep(data, line, host, path, plan, keys, blocks, state, offsets, text)
            slot = state[m.ROWS] * m.ROW_SLOTS
            rows[slot], rows[slot + 1] = state[m.LINE], code
            state[m.ROWS] += 1
            if _is_full(state, offsets):
                return m.FULL
        if fault >= 0:
            _note_odd(state, odd, fault, line)
            if _is_full(state, offsets):
                return m.FULL
