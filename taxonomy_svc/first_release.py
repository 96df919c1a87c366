"""Moves the first release's tree and versions, which were JSON files in the home, into the database."""

from pathlib import Path

import msgspec

from aislemap.ports.taxonomy import Revision
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from taxonomy_svc.standard import State

_FORMAT = 1


def move_tree_in(database: Database, settings: Settings) -> list[Path]:
    folder = settings.home / "taxonomy"
    if not (folder / "tree.json").exists():
        return []
    state = filesystem.read_json(folder / "tree.json", State, _FORMAT)
    database.execute("INSERT INTO taxonomy_tree VALUES (?, ?)", "first release", msgspec.json.encode(state))
    # A file past the tree's version is what a killed writer left.
    for version in range(1, state.version + 1):
        revision = filesystem.read_json(folder / "versions" / f"{version:06d}.json", Revision, _FORMAT)
        database.execute("INSERT INTO taxonomy_versions VALUES (?, ?, NULL)", version, msgspec.json.encode(revision))
    return [folder / "tree.json", folder / "versions", folder / "lock"]
