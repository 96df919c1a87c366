"""Keeps the standard tree and the record of its versions in the database, one writer at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import msgspec

from aislemap.ports.taxonomy import Revision
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database
from aislemap.storage.locks import Locks
from taxonomy_svc.first_release import move_tree_in
from taxonomy_svc.standard import Edit, StandardTree, State

SCHEMA = Schema(
    "taxonomy",
    [
        # One row: a merge reads and changes the tree as a whole. The stamp tells replicas that their copy is old.
        "CREATE TABLE taxonomy_tree (stamp TEXT NOT NULL, state BYTEA NOT NULL)",
        "CREATE TABLE taxonomy_versions (version BIGINT PRIMARY KEY, revision BYTEA NOT NULL, edits BYTEA)",
        move_tree_in,
    ],
)


class Archive:
    def __init__(self, settings: Settings) -> None:
        self._database, self._locks = open_database(settings, SCHEMA), Locks(settings)
        self._last_read = "", StandardTree(State())

    def read(self) -> StandardTree:
        """The current tree, shared between callers: do not change it."""
        if self._database.value("SELECT stamp FROM taxonomy_tree") != self._last_read[0]:
            self._last_read = self._load()
        return self._last_read[1]

    @contextmanager
    def editing(self) -> Iterator[StandardTree]:
        """A copy of the tree to change and `save`, while other writers wait."""
        with self._locks.held("taxonomy", "a change to the standard tree"):
            yield self._load()[1]

    def relabelling(self) -> AbstractContextManager[None]:
        """Relabellings take turns, so that an older one never overwrites a newer."""
        return self._locks.held("taxonomy-relabelling", "the relabelling of items and events")

    def save(self, tree: StandardTree, revision: Revision | None = None, edits: Sequence[Edit] = ()) -> None:
        """With a revision, the tree becomes that version. `edits` are what undoing it takes."""
        if revision:
            tree.state.version = revision.version
        state = msgspec.json.encode(tree.state)
        with self._database.transaction():
            self._database.execute("DELETE FROM taxonomy_tree")
            self._database.execute("INSERT INTO taxonomy_tree VALUES (?, ?)", os.urandom(8).hex(), state)
            if revision:
                values = revision.version, msgspec.json.encode(revision), msgspec.json.encode(edits)
                self._database.execute("INSERT INTO taxonomy_versions VALUES (?, ?, ?)", *values)

    def amend(self, revision: Revision) -> None:
        query = "UPDATE taxonomy_versions SET revision = ? WHERE version = ?"
        self._database.execute(query, msgspec.json.encode(revision), revision.version)

    def revisions(self, after: int) -> list[Revision]:
        rows = self._database.rows("SELECT revision FROM taxonomy_versions WHERE version > ? ORDER BY version", after)
        return [msgspec.json.decode(revision, type=Revision) for (revision,) in rows]

    def edits(self, version: int) -> list[Edit]:
        stored = self._database.value("SELECT edits FROM taxonomy_versions WHERE version = ?", version)
        return msgspec.json.decode(stored or b"[]", type=list[Edit])

    def _load(self) -> tuple[str, StandardTree]:
        stamp, state = next(iter(self._database.rows("SELECT stamp, state FROM taxonomy_tree")), ("", b"{}"))
        return stamp, StandardTree(msgspec.json.decode(state, type=State))
