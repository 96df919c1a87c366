"""What is kept of each run: its summary and its rejects, as JSON."""

from typing import Any, NamedTuple

from aislemap.errors import NotFoundError
from aislemap.storage.database import Database
from aislemap.storage.events.rows import Period

_ALL = 1 << 62


class StoredRun(NamedTuple):
    summary: bytes
    is_reverted: bool


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, run: str, period: Period | None, summary: bytes, rejects: bytes) -> None:
        """`period` covers its rows."""
        self._database.execute(
            "INSERT INTO event_runs (id, earliest, latest, is_reverted, summary, rejects) VALUES (?, ?, ?, 0, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET earliest = excluded.earliest, latest = excluded.latest,"
            " summary = excluded.summary, rejects = excluded.rejects",
            *(run, *(period or (None, None)), summary, rejects),
        )

    def latest(self, count: int = 0) -> list[StoredRun]:
        """Oldest first; all of them for 0."""
        query = "SELECT summary, is_reverted FROM event_runs ORDER BY number DESC LIMIT ?"
        return [StoredRun(summary, bool(flag)) for summary, flag in self._database.rows(query, count or _ALL)][::-1]

    def rejects(self, run: str = "") -> bytes:
        """Of the latest run, unless one is named."""
        if run:
            return bytes(self._row("rejects", run)[0])
        return bytes(self._database.value("SELECT rejects FROM event_runs ORDER BY number DESC LIMIT 1") or b"[]")

    def period(self, run: str) -> Period | None:
        earliest, latest = self._row("earliest, latest", run)
        return None if earliest is None else Period(earliest, latest)

    def mark_reverted(self, run: str) -> None:
        self._database.execute("UPDATE event_runs SET is_reverted = 1 WHERE id = ?", run)

    def _row(self, columns: str, run: str) -> tuple[Any, ...]:
        for row in self._database.rows(f"SELECT {columns} FROM event_runs WHERE id = ?", run):
            return tuple(row)
        raise NotFoundError(f"there is no run {run}; `aislemap events runs` lists them")
