"""Moves in what the first release kept in the home. Models of the events are left behind, as they train themselves."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema, open_database
from aislemap.storage.published import Published
from recommender_svc import seen
from recommender_svc.model_files import FILE_NAME, published_name

_REBUILT = {"search/catalog", "search/pages", "next/items", "next/categories", "next/pages"}


def _move_in(database: Database, settings: Settings) -> list[Path]:
    folder = settings.home / "recommender"
    for path in folder.glob("*/[!.]*.model"):
        if f"{path.parent.name}/{path.stem}" not in _REBUILT:
            with Published(settings, published_name(path.parent.name, path.stem)).publishing() as target:
                shutil.copyfile(path, target / FILE_NAME)
    if (path := folder / "seen" / "seen.sqlite").exists():
        open_database(settings, seen.SCHEMA)
        with closing(sqlite3.connect(path)) as old:
            for table, column in (("seen", "id"), ("digests", "newest")):
                rows = old.execute(
                    f"SELECT subscriber, records, {column}, CAST(stored_at * 1e6 AS INTEGER) FROM {table}"
                )
                database.execute_many(f"INSERT INTO recommender_{table} VALUES (?, ?, ?, ?)", rows)
    return [folder] if folder.exists() else []


SCHEMA = Schema("recommender models", [_move_in])
