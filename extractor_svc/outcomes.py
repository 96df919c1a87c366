"""Every record ends in one outcome, and the counts add up to the input."""

from enum import IntEnum

import msgspec


class Outcome(IntEnum):
    """A record with several items takes the first outcome that any of them has."""

    LABELLED = 0
    AWAITING_LABEL = 1
    SENSITIVE = 2
    STORE_PAGE = 3
    STORE_HOST_ONLY = 4
    OTHER_SITE = 5
    NO_CONSENT = 6
    MALFORMED = 7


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


class Counts(msgspec.Struct):
    outcomes: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(OUTCOME_NAMES, 0))
    stores: dict[str, StoreCounts] = {}
    site_events: int = 0

    def add(self, other: "Counts") -> None:
        self.site_events += other.site_events
        for name, count in other.outcomes.items():
            self.outcomes[name] += count
        for name, counts in other.stores.items():
            ours = msgspec.structs.astuple(self.stores.get(name, StoreCounts()))
            self.stores[name] = StoreCounts(*map(int.__add__, ours, msgspec.structs.astuple(counts)))
