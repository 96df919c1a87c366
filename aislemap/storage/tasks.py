"""Records of long work, such as jobs and crawls, which any replica can read, and cancel.

Whoever runs a task holds its lock. A task whose record says that it runs, and whose lock is free, was interrupted.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, NamedTuple, TypeVar

from aislemap.errors import NotFoundError
from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema, open_database
from aislemap.storage.locks import Locks

T = TypeVar("T")
SCHEMA = Schema(
    "tasks",
    [
        """CREATE TABLE tasks (
            kind TEXT, id TEXT, created BIGINT NOT NULL, updated BIGINT NOT NULL, is_running BIGINT NOT NULL,
            is_cancelled BIGINT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (kind, id))"""
    ],
)
_CLAIM_SECONDS = 10


class TaskKind(NamedTuple, Generic[T]):
    name: str
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]
    is_running: Callable[[T], bool]
    interrupted: Callable[[T], T]

    def save(self, database: Database, task_id: str, task: T, created: float | None = None) -> None:
        now = time.time()
        database.execute(
            "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, 0, ?) ON CONFLICT (kind, id) DO UPDATE"
            " SET updated = excluded.updated, is_running = excluded.is_running, body = excluded.body",
            *(self.name, task_id, int((created or now) * 1e6), int(now * 1e6)),
            *(int(self.is_running(task)), self.encode(task)),
        )


class Tasks(Generic[T]):
    def __init__(self, settings: Settings, kind: TaskKind[T], schema: Schema) -> None:
        """`schema` is the kind's own."""
        self.database = open_database(settings, SCHEMA, schema)
        self._kind, self._locks = kind, Locks(settings)

    def admitting(self) -> AbstractContextManager[None]:
        """Held while deciding whether a task may start."""
        return self._locks.held(f"admit {self._kind.name}", f"the start of a {self._kind.name}")

    @contextmanager
    def claimed(self, task_id: str) -> Iterator[None]:
        name = f"{self._kind.name} {task_id}"
        with self._locks.held(name, f"the {name}", _CLAIM_SECONDS):
            yield

    def is_claimed(self, task_id: str) -> bool:
        return self._locks.is_held(f"{self._kind.name} {task_id}")

    def save(self, task_id: str, task: T) -> None:
        self._kind.save(self.database, task_id, task)

    def get(self, task_id: str) -> T:
        task = self._stored(task_id)
        if self._kind.is_running(task) and not self.is_claimed(task_id):
            task = self._stored(task_id)  # it may have ended just now
            return self._kind.interrupted(task) if self._kind.is_running(task) else task
        return task

    def oldest_first(self) -> Iterator[T]:
        query = "SELECT id, is_running, body FROM tasks WHERE kind = ? ORDER BY created, id"
        for task_id, is_running, body in self.database.rows(query, self._kind.name):
            yield self.get(task_id) if is_running else self._kind.decode(body)

    def set_cancelled(self, task_id: str, is_cancelled: bool) -> None:
        query = "UPDATE tasks SET is_cancelled = ? WHERE kind = ? AND id = ?"
        self.database.execute(query, int(is_cancelled), self._kind.name, task_id)

    def is_cancelled(self, task_id: str) -> bool:
        return bool(self._column("is_cancelled", task_id))

    def remove(self, task_id: str) -> None:
        self.database.execute("DELETE FROM tasks WHERE kind = ? AND id = ?", self._kind.name, task_id)

    def prune(self, kept: int, seconds: float) -> None:
        """Forgets the ended tasks that are too old, or not among the newest."""
        query = "SELECT id, updated FROM tasks WHERE kind = ? ORDER BY updated DESC"
        for rank, (task_id, updated) in enumerate(self.database.rows(query, self._kind.name), 1):
            if (rank >= kept or updated / 1e6 < time.time() - seconds) and not self.is_claimed(task_id):
                self.remove(task_id)

    def _stored(self, task_id: str) -> T:
        if not task_id.isalnum() or (body := self._column("body", task_id)) is None:
            raise NotFoundError(f"there is no {self._kind.name} {task_id[:40]!r}")
        return self._kind.decode(body)

    def _column(self, name: str, task_id: str) -> bytes | None:
        query = f"SELECT {name} FROM tasks WHERE kind = ? AND id = ?"
        value: bytes | None = self.database.value(query, self._kind.name, task_id)
        return value
