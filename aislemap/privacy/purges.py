"""The purges that have finished."""

from datetime import UTC, datetime

from aislemap.privacy import first_release
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database

SCHEMA = Schema(
    "purges",
    [
        "CREATE TABLE purges (ledger_version BIGINT NOT NULL, ended BIGINT NOT NULL, complete BIGINT NOT NULL)",
        first_release.move_purges,
    ],
)


class PurgeHistory:
    def __init__(self, settings: Settings) -> None:
        self._database = open_database(settings, SCHEMA)

    def add(self, ledger_version: int, bytes_gone_by: datetime | None = None) -> None:
        """A purge has removed all that the ledger suppressed at this version, though a store may take longer."""
        now = microseconds(datetime.now(UTC))
        complete = max(now, microseconds(bytes_gone_by)) if bytes_gone_by else now
        self._database.execute("INSERT INTO purges VALUES (?, ?, ?)", ledger_version, now, complete)

    def last(self) -> datetime | None:
        return self._time("SELECT max(ended) FROM purges")

    def first_to_cover(self, revision: int) -> datetime | None:
        query = "SELECT min(complete) FROM purges WHERE ledger_version >= ? AND complete <= ?"
        return self._time(query, revision, microseconds(datetime.now(UTC)))

    def _time(self, query: str, *values: int) -> datetime | None:
        ended = self._database.value(query, *values)
        return None if ended is None else from_microseconds(ended)
