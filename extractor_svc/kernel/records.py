"""Finds a record's request, and copies the record out."""

from aislemap.kernels.decorators import Pointer, compiled, inlined
from aislemap.kernels.words import Span, copy, find, find_near, word
from extractor_svc.kernel import memory as m
from extractor_svc.kernel import urls
from extractor_svc.kernel.escapes import BACKSLASH, unescape, unquote
from extractor_svc.kernel.fields import SPACE, field, part_of

_VERSION = int.from_bytes(b" HTTP/", "little")
_VERSION_BYTES = len(" HTTP/1.1")
# A host, and a path and a query of which each byte becomes an escape.
LARGEST_URL = 7 * m.MAX_LINE_BYTES + m.PADDING


@inlined
def request(
    data: Pointer, line: Span, plan: Pointer, literals: Pointer, blocks: Pointer, shift: int
) -> tuple[Span, Span, int]:
    """The host, the path and the protocol. The URL's own host wins over the host column, as in HTTP."""
    first, last = field(data, line, plan, literals, blocks, part_of(plan, m.URL), shift)
    if plan[m.REQUEST_LINE]:
        first, last = target_of(data, first, last)
    first, last = _decoded(data, first, last, plan[m.ESCAPES])
    start = urls.after_scheme(data, first, last)
    path = urls.authority_end(data, start, last)
    if start == first or data[first] == urls.SLASH:
        column, host, host_end = m.HOST - 1, 0, 0
        while host == host_end and column < m.DNS_NAME:
            column += 1
            host, host_end = field(data, line, plan, literals, blocks, part_of(plan, column), shift)
        if plan[m.DEFAULT_HOST_BYTES] and find(data, host, host_end, urls.DOT) == host_end:  # none, `_` or `localhost`
            column, host, host_end = m.HOST, m.DEFAULT_HOST_AT, m.DEFAULT_HOST_AT + plan[m.DEFAULT_HOST_BYTES]
        if host < host_end and (start == path or not urls.names_host(data, start, path, last, host_end - host)):
            host = urls.after_scheme(data, host, host_end)
            host_end = urls.without_port(data, host, urls.authority_end(data, host, host_end))
            return (host, host_end), (first, last), m.DNS if column == m.DNS_NAME else m.HTTP if first < last else m.TLS
    return (start, urls.without_port(data, start, path)), (path, last), m.HTTP if path < last else m.TLS


@inlined
def target_of(data: Pointer, first: int, last: int) -> Span:
    """A request line without its method and version."""
    first = min(find_near(data, first, last, SPACE) + 1, last)
    has_version = last - first >= _VERSION_BYTES and word(data, last - _VERSION_BYTES) & 0xFFFFFFFFFFFF == _VERSION
    return first, last - _VERSION_BYTES if has_version else last


@inlined
def _decoded(data: Pointer, first: int, last: int, escapes: int) -> Span:
    """The text itself, or a decoded copy that lasts until the next."""
    if not (escapes and find(data, first, last, BACKSLASH) < last) and not urls.is_escaped_whole(data, first, last):
        return first, last
    copy(data, first, last, data, m.DECODED_AT)
    first, last = m.DECODED_AT, m.DECODED_AT + last - first
    for _ in range(escapes):
        last = unescape(data, first, last)
    return first, unquote(data, first, last) if urls.is_escaped_whole(data, first, last) else last


@compiled
def write_url(
    data: Pointer, line: Span, host: Span, path: Span, plan: Pointer, literals: Pointer, blocks: Pointer, text: Pointer,
    to: int,
) -> int:  # fmt: skip
    to = urls.write_host(data, host[0], host[1], text, to)
    if path[0] == path[1]:
        return to
    text[to] = urls.SLASH
    to = urls.write_path(data, path[0], path[1], plan[m.SPELLING], text, to + int(data[path[0]] != urls.SLASH))
    first, last = field(data, line, plan, literals, blocks, part_of(plan, m.QUERY), 0)
    if first == last or find(data, path[0], path[1], urls.QUESTION) < path[1]:
        return to
    first, last = _decoded(data, first, last, plan[m.ESCAPES])
    text[to] = urls.QUESTION
    return urls.write_path(data, first, last, plan[m.SPELLING], text, to + int(data[first] != urls.QUESTION))


@inlined
def write_column(
    data: Pointer, line: Span, column: int, plan: Pointer, literals: Pointer, blocks: Pointer, text: Pointer, start: int
) -> int:
    """The column's parts, joined by spaces. Only a subscriber keeps its bytes outside ASCII."""
    to, slot = start, m.PARTS + column * m.PART_SLOTS
    while plan[slot] >= 0:
        first, last = field(data, line, plan, literals, blocks, plan[slot], 0)
        slot += 1
        if column == m.METHOD:  # it may be a request line
            last = find_near(data, first, last, SPACE)
        if column == m.AGENT:
            last = min(last, first + m.MAX_AGENT_BYTES)
        elif last - first > m.MAX_VALUE_BYTES:
            continue
        if to > start and first < last:
            text[to] = SPACE
            to += 1
        is_ascii, end = copy(data, first, last, text, to), to + last - first
        if plan[m.ESCAPES] and find(data, first, last, BACKSLASH) < last:
            is_ascii, end = False, unescape(text, to, end)
        for at in range(to, to if is_ascii or column == m.SUBSCRIBER else end):
            text[at] = urls.ascii_only(text[at])
        to = end
    return to
