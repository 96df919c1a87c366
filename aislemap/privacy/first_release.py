"""Moves the first release's consent ledger, purge times and audit log from the home's files into the database."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from aislemap.errors import StateError
from aislemap.privacy.instants import microseconds
from aislemap.privacy.receipts import receipt_number
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.hbase import HBaseSettings

LEDGER, PURGES, AUDIT = FILES = ("consent/ledger.parquet", "consent/purges.json", "audit")
_FORMAT = 1
_LEDGER_ACTIONS = ("consent withdraw", "privacy erase")


class _Entry(msgspec.Struct):
    time: datetime
    actor: str
    action: str
    subscriber: str = ""
    details: dict[str, str] = {}


class _Line(msgspec.Struct):
    format: int
    entry: _Entry


def move_ledger(database: Database, settings: Settings) -> list[Path]:
    path = settings.home / LEDGER
    if not path.exists():
        if any(
            entry.action in _LEDGER_ACTIONS and entry.details.get("subscribers") != "0" for entry in _audit(settings)
        ):
            raise StateError(f"the consent ledger {path} is missing: restore it, or those who were erased come back")
        return []
    from aislemap.storage.parquet import scan_parquet

    renewed = {entry.subscriber for entry in _audit(settings) if entry.action == "consent renew"}
    entries = scan_parquet(path, _FORMAT).select("subscriber", "state", "since").collect()

    def row(subscriber: str, state: str, since: datetime) -> tuple[object, ...]:
        changed, receipt = microseconds(since), receipt_number(subscriber, since) if state == "erased" else None
        granted = changed if state == "granted" else None
        return subscriber, state, changed, granted, None, granted if subscriber in renewed else None, changed, receipt

    database.execute_many(
        "INSERT INTO consents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (row(*one) for one in entries.iter_rows())
    )
    database.execute("INSERT INTO consent_revisions SELECT DISTINCT revision FROM consents")
    database.execute(
        "UPDATE consent_ledger SET first_release_until = (SELECT coalesce(max(revision), 0) FROM consents)"
    )
    return [path]


def move_purges(database: Database, settings: Settings) -> list[Path]:
    path = settings.home / PURGES
    if not path.exists():
        return []
    purges = filesystem.read_json(path, list[tuple[datetime, datetime]], _FORMAT)
    # Its purges left facts in HBase's files, so with HBase no receipt is complete before the next one.
    covered = not settings.section("hbase", HBaseSettings).host
    rows = ((microseconds(started) * covered, microseconds(ended), microseconds(ended)) for started, ended in purges)
    database.execute_many("INSERT INTO purges VALUES (?, ?, ?)", rows)
    return [path]


def move_audit(database: Database, settings: Settings) -> list[Path]:
    database.execute_many(
        "INSERT INTO audit (time, actor, action, subscriber, details) VALUES (?, ?, ?, ?, ?)",
        (
            (microseconds(one.time), one.actor, one.action, one.subscriber, msgspec.json.encode(one.details).decode())
            for one in _audit(settings)
        ),
    )
    return [path for path in [settings.home / AUDIT] if path.exists()]


def _audit(settings: Settings) -> Iterator[_Entry]:
    decoder = msgspec.json.Decoder(_Line)
    for path in sorted((settings.home / AUDIT).glob("*.jsonl")):
        with path.open("rb") as file:
            for text in filter(bytes.strip, file):
                try:
                    line = decoder.decode(text)
                except msgspec.DecodeError:
                    yield _Entry(datetime.fromisoformat(path.stem).replace(tzinfo=UTC), "", "unreadable entry")
                else:
                    filesystem.check_format(path, line.format, _FORMAT)
                    yield line.entry
