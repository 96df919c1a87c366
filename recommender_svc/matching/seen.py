"""Which records each subscriber has been shown, and how far their digests have come."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from aislemap.storage import filesystem

_FORMAT = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS seen (subscriber TEXT, records TEXT, id TEXT, stored_at REAL,
    PRIMARY KEY (subscriber, records, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS digests (subscriber TEXT, records TEXT, newest INTEGER, stored_at REAL,
    PRIMARY KEY (subscriber, records)) WITHOUT ROWID;
PRAGMA user_version = {_FORMAT};
"""


class Seen:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def ids(self, subscriber: str, records: str) -> list[str]:
        rows = self._connection.execute(
            "SELECT id FROM seen WHERE subscriber = ? AND records = ?", (subscriber, records)
        )
        return [record for (record,) in rows]

    def everything(self, subscriber: str) -> list[tuple[str, str]]:
        return self._connection.execute("SELECT records, id FROM seen WHERE subscriber = ?", (subscriber,)).fetchall()

    def viewers(self, records: str, record: str) -> list[str]:
        rows = self._connection.execute("SELECT subscriber FROM seen WHERE records = ? AND id = ?", (records, record))
        return [subscriber for (subscriber,) in rows]

    def add(self, subscriber: str, records: str, ids: Iterable[str]) -> None:
        rows = ((subscriber, records, record, time.time()) for record in ids)
        self._connection.executemany("INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?)", rows)

    def digested(self, subscriber: str, records: str) -> int:
        """When the newest record that their last digest covered had come; 0 before the first."""
        query = "SELECT coalesce(max(newest), 0) FROM digests WHERE subscriber = ? AND records = ?"
        return int(self._connection.execute(query, (subscriber, records)).fetchone()[0])

    def set_digested(self, subscriber: str, records: str, newest: int) -> None:
        row = (subscriber, records, newest, time.time())
        self._connection.execute("INSERT OR REPLACE INTO digests VALUES (?, ?, ?, ?)", row)

    def purge(self, subscribers: list[str], before: datetime | None) -> int:
        removed, rows = 0, [(subscriber,) for subscriber in subscribers]
        for table in ("seen", "digests"):
            removed += self._connection.executemany(f"DELETE FROM {table} WHERE subscriber = ?", rows).rowcount
            if before:
                old = f"DELETE FROM {table} WHERE stored_at < ?"
                removed += self._connection.execute(old, (before.timestamp(),)).rowcount
        self._connection.commit()
        self._connection.execute("VACUUM")  # deleted rows linger in free pages
        return removed


@contextmanager
def opened_seen(folder: Path) -> Iterator[Seen]:
    """One transaction."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "seen.sqlite"
    with closing(sqlite3.connect(path, timeout=120)) as connection, connection:
        if version := connection.execute("PRAGMA user_version").fetchone()[0]:
            filesystem.check_format(path, version, _FORMAT)
        else:
            connection.executescript(_SCHEMA)
        yield Seen(connection)
