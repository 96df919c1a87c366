"""The SQLite file for what changes a row at a time: label codes, live actions, feedback and declared interests."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aislemap.errors import StateError
from aislemap.storage import filesystem

_FORMAT = 1
_BUSY_SECONDS = 120
_SCHEMA = (
    """CREATE TABLE counters (
        labels INTEGER, changes INTEGER, purges INTEGER, newest_day INTEGER, rules TEXT, identity TEXT)""",
    "INSERT INTO counters VALUES (0, 0, 0, 0, '', hex(randomblob(8)))",
    """CREATE TABLE labels (
        code INTEGER PRIMARY KEY, label_id TEXT UNIQUE, label TEXT, version INTEGER, sensitive INTEGER)""",
    """CREATE TABLE actions (
        id INTEGER PRIMARY KEY, subscriber TEXT, session TEXT, time INTEGER, action TEXT, page TEXT, store TEXT,
        item_id TEXT, label INTEGER, attribute TEXT, value TEXT, dwell REAL, score REAL, stored INTEGER,
        change INTEGER)""",
    "CREATE INDEX actions_of_subscriber ON actions (subscriber, time)",
    "CREATE INDEX actions_by_change ON actions (change)",
    """CREATE TABLE declared (
        subscriber TEXT, attribute TEXT, value TEXT, label INTEGER, weight REAL, stored INTEGER,
        PRIMARY KEY (subscriber, attribute, value))""",
)


class Counters(NamedTuple):
    """Each goes up with what it names, so that one small read tells which caches are stale."""

    labels: int
    changes: int
    purges: int
    newest_day: int
    rules: str  # the fingerprint of the sensitive rules that judged the labels
    identity: str  # of this file, whose label codes mean nothing with any other


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._threads = threading.local()

    def counters(self) -> Counters:
        return Counters(*self.rows("SELECT * FROM counters")[0])

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._explained():
            return self._connection().execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def compact(self) -> None:
        """Rebuilds the file, so that no page keeps a stale copy of a deleted row."""
        self.rows("VACUUM")

    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._threads, "connection", None)
        if connection is None:
            # The default journal is deleted at each commit; a write-ahead log would keep erased rows' bytes.
            connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
            connection.execute("PRAGMA secure_delete = ON")
            if not _format_of(connection):
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    for statement in () if _format_of(connection) else (*_SCHEMA, f"PRAGMA user_version = {_FORMAT}"):
                        connection.execute(statement)
            filesystem.check_format(self._path, _format_of(connection), _FORMAT)
            self._threads.connection = connection
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StateError(f"cannot use {self._path}: {error}") from error


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
