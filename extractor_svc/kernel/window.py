"""Moves the input buffer along its stream."""

from aislemap.kernels.decorators import Pointer, compiled
from aislemap.kernels.words import find, read_file
from extractor_svc.kernel import memory as m
from extractor_svc.kernel.fields import NEWLINE


@compiled
def has_more_lines(data: Pointer, state: Pointer) -> bool:
    """Once all whole lines are read. False if Python must add bytes at FILLED, where this leaves room for them."""
    while True:
        at, filled = state[m.AT], state[m.FILLED]
        if find(data, at, filled, NEWLINE) < filled:
            until = filled
            while data[until - 1] != NEWLINE:
                until -= 1
            last_start = max(state[m.END_OFFSET] - state[m.ORIGIN] - 1, at)
            state[m.UNTIL] = min(find(data, last_start, until, NEWLINE) + 1, until)
            state[m.FINISHED] = state[m.ORIGIN] + state[m.UNTIL]
            return True
        # The rest of a line that is too long is dropped; what stays is enough to reject it.
        kept = min(filled - at, m.MAX_LINE_BYTES + 1)
        for moved in range(kept if at > m.LINES_AT else 0):
            data[m.LINES_AT + moved] = data[at + moved]
        state[m.AT] = state[m.UNTIL] = m.LINES_AT
        state[m.FILLED], state[m.ORIGIN] = m.LINES_AT + kept, state[m.ORIGIN] + filled - m.LINES_AT - kept
        if not state[m.READS]:
            return False
        count = read_file(data, state[m.FILLED], state[m.READ_SIZE], state[m.FILE], state[m.ORIGIN] + state[m.FILLED])
        if count <= 0:  # Python meets the same end or error
            return False
        state[m.FILLED] += count
        state[m.READS] -= 1
