"""Which records each subscriber has been shown, and how far their digests have come."""

import time
from collections.abc import Iterable
from datetime import datetime

from aislemap.storage.database import Database, Schema

SCHEMA = Schema(
    "recommender",
    [
        "CREATE TABLE recommender_seen (subscriber TEXT, records TEXT, id TEXT, stored_at BIGINT NOT NULL,"
        " PRIMARY KEY (subscriber, records, id))",
        "CREATE TABLE recommender_digests (subscriber TEXT, records TEXT, newest BIGINT NOT NULL,"
        " stored_at BIGINT NOT NULL, PRIMARY KEY (subscriber, records))",
    ],
)
_TABLES = ("recommender_seen", "recommender_digests")


class Seen:
    def __init__(self, database: Database) -> None:
        self.database = database

    def ids(self, subscriber: str, records: str) -> list[str]:
        query = "SELECT id FROM recommender_seen WHERE subscriber = ? AND records = ?"
        return [record for (record,) in self.database.rows(query, subscriber, records)]

    def everything(self, subscriber: str) -> list[tuple[str, str]]:
        query = "SELECT records, id FROM recommender_seen WHERE subscriber = ? ORDER BY records, id"
        return self.database.rows(query, subscriber)

    def viewers(self, records: str, record: str) -> list[str]:
        query = "SELECT subscriber FROM recommender_seen WHERE records = ? AND id = ?"
        return [subscriber for (subscriber,) in self.database.rows(query, records, record)]

    def add(self, subscriber: str, records: str, ids: Iterable[str]) -> None:
        self.database.execute_many(
            "INSERT INTO recommender_seen VALUES (?, ?, ?, ?)"
            " ON CONFLICT (subscriber, records, id) DO UPDATE SET stored_at = excluded.stored_at",
            [(subscriber, records, record, _now()) for record in ids],
        )

    def digested(self, subscriber: str, records: str) -> int:
        """When the newest record that their last digest covered had come; 0 before the first."""
        query = "SELECT newest FROM recommender_digests WHERE subscriber = ? AND records = ?"
        return int(self.database.value(query, subscriber, records) or 0)

    def set_digested(self, subscriber: str, records: str, newest: int) -> None:
        self.database.execute(
            "INSERT INTO recommender_digests VALUES (?, ?, ?, ?)"
            " ON CONFLICT (subscriber, records) DO UPDATE SET newest = excluded.newest, stored_at = excluded.stored_at",
            *(subscriber, records, newest, _now()),
        )

    def purge(self, subscribers: Iterable[str], before: datetime | None) -> int:
        gone, earliest = set(subscribers), int(before.timestamp() * 1e6) if before else 0
        removed = 0
        with self.database.transaction():
            for table in _TABLES:
                held = (subscriber for (subscriber,) in self.database.rows(f"SELECT DISTINCT subscriber FROM {table}"))
                for subscriber in gone.intersection(held):
                    removed += self.database.execute(f"DELETE FROM {table} WHERE subscriber = ?", subscriber)
                removed += self.database.execute(f"DELETE FROM {table} WHERE stored_at < ?", earliest)
        if removed:
            self.database.scrub(*_TABLES)
        return removed


def _now() -> int:
    return time.time_ns() // 1000
