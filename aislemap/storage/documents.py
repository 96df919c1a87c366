"""Small named values in the database, such as rule files. A revision tells replicas and stale writers of a change."""

from typing import NamedTuple

from aislemap.errors import ConflictError
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database

SCHEMA = Schema(
    "documents",
    [
        "CREATE TABLE documents (kind TEXT, name TEXT, revision BIGINT NOT NULL, body BYTEA, PRIMARY KEY (kind, name))",
    ],
)


class Document(NamedTuple):
    body: bytes
    revision: int


class Documents:
    """Those of one kind. Each body carries its own format version."""

    def __init__(self, settings: Settings, kind: str) -> None:
        self._database, self._kind = open_database(settings, SCHEMA), kind

    def revision(self) -> int:
        """Goes up with each change to any of them."""
        return int(self._database.value("SELECT max(revision) FROM documents WHERE kind = ?", self._kind) or 0)

    def get(self, name: str) -> Document | None:
        query = "SELECT body, revision FROM documents WHERE kind = ? AND name = ? AND body IS NOT NULL"
        return next((Document(*row) for row in self._database.rows(query, self._kind, name)), None)

    def all(self) -> dict[str, Document]:
        query = "SELECT name, body, revision FROM documents WHERE kind = ? AND body IS NOT NULL ORDER BY name"
        return {name: Document(body, revision) for name, body, revision in self._database.rows(query, self._kind)}

    def put(self, name: str, body: bytes | None, replaces: int | None = None) -> int:
        """None deletes it. `replaces` is the revision that the caller saw, or 0 if the name must be free."""
        with self._database.transaction():
            if replaces is not None and replaces != (seen.revision if (seen := self.get(name)) else 0):
                raise ConflictError(f"{name} was changed by someone else: read it again")
            revision = self.revision() + 1
            self._database.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?)"
                " ON CONFLICT (kind, name) DO UPDATE SET revision = excluded.revision, body = excluded.body",
                *(self._kind, name, revision, body),
            )
        return revision
