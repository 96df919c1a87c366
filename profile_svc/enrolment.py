"""Gives member numbers to the newcomers of a roster."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from profile_svc.blocks import Overflow
from profile_svc.facts import Column
from profile_svc.roster import DIGEST, Roster, looked_up, prefixes

_HELD_NEWCOMERS = 100_000


class _Newcomers(NamedTuple):
    member: Column
    digest: Column


class Enrolment:
    """Newcomers first fill the gaps. Digests are most of a roster, so they wait aside and are sorted in last."""

    def __init__(self, roster: Roster, scratch: Path) -> None:
        self._before, self._prefix, self._member = roster, roster.prefix, roster.member
        self._newcomers = Overflow[_Newcomers](scratch, _HELD_NEWCOMERS)
        self._gaps, self._size = np.flatnonzero(~roster.present()), roster.size

    def add(self, digests: Column) -> Column:
        """Gives the numbers of these sorted digests."""
        wanted = prefixes(digests)
        members = looked_up(self._prefix, self._member, wanted)
        if len(new := np.flatnonzero(members < 0)):
            filled, self._gaps = np.split(self._gaps, [len(new)])
            first, self._size = self._size, self._size + len(new) - len(filled)
            members[new] = numbers = np.concatenate([filled, np.arange(first, self._size)]).astype(np.uint32)
            self._newcomers.append(_Newcomers(numbers, digests.take(new)))
            at = self._prefix.searchsorted(wanted[new])
            self._prefix, self._member = np.insert(self._prefix, at, wanted[new]), np.insert(self._member, at, numbers)
        return members.astype(np.uint32)

    def roster(self) -> Roster:
        if self._member is self._before.member:
            return self._before
        row_of, ordered = np.empty(self._size, np.uint32), np.empty(len(self._member), DIGEST)
        row_of[self._member] = np.arange(len(self._member), dtype=np.uint32)
        ordered.put(row_of.take(self._before.member), self._before.digest)
        for members, digests in self._newcomers:
            ordered.put(row_of.take(members), digests)
        return Roster(self._prefix, ordered, self._member)
