"""Goes through lines, counts them, and copies out the few whose host is known."""

from aislemap.kernels.decorators import BYTES, WORDS, Pointer, compiled, exported, inlined
from aislemap.kernels.words import Span, find, first_bit, matches, trimmed, word
from extractor_svc.kernel import memory as m
from extractor_svc.kernel import urls
from extractor_svc.kernel.domains import host_code, may_be_known
from extractor_svc.kernel.fields import NEWLINE, QUOTE, SPACE, after_separator, field, part_of, split_line, step_through
from extractor_svc.kernel.json_keys import CLOSE_BRACE, OPEN_BRACE
from extractor_svc.kernel.records import LARGEST_URL, request, write_column, write_url

_FIELDS_HEADER = int.from_bytes(b"#fields", "little")
_BYTE_ORDER_MARK = int.from_bytes(b"\xef\xbb\xbf", "little")
_RUN_OF_KNOWN = 3
_SOUND = -1


@compiled
def _pass_other_sites(data: Pointer, plan: Pointer, endings: Pointer, state: Pointer, blocks: Pointer) -> None:
    """Passes over the most common line by far: a regular one whose plainly written host cannot be a known one."""
    separator, fields, comment = plan[m.SEPARATOR], plan[m.FIELDS], plan[m.COMMENT]
    url_field, host_field, spaced = part_of(plan, m.URL), plan[m.FIRST_HOST_FIELD], plan[m.SYNTAX] == m.SPACED
    start, until, passed = state[m.AT], state[m.UNTIL], 0
    while start < until:
        end, found = split_line(data, start, separator, spaced, blocks)
        if found != fields or data[start] == comment or end - start > m.MAX_LINE_BYTES:
            break
        url = after_separator(start, blocks, url_field) if url_field >= 0 else end
        host = urls.after_scheme(data, url, end)
        if host - url <= 2:
            is_path = url == end or data[url] == urls.SLASH or (data[url] == separator and not spaced)
            if host_field >= 0 and host == url and is_path:
                host = after_separator(start, blocks, host_field)
            elif host_field >= 0 or not urls.is_letter(data[url]) or urls.is_escaped_whole(data, url, end):
                break
        last = min(urls.authority_end(data, host, end), host + first_bit(matches(data, host, separator)))
        if last - host >= 64 or data[last] == urls.BACKSLASH:
            break
        if data[last - 1] != urls.COLON and not urls.is_letter(data[last - 1]):
            last = urls.without_port(data, host, last)
        if last == host or not urls.is_letter(data[last - 1]) or may_be_known(data, last, endings):
            break
        start, passed = end + 1, passed + 1
    state[m.AT] = start
    state[m.LINE] += passed
    state[m.RECORDS] += passed
    state[m.PASSED] += passed


@inlined
def _line_start(data: Pointer, at: int) -> int:
    """Past the zeros that truncation or a crash leaves, and the byte order mark of a joined file."""
    while data[at] == 0:
        at += 1
    return at + 3 if word(data, at) & 0xFFFFFF == _BYTE_ORDER_MARK else at


@inlined
def _is_blank(data: Pointer, line: Span, separator: int) -> bool:
    for at in range(line[0], line[1]):  # noqa: SIM110 - Numba compiles no generator
        if data[at] > SPACE and data[at] != separator and data[at] != QUOTE:
            return False
    return True


@inlined
def _split(data: Pointer, start: int, until: int, plan: Pointer, literals: Pointer, blocks: Pointer) -> tuple[int, int]:
    """The line's end, and how many more fields it has than the plan."""
    if plan[m.SYNTAX] == m.DELIMITED or plan[m.SYNTAX] == m.SPACED:
        end, fields = split_line(data, start, plan[m.SEPARATOR], plan[m.SYNTAX] == m.SPACED, blocks)
        return end, fields - plan[m.FIELDS]
    end = find(data, start, until, NEWLINE)
    if plan[m.SYNTAX] == m.STEPPED:
        return end, step_through(data, start, end, plan, literals, blocks) - plan[m.FIELDS]
    first, last = trimmed(data, start, end)
    return end, 0 if data[first] == OPEN_BRACE and data[last - 1] == CLOSE_BRACE else -1


@compiled
def _keep(
    data: Pointer, line: Span, host: Span, path: Span, plan: Pointer, literals: Pointer, blocks: Pointer,
    state: Pointer, offsets: Pointer, text: Pointer,
) -> bool:  # fmt: skip
    """Copies out a record's columns, and tells whether the next might not fit."""
    slot, room = state[m.ROWS], state[m.TEXT_ROOM]
    longest = offsets[slot + 1] = write_url(data, line, host, path, plan, literals, blocks, text, offsets[slot])
    for column in range(1, m.KEPT_COLUMNS):
        slot += state[m.ROW_ROOM] + 1
        if state[m.USED] >> column & 1:
            to = column * room + offsets[slot]
            offsets[slot + 1] = write_column(data, line, column, plan, literals, blocks, text, to) - column * room
            longest = max(longest, offsets[slot + 1])
    state[m.ROWS] += 1
    return bool(state[m.ROWS] == state[m.ROW_ROOM] or longest + LARGEST_URL > room)


@exported(BYTES, WORDS, BYTES, WORDS, BYTES, WORDS, WORDS, WORDS, WORDS, WORDS, BYTES)
def sift(
    data: Pointer, plan: Pointer, literals: Pointer, table: Pointer, endings: Pointer, state: Pointer, blocks: Pointer,
    rows: Pointer, odd: Pointer, offsets: Pointer, text: Pointer,
) -> int:  # fmt: skip
    """Reads the whole lines from state[AT] to state[UNTIL], or as many as there is room for."""
    slots, keep = state[m.HOST_SLOTS], state[m.KEEP]
    unknown_hosts = 1  # where every line is a store's, the short cut would only split each twice
    while True:
        if plan[m.MAY_PASS] and keep == m.KEEP_KNOWN_HOSTS and unknown_hosts:
            at = state[m.AT]
            _pass_other_sites(data, plan, endings, state, blocks)
            unknown_hosts = _RUN_OF_KNOWN if state[m.AT] > at else unknown_hosts
        if state[m.AT] >= state[m.UNTIL]:
            return m.DONE
        start = _line_start(data, state[m.AT])
        if data[start] == plan[m.COMMENT] and (word(data, start) | urls.LOWER) & ((1 << 56) - 1) == _FIELDS_HEADER:
            return m.NEW_HEADER
        end, extra = _split(data, start, state[m.UNTIL], plan, literals, blocks)
        line, fault = (start, end), _SOUND
        state[m.AT] = end + 1
        state[m.LINE] += 1
        if data[start] == plan[m.COMMENT] or _is_blank(data, line, plan[m.SEPARATOR]):
            continue
        state[m.RECORDS] += 1
        if end - start > m.MAX_LINE_BYTES:
            fault = m.TOO_LONG
        elif extra < 0 and not plan[m.OTHER_LINES]:
            fault = m.NOT_JSON if plan[m.SYNTAX] == m.JSON else m.TOO_FEW_FIELDS
        # A separator inside a field may have moved the host to the right.
        for shift in range(min(extra, m.MAX_SHIFT) + 1 if fault == _SOUND else 0):
            host, path, protocol = request(data, line, plan, literals, blocks, shift)
            code = host_code(data, host[0], host[1], slots, table, endings)
            if code == m.NO_HOST and extra:  # the URL, which wins over the host column, may be the referer
                first, last = field(data, line, plan, literals, blocks, part_of(plan, m.HOST), shift)
                code = host_code(data, first, urls.without_port(data, first, last), slots, table, endings)
            unknown_hosts = _RUN_OF_KNOWN if code == m.NO_HOST else max(unknown_hosts - 1, 0)
            if code == m.NO_HOST and keep != m.KEEP_EVERY_RECORD and (keep == m.KEEP_KNOWN_HOSTS or host[0] == host[1]):
                continue
            if extra:
                fault = m.TOO_MANY_FIELDS
                break
            row, room = state[m.ROWS], state[m.ROW_ROOM]
            rows[row], rows[room + row], rows[2 * room + row] = state[m.LINE], code, protocol
            if _keep(data, line, host, path, plan, literals, blocks, state, offsets, text):
                return m.FULL
            break
        else:
            state[m.PASSED] += int(fault == _SOUND)
        if fault != _SOUND:
            slot = state[m.ODD] * m.ODD_SLOTS
            odd[slot], odd[slot + 1], odd[slot + 2], odd[slot + 3] = state[m.LINE], fault, start, end
            state[m.ODD] += 1
            if state[m.ODD] == state[m.ODD_ROOM]:
                return m.FULL
