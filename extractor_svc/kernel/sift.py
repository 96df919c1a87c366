"""Goes through lines, counts them, and copies out the few whose host is known."""

from aislemap.kernels.decorators import BYTES, WORDS, Pointer, compiled, exported, inlined
from aislemap.kernels.words import Span, between, copy, find, first_bit, trimmed, word
from extractor_svc.kernel import memory as m
from extractor_svc.kernel import urls
from extractor_svc.kernel.domains import host_code, may_be_known
from extractor_svc.kernel.fields import NEWLINE, QUOTE, SPACE, field, part_of, rough_field, split_line, step_through
from extractor_svc.kernel.json_keys import CLOSE_BRACE, OPEN_BRACE
from extractor_svc.kernel.records import LARGEST_URL, request, target_of, write_column, write_url
from extractor_svc.kernel.window import has_more_lines

_FIELDS_HEADER = int.from_bytes(b"#fields", "little")
_BYTE_ORDER_MARK = int.from_bytes(b"\xef\xbb\xbf", "little")
_SOUND = -1


@inlined
def _is_plainly_elsewhere(
    data: Pointer, line: Span, plan: Pointer, literals: Pointer, blocks: Pointer, endings: Pointer
) -> bool:
    """A short cut for the most common line by far: a regular one whose plainly written host cannot be a known one."""
    first, last = rough_field(data, line, plan, literals, blocks, part_of(plan, m.URL))
    if plan[m.REQUEST_LINE]:
        first, last = target_of(data, first, last)
    host = urls.after_scheme(data, first, last)
    if host - first <= 2 and plan[m.FIRST_HOST_FIELD] >= 0:
        is_empty = first == last or data[first] == plan[m.FIELD_END] != SPACE
        if host > first or not (is_empty or data[first] == urls.SLASH):
            return False
        host, last = rough_field(data, line, plan, literals, blocks, plan[m.FIRST_HOST_FIELD])
    name_end = port_end = urls.plain_name_end(data, host, last)
    if data[name_end] == urls.COLON and between(data, name_end, 48, 57) & 2:
        port_end += 1 + first_bit(~between(data, name_end + 1, 48, 57))
    is_whole = port_end >= last or data[port_end] == urls.SLASH or data[port_end] == plan[m.FIELD_END]
    is_name = name_end > host + 1  # a dash stands for none, and a later column may hold the host
    return is_whole and is_name and data[name_end - 1] != urls.DOT and not may_be_known(data, name_end, endings)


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
    """Reads lines until Python is needed."""
    slots, keep = state[m.HOST_SLOTS], state[m.KEEP]
    may_pass = plan[m.MAY_PASS] and keep in (m.KEEP_KNOWN_HOSTS, m.KEEP_WHOLE_LINES)
    while True:
        if state[m.AT] >= state[m.UNTIL]:
            if state[m.FINISHED] >= state[m.END_OFFSET]:
                return m.DONE
            if state[m.ODD]:  # they lie in the buffer, which is about to move
                return m.ODD_LINES
            if not has_more_lines(data, state):
                return m.HUNGRY
        if keep == m.KEEP_WHOLE_LINES:
            if state[m.ROWS] >= state[m.TEXT_ROOM]:
                return m.FULL
            text[state[m.ROWS]] = NEWLINE
            state[m.ROWS] += 1
        elif data[state[m.AT]] == NEWLINE:  # most of a skim's lines are empty
            empty = min(first_bit(~between(data, state[m.AT], NEWLINE, NEWLINE)), state[m.UNTIL] - state[m.AT])
            state[m.AT] += empty
            state[m.LINE] += empty
            continue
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
        elif may_pass and not extra and _is_plainly_elsewhere(data, line, plan, literals, blocks, endings):
            state[m.PASSED] += 1
            continue
        if keep == m.KEEP_WHOLE_LINES:
            copy(data, start, end + 1, text, state[m.ROWS] - 1)
            state[m.ROWS] += end - start
            continue
        # A separator inside a field may have moved the host to the right.
        for shift in range(min(extra, m.MAX_SHIFT) + 1 if fault == _SOUND else 0):
            host, path, protocol = request(data, line, plan, literals, blocks, shift)
            code = host_code(data, host[0], host[1], slots, table, endings)
            if code == m.NO_HOST and extra:  # the URL, which wins over the host column, may be the referer
                first, last = field(data, line, plan, literals, blocks, part_of(plan, m.HOST), shift)
                code = host_code(data, first, urls.without_port(data, first, last), slots, table, endings)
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
                return m.ODD_LINES
