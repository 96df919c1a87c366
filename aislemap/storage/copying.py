"""Copies all tables from one database to another, and all files from one file store to another."""

import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aislemap.storage import filesystem
from aislemap.storage.database import Database

_OF_THIS_DATABASE = {"locks", "migrated_files", "schemas"}
_BATCH_ROWS = 2000
_FILES_AT_ONCE = 8


def replace_tables(source: Database, frozen: Any, target: Database) -> int:
    """In one transaction, from the source's `frozen` connection. Both must have the same schemas. Counts the rows."""
    copied = 0
    with target.transaction():
        for table in sorted(set(target.tables()) - _OF_THIS_DATABASE):
            target.execute(f"DELETE FROM {table}")
            with source.backend.explained():
                cursor = source.backend.reading(frozen, f"SELECT * FROM {table}")
                names = [column[0] for column in cursor.description]
                columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
                # A table of large values gets a row at a time.
                while rows := cursor.fetchmany(1 if "bytes" in names else _BATCH_ROWS):
                    target.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)
                    copied += len(rows)
                cursor.close()
        for statement in target.backend.after_loading:
            target.execute(statement)
    return copied


def copy_files(source: Path, target: Path, names: Collection[str]) -> set[str]:
    """Gives those that it copied: one that has been removed meanwhile is passed over."""

    def copy(name: str) -> str:
        try:
            opened = (source / name).open("rb")
        except FileNotFoundError:
            return ""
        with opened, filesystem.writing(target / name) as file:
            shutil.copyfileobj(opened, file, 4 << 20)
        return name

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return set(filter(None, pool.map(copy, names)))
