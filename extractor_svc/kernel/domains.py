"""The table of known domains. A host is hashed from its end, so that one pass tries each domain above it."""

from aislemap.kernels.decorators import BYTES, WORDS, Pointer, compiled, exported, inlined
from aislemap.kernels.words import find, word
from extractor_svc.kernel import memory as m
from extractor_svc.kernel import urls
from extractor_svc.kernel.fields import NEWLINE

_HASH_FACTOR = 0x100000001B3
_MIX_FACTOR = 0x1E3779B97F4A7C15
_LONG_ENDING, _SHORT_ENDING = 6, 4


@compiled
def host_code(data: Pointer, first: int, last: int, slots: int, table: Pointer, endings: Pointer) -> int:
    """The code of the longest known domain that the host is, or lies under."""
    if not may_be_known(data, last, endings):
        return m.NO_HOST
    code, digest = m.NO_HOST, 0
    for at in range(last - 1, max(first, last - m.MAX_HOST_BYTES) - 1, -1):
        digest = _extended(digest, data[at])
        if at == first or data[at - 1] == urls.DOT or data[at - 1] == urls.AT_SIGN:
            found = table[_slot(digest, slots, table) + 1]
            code = code if found == m.NO_HOST else found
    return code


@inlined
def may_be_known(data: Pointer, last: int, endings: Pointer) -> bool:
    """Whether some known domain ends as the host that ends here does."""
    long, short = _ending(data, last, _LONG_ENDING), _ending(data, last, _SHORT_ENDING)
    return bool(endings[long] & 1 | endings[short] & 2)


@inlined
def _ending(data: Pointer, last: int, length: int) -> int:
    mixed = ((word(data, last - 8) | urls.LOWER) >> (64 - 8 * length)) * _MIX_FACTOR
    return int((mixed >> (64 - m.FILTER_BITS)) & ((1 << m.FILTER_BITS) - 1))


@inlined
def _extended(digest: int, byte: int) -> int:
    return (digest ^ urls.lower(byte)) * _HASH_FACTOR


@inlined
def _slot(digest: int, slots: int, table: Pointer) -> int:
    """Where the table has this hash, or would put it."""
    slot = ((digest * _MIX_FACTOR) >> 32) & (slots - 1)
    while table[2 * slot + 1] != m.NO_HOST and table[2 * slot] != digest:
        slot = (slot + 1) & (slots - 1)
    return 2 * slot


@exported(BYTES, WORDS, WORDS, BYTES)
def index_domains(data: Pointer, state: Pointer, table: Pointer, endings: Pointer) -> int:
    """Enters the domain on each line, with the line's number from 0 as its code."""
    first, code, any_ending = state[m.AT], 0, False
    while first < state[m.UNTIL]:
        last, digest = find(data, first, state[m.UNTIL], NEWLINE), 0
        for at in range(last - 1, first - 1, -1):
            digest = _extended(digest, data[at])
        slot = _slot(digest, state[m.HOST_SLOTS], table)
        table[slot], table[slot + 1] = digest, code
        if last - first >= _LONG_ENDING:
            endings[_ending(data, last, _LONG_ENDING)] |= 1
        else:
            endings[_ending(data, last, _SHORT_ENDING)] |= 2
        any_ending |= last - first < _SHORT_ENDING
        first, code = last + 1, code + 1
    for slot in range(int(any_ending) << m.FILTER_BITS):
        endings[slot] |= 2
    return code
