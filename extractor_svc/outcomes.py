"""Every record ends in one outcome, and the counts add up to the input."""

from enum import IntEnum
from operator import add
from typing import TypeVar

import msgspec
from msgspec.structs import astuple

from aislemap.ports.sites import HostTally
from extractor_svc.unknown_hosts import merged


class Outcome(IntEnum):
    LABELLED = 0
    AWAITING_LABEL = 1  # the catalogue lacks the item
    SENSITIVE = 2
    STORE_PAGE = 3  # a store's URL that names no item
    STORE_HOST_ONLY = 4
    OTHER_SITE = 5
    NO_CONSENT = 6
    MALFORMED = 7
    DUPLICATE = 8  # another record gave the same event
    NO_HOLDER = 9  # no lease covers the address at that time
    DENIED = 10
    FAILED = 11
    REDIRECTED = 12
    HEAD_OR_OPTIONS = 13
    CRAWLER = 14
    BACKGROUND = 15  # a page or an app made the request by itself


OUTCOME_NAMES = [outcome.name.lower() for outcome in Outcome]


class StoreCounts(msgspec.Struct):
    records: int = 0  # of consenting subscribers
    host_only: int = 0
    query_stripped: int = 0
    items: int = 0
    missing: int = 0  # items with no label

    @property
    def miss_rate(self) -> float:
        return self.missing / self.items if self.items else 0.0


class StageCounts(msgspec.Struct):
    records: int = 0  # that entered it
    ended: int = 0
    seconds: float = 0.0


_Tally = TypeVar("_Tally", StoreCounts, StageCounts)


class Counts(msgspec.Struct):
    outcomes: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(OUTCOME_NAMES, 0))
    stores: dict[str, StoreCounts] = {}
    site_events: int = 0
    stages: dict[str, StageCounts] = {}
    unknown_hosts: list[HostTally] = []

    def add(self, other: "Counts") -> None:
        self.site_events += other.site_events
        for name, count in other.outcomes.items():
            self.outcomes[name] += count
        _add_by_name(self.stores, other.stores)
        _add_by_name(self.stages, other.stages)
        self.unknown_hosts = merged(self.unknown_hosts, other.unknown_hosts)


def _add_by_name(totals: dict[str, _Tally], more: dict[str, _Tally]) -> None:
    for name, counts in more.items():
        so_far = totals.get(name, type(counts)())
        totals[name] = type(counts)(*map(add, astuple(so_far), astuple(counts)))
