"""The domains that matter, in the form that the kernel looks up."""

import numpy as np
import polars as pl

from extractor_svc.kernel import memory as m

_LONG_ENDING, _SHORT_ENDING = 6, 4


class HostTable:
    """Gives a host the position of the longest of these distinct, lower-case domains that it is or lies under."""

    def __init__(self, domains: pl.Series) -> None:
        lengths = domains.str.len_bytes().to_numpy().astype(np.int64)
        text = np.frombuffer(domains.str.join("").item().encode(), np.uint8)
        ends = lengths.cumsum()
        digests, endings = np.zeros((2, len(domains)), np.int64)
        unfinished = np.arange(len(domains))
        for back in range(1, int(lengths.max(initial=0)) + 1):
            unfinished = unfinished[lengths[unfinished] >= back]
            byte = text[ends[unfinished] - back].astype(np.int64)
            digests[unfinished] = (digests[unfinished] ^ byte) * m.HASH_FACTOR
            if back <= _LONG_ENDING:
                endings[unfinished] |= (byte | 0x20) << (64 - 8 * back)

        self.endings = np.zeros(1 << m.FILTER_BITS, np.uint8)
        long = lengths >= _LONG_ENDING
        self.endings[_filter_slots(endings[long], _LONG_ENDING)] |= 1
        self.endings[_filter_slots(endings[~long], _SHORT_ENDING)] |= 2
        if (lengths < _SHORT_ENDING).any():
            self.endings |= 2

        self.slots = 1 << (3 * len(domains)).bit_length()
        self.table = np.full((self.slots, 2), m.NO_HOST, np.int64)
        homeless, slots = np.arange(len(domains)), (digests * m.MIX_FACTOR) >> 32
        while len(homeless):
            wanted = slots[homeless] & (self.slots - 1)
            free = self.table[wanted, 1] == m.NO_HOST
            self.table[wanted[free], 1] = homeless[free]
            placed = self.table[wanted, 1] == homeless
            self.table[wanted[placed], 0] = digests[homeless[placed]]
            homeless = homeless[~placed]
            slots[homeless] += 1


def _filter_slots(endings: np.ndarray, length: int) -> np.ndarray:
    mixed = (endings >> (64 - 8 * length)) * m.MIX_FACTOR
    return np.asarray((mixed >> (64 - m.FILTER_BITS)) & ((1 << m.FILTER_BITS) - 1))
