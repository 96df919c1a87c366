"""The subscribers of one partition, and the small number that stands for each in the facts.

Subscribers are told apart by the first 64 bits of their pseudonyms: among ten million, the odds that any two agree in
them are three in a million.
"""

import binascii
from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.privacy.pseudonyms import hex_column
from aislemap.sorted_search import positions
from profile_svc.facts import Column, Mask, changes, sorted_order

DIGEST = np.dtype("V32")
"""A pseudonym as bytes."""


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
        at = positions(self.prefix, prefixes(digests))
        return np.where(at >= 0, self.member[at].astype(np.int64), -1) if len(self.member) else at

    def enrolled(self, digests: Column) -> tuple["Roster", Column]:
        """The roster with the newcomers among these sorted digests, who first fill the gaps, and each one's number."""
        members = self.members_of(digests)
        new = np.flatnonzero(members < 0)
        if not len(new):
            return self, members
        members[new] = np.concatenate([np.flatnonzero(~self.present()), self.size + np.arange(len(new))])[: len(new)]
        newcomers = Roster.of(digests.take(new))._replace(member=members[new].astype(np.uint32))
        joined = Roster(*map(np.concatenate, zip(self, newcomers, strict=True)))
        return joined.take(joined.prefix.argsort(kind="stable")), members  # which merges two sorted runs in one pass


def digests_of(pseudonyms: pl.Series) -> Column:
    # Several times faster than Polars' own decoding.
    return np.frombuffer(binascii.unhexlify(pseudonyms.str.join("").cast(pl.Binary)[0]), DIGEST)


def pseudonyms_of(digests: Column) -> pl.Series:
    return hex_column(digests.tobytes()).alias("subscriber")


def prefixes(digests: Column) -> Column:
    return np.ascontiguousarray(digests).view(">u8")[::4].astype(np.uint64)


def distinct(digests: Column) -> tuple[Column, Column]:
    """The digests in order, each once, and where in them each of those given stands."""
    keys = prefixes(digests)
    order = sorted_order(keys)
    is_first = changes(keys[order])
    at = np.empty(len(keys), np.uint32)
    at[order] = np.cumsum(is_first, dtype=np.uint32) - 1
    return digests.take(order[is_first]), at


NOBODY = Roster.of(np.zeros(0, DIGEST))
