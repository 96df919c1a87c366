"""The subscribers of one partition, and the small number that stands for each in the facts.

Subscribers are told apart by the first 64 bits of their pseudonyms: among ten million, the odds that any two agree in
them are three in a million.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.ordering import run_starts, stable_order
from aislemap.privacy.pseudonyms import hex_column
from aislemap.sorted_search import positions
from profile_svc.facts import Column, Mask

DIGEST = np.dtype("V32")
"""A pseudonym as bytes."""
_DECODED_AT_ONCE = 8192


class Roster(NamedTuple):
    """Sorted by pseudonym."""

    prefix: Column
    digest: Column
    member: Column

    @classmethod
    def of(cls, digests: Column) -> "Roster":
        """Numbers these sorted digests from zero."""
        return cls(prefixes(digests), digests, np.arange(len(digests), dtype=np.uint32))

    @property
    def size(self) -> int:
        """Those who left leave gaps among the numbers, so this can exceed the number of subscribers."""
        return int(self.member.max()) + 1 if len(self.member) else 0

    def present(self) -> Mask:
        """By member number."""
        present = np.zeros(self.size, bool)
        present[self.member] = True
        return present

    def take(self, rows: Column) -> "Roster":
        return Roster(*(column.take(rows, axis=0) for column in self))

    def members_of(self, digests: Column) -> Column:
        """Each one's number, or -1."""
        return looked_up(self.prefix, self.member, prefixes(digests))

    def found_in(self, ordered: Column) -> tuple[Column, Column]:
        """The rows of these sorted prefixes that are members', and their numbers."""
        if not len(self.prefix):
            return np.zeros(0, np.int64), self.member
        first, end = ordered.searchsorted(self.prefix[0]), ordered.searchsorted(self.prefix[-1], "right")
        members = looked_up(self.prefix, self.member, ordered[first:end])
        rows = np.flatnonzero(members >= 0)
        return first + rows, members[rows]


def looked_up(known: Column, members: Column, wanted: Column) -> Column:
    """The member that goes with each wanted prefix among the known, or -1."""
    at = positions(known, wanted)
    return np.where(at >= 0, members.take(at).astype(np.int64), -1) if len(members) else at


def digests_of(pseudonyms: pl.Series) -> Column:
    # Polars' own decoding takes six times as long, and `binascii` holds the GIL. A slice stays in the cache.
    digests = np.empty((len(pseudonyms), DIGEST.itemsize), np.uint8)
    for first in range(0, len(pseudonyms), _DECODED_AT_ONCE):
        some = digests[first : first + _DECODED_AT_ONCE]
        text = pseudonyms.slice(first, len(some)).to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()[2]
        digits = np.frombuffer(text, "<u2", some.size).reshape(some.shape)
        values = (digits + (digits >> 6 & 0x0101) * 9) & 0x0F0F  # a letter has the bit 64, and "a" ends in 1
        some[:] = values * 0x1001 >> 8
    return digests.view(DIGEST).ravel()


def pseudonyms_of(digests: Column) -> pl.Series:
    return hex_column(digests.tobytes()).alias("subscriber")


def prefixes(digests: Column) -> Column:
    return np.ascontiguousarray(digests).view(">u8")[::4].astype(np.uint64)


def distinct(digests: Column) -> tuple[Column, Column]:
    """The digests in order, each once, and where in them each of those given stands."""
    keys = prefixes(digests)
    order = stable_order(keys)
    is_first = run_starts(keys.take(order))
    at = np.empty(len(keys), np.uint32)
    at[order] = np.cumsum(is_first, dtype=np.uint32) - 1
    return digests.take(order.compress(is_first)), at


NOBODY = Roster.of(np.zeros(0, DIGEST))
