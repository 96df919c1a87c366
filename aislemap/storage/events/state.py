"""The event log's single values in the database."""

import time
from collections.abc import Callable
from typing import Literal

from aislemap.errors import UnavailableError
from aislemap.storage.database import Database

Name = Literal[
    "identity",  # tells this log from others
    "revision",  # of the rows
    "commit",  # the last one's token
    "epoch",  # changes when a file that was finished may have to be read again
    "purged before",  # nothing that was labelled earlier is left
    "purged ledger",  # the version of it whose suppressed have left no digests
    "hidden ledger",  # the version of it whose erased are in no event
    "erased from",  # the days that lost events to an erasure since the last purge
    "catalogue",  # the revision of it that the rows follow
    "inspected",  # local parts whose time of change is no later than this were found sound
    "unfinished run",
]
_OUTAGES = 2


class State:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __getitem__(self, name: Name) -> str:
        return str(self._database.value("SELECT value FROM event_state WHERE name = ?", name) or "")

    def __setitem__(self, name: Name, value: object) -> None:
        self._database.execute(
            "INSERT INTO event_state VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            *(name, str(value)),
        )

    def number(self, name: Name) -> int:
        return int(self[name] or 0)

    def advance(self, name: Name) -> int:
        """By the clock, so that a restored database never gives one number to two states."""
        self[name] = number = max(self.number(name) + 1, time.time_ns() // 1000)
        return number


def across_outages(database: Database, work: Callable[[], object]) -> None:
    """One transaction, begun again if the server restarts under it. It may then have been stored already."""
    for outages in range(_OUTAGES + 1):
        try:
            with database.transaction():
                work()
        except UnavailableError:
            if outages == _OUTAGES:
                raise
        else:
            return
