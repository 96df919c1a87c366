"""What the first release left of profiles. Its notes move into the database; its facts are folded afresh."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from aislemap.errors import StateError
from aislemap.privacy import first_release as privacy_files
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.documents import Documents
from aislemap.storage.hbase import open_hbase

_FOLDER = "profile"
_HBASE_TABLE = "profiles"
_HBASE_CLEANUP = timedelta(hours=3)
"""By its defaults, HBase has by then flushed, rolled and cleaned away every log and file of a dropped table."""
_FORMAT = 1
_COLUMNS = {
    "labels": "code, label_id, label, version, sensitive",
    "actions": """subscriber, session, time, action, page, store, item_id, label, attribute, value, dwell, score,
        stored, change""",
    "declared": "subscriber, attribute, value, label, weight, stored",
}


def move_notes(database: Database, settings: Settings) -> list[Path]:
    path = settings.home / _FOLDER / "notes.sqlite"
    if not path.exists():
        return []
    try:
        with closing(sqlite3.connect(path)) as old:
            if version := old.execute("PRAGMA user_version").fetchone()[0]:
                filesystem.check_format(path, version, _FORMAT)
                for table, columns in _COLUMNS.items():
                    marks = ", ".join("?" for _ in columns.split(","))
                    rows = old.execute(f"SELECT {columns} FROM {table} ORDER BY rowid")
                    database.execute_many(f"INSERT INTO profile_{table} ({columns}) VALUES ({marks})", rows)
                counters = old.execute("SELECT labels, changes, newest_day FROM counters").fetchone()
                database.execute("UPDATE profile_counters SET labels = ?, changes = ?, newest_day = ?", *counters)
    except sqlite3.DatabaseError as error:
        raise StateError(f"cannot read {path}: {error}") from error
    return [path.parent]


def remove_leftovers(settings: Settings) -> datetime | None:
    """Also what an old backup has put back. Tells when HBase will have let go of the table that held plain facts."""
    for path in (settings.home / name for name in (_FOLDER, *privacy_files.FILES)):
        filesystem.remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
    notes, hbase = Documents(settings, "first release"), open_hbase(settings)
    if hbase and hbase.has_table(_HBASE_TABLE):
        notes.put(_HBASE_TABLE, msgspec.json.encode((_FORMAT, datetime.now(UTC) + _HBASE_CLEANUP)))
        hbase.call(lambda connection: connection.delete_table(_HBASE_TABLE, disable=True))
    note = notes.get(_HBASE_TABLE)
    return msgspec.json.decode(note.body, type=tuple[int, datetime])[1] if note else None
