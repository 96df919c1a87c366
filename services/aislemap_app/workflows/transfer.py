"""Copies an installation's state to another. A backup, a restore and a move are each such a copy."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from aislemap.privacy import ledger_copy
from aislemap.storage import filesystem
from aislemap.storage.copying import copy_files, replace_tables
from aislemap.storage.database import Database
from aislemap.storage.events.rows import FOLDERS

STATE_IN_THE_ROOT = (
    *("key-check.json", "event-log.json", *FOLDERS),
    *("consent", "facts", "audience-lists", "published", "catalog", "catalog-snapshots"),
)
"""A data root may be a home too, or hold unfinished work; none of that is state."""


class Stores(NamedTuple):
    database: Database
    root: Path


class Copied(msgspec.Struct):
    rows: int = 0
    files: int = 0


def transfer(source: Stores, target: Stores, settled: Callable[[], AbstractContextManager[None]]) -> Copied:
    """The target ends with what the source held at one moment. Inside `settled`, no part is on its way into place.

    A file is deleted only after the transaction that unlists it. So while this holds a transaction, every listed file
    stays; and as most were copied beforehand, it holds it briefly.
    """
    is_moving = source.root != target.root
    copied = copy_files(source.root, target.root, _state_files(source.root)) if is_moving else set()
    with settled(), source.database.transaction():
        wanted = _state_files(source.root)
        if is_moving:
            copy_files(source.root, target.root, [n for n in wanted if n not in copied or n.endswith(".json")])
        with source.database.backend.explained():
            frozen = source.database.backend.frozen()
    with closing(frozen):
        rows = replace_tables(source.database, frozen, target.database)
    for name in _state_files(target.root) - wanted if is_moving else ():
        if not name.startswith(ledger_copy.FOLDER):
            (target.root / name).unlink(missing_ok=True)
    return Copied(rows, len(wanted))


def _state_files(root: Path) -> set[str]:
    names = {name for name in STATE_IN_THE_ROOT if (root / name).is_file()}
    for folder in set(STATE_IN_THE_ROOT) - names:
        names |= {f"{folder}/{name}" for name, _ in filesystem.files_under(root / folder) if "/." not in f"/{name}"}
    return names
