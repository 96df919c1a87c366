"""The audit log: who exported what, and who read about whom."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from aislemap.privacy import first_release, ledger_schema
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database

ACTOR: ContextVar[str] = ContextVar("actor", default=f"uid:{os.getuid()}")
"""Who is calling. A server sets it for each call, from the caller's certificate."""

REMOVED = "(removed)"
"""Stands for the pseudonym of a subscriber who withdrew or was erased."""

SCHEMA = Schema(
    "audit",
    [
        """CREATE TABLE audit (
            id SERIAL PRIMARY KEY, time BIGINT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
            subscriber TEXT NOT NULL, details TEXT NOT NULL)""",
        "CREATE INDEX audit_of_subscriber ON audit (subscriber, id)",
        first_release.move_audit,
    ],
)
_PAGE_ROWS = 10_000
_Row = tuple[int, str, str, str, str, str]


class AuditEntry(msgspec.Struct, frozen=True):
    time: datetime
    actor: str
    action: str
    subscriber: str = ""  # a pseudonym
    details: dict[str, str] = {}  # never about one subscriber, since purge keeps them


class AuditLog:
    def __init__(self, settings: Settings) -> None:
        self._database = open_database(settings, ledger_schema.SCHEMA, SCHEMA)
        self._waiting: dict[object, _Row] = {}
        self._committing = threading.Lock()

    def record(self, action: str, subscriber: str = "", **details: object) -> None:
        """Call it before handing data out, so that a read that cannot be logged fails. `subscriber` is a pseudonym."""
        texts = msgspec.json.encode({name: str(value) for name, value in details.items()}).decode()
        row = microseconds(datetime.now(UTC)), ACTOR.get(), action, subscriber, subscriber, texts
        if self._database.is_in_transaction:
            self._insert([row])
            return
        # Callers who wait for one commit share the next, or each would wait for the disk in turn.
        self._waiting[ticket := object()] = row
        with self._committing:
            written = {ticket: row}
            try:
                if ticket in self._waiting:
                    self._insert((together := self._waiting.copy()).values())
                    written = together
            finally:
                for done in written:
                    self._waiting.pop(done, None)

    def entries(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]:
        """Oldest first. Suppressed subscribers are hidden at once, before any purge."""
        query = f"""SELECT id, time, actor, action, {_shown("audit.subscriber")}, details FROM audit
            WHERE id > ? AND time >= ? AND {"subscriber" if subscriber else "''"} = ? ORDER BY id LIMIT {_PAGE_ROWS}"""
        after, decoder = 0, msgspec.json.Decoder(dict[str, str])
        while rows := self._database.rows(query, after, microseconds(since) if since else 0, subscriber):
            for _, time, actor, action, shown, details in rows:
                yield AuditEntry(from_microseconds(time), actor, action, shown, decoder.decode(details))
            after = rows[-1][0]

    def purge(self, before: datetime) -> int:
        """Drops old entries, blanks the suppressed in the rest, and counts both."""
        dropped = self._database.execute("DELETE FROM audit WHERE time < ?", microseconds(before))
        query = f"UPDATE audit SET subscriber = ? WHERE subscriber IN ({ledger_schema.SUPPRESSED})"
        return dropped + self._database.execute(query, REMOVED)

    def _insert(self, rows: Iterable[_Row]) -> None:
        query = f"INSERT INTO audit (time, actor, action, subscriber, details) VALUES (?, ?, ?, {_shown('?')}, ?)"
        self._database.execute_many(query, rows)


def _shown(pseudonym: str) -> str:
    is_suppressed = f"EXISTS ({ledger_schema.SUPPRESSED} AND consents.subscriber = {pseudonym})"
    return f"CASE WHEN {is_suppressed} THEN '{REMOVED}' ELSE {pseudonym} END"
