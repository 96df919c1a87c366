"""The hosts that crowds visit and that have no category."""

from collections.abc import Sequence

from aislemap.ports.profile import MIN_SHOWN
from aislemap.ports.sites import HostTally, UnknownHost
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database

MAX_HOSTS = 10_000
SCHEMA = Schema(
    "unknown_hosts",
    ["CREATE TABLE unknown_hosts (host TEXT PRIMARY KEY, records BIGINT NOT NULL, subscribers BIGINT NOT NULL)"],
)
_BUSIEST = "FROM unknown_hosts ORDER BY subscribers DESC, records DESC, host"


class UnknownHosts:
    def __init__(self, settings: Settings) -> None:
        self._database = open_database(settings, SCHEMA)

    def add(self, tallies: Sequence[HostTally]) -> None:
        """A host that only a few visited is not stored at all: its name may say who they are."""
        if not (
            rows := [(each.host, each.records, each.subscribers) for each in tallies if each.subscribers >= MIN_SHOWN]
        ):
            return
        with self._database.transaction():
            self._database.execute_many(
                "INSERT INTO unknown_hosts VALUES (?, ?, ?) ON CONFLICT (host) DO UPDATE"
                " SET records = unknown_hosts.records + excluded.records, subscribers = CASE"
                " WHEN excluded.subscribers > unknown_hosts.subscribers THEN excluded.subscribers"
                " ELSE unknown_hosts.subscribers END",
                rows,
            )
            self._database.execute(
                f"DELETE FROM unknown_hosts WHERE host NOT IN (SELECT host {_BUSIEST} LIMIT ?)", MAX_HOSTS
            )

    def busiest(self) -> list[UnknownHost]:
        return [UnknownHost(*row) for row in self._database.rows(f"SELECT host, records, subscribers {_BUSIEST}")]
