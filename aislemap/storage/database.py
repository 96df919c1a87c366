"""The one database for all that changes in transactions: SQLite or PostgreSQL, chosen by `[database] url`.

Write each query once, with `?` for values, in the SQL that both accept. Columns are TEXT, BIGINT (also for flags and
for times, in microseconds), DOUBLE PRECISION, BYTEA or SERIAL PRIMARY KEY. Transactions run one after another on both,
so keep them short, and take locks before them.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aislemap.errors import AislemapError, BadInputError, UnavailableError
from aislemap.settings import Section, Settings
from aislemap.storage import filesystem
from aislemap.storage.sql_backends import Backend, Postgres, Sqlite

T = TypeVar("T")
FILE_NAME = "state.sqlite"
_IDLE_CONNECTIONS = 8
_OWN_TABLES = (
    "CREATE TABLE IF NOT EXISTS schemas (name TEXT PRIMARY KEY, version BIGINT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS migrated_files (path TEXT PRIMARY KEY)",
)


class DatabaseSettings(Section, frozen=True):
    """`[database]`: `postgresql://…` or `sqlite:///PATH`, in place of the file in the home folder."""

    url: str = ""
    retry_seconds: float = 60  # how long a call tries to reach the server, as across a restart
    lock_seconds: float = 3600  # how long a call waits for another's lock


Migration = str | Callable[["Database", Settings], Iterable[Path]]
"""A statement, or a function that moves data in and names the files or folders that it made needless."""


class Schema(NamedTuple):
    """One part's tables. Its version is its number of migrations, so a release only ever appends to them."""

    name: str
    migrations: Sequence[Migration]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.connection: Any = None  # inside a transaction
        self.guards: list[Callable[[], None]] = []


class Database:
    """Threads may share it. A thread's calls inside `transaction()` are part of it, whichever object makes them."""

    def __init__(self, backend: Backend, options: DatabaseSettings) -> None:
        self.backend, self.options = backend, options
        self._idle: list[Any] = []
        self._thread = _ThreadState()
        self._current: set[str] = set()
        self._committing = threading.Lock() if backend.commits_block_reads else nullcontext()

    def rows(self, query: str, *values: object) -> list[Any]:
        """Outside a transaction it is tried again after an outage, so write with it only inside one."""

        def fetch(connection: Any) -> list[Any]:
            return list(connection.execute(self.backend.statement(query), values).fetchall())

        if self._thread.connection:
            with self.backend.explained():
                return fetch(self._thread.connection)
        with self._committing:  # SQLite would sleep ever longer between tries, and miss the gaps between commits
            pass
        connection, rows = self._connected(fetch)
        self._put_back(connection)
        return rows

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def execute(self, query: str, *values: object) -> int:
        """Counts the rows that it changed."""
        with self.transaction(), self.backend.explained():
            return int(self._thread.connection.execute(self.backend.statement(query), values).rowcount)

    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction(), self.backend.explained():
            self._thread.connection.cursor().executemany(self.backend.statement(query), rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is stored, or none. An inner one joins the outer."""
        if self._thread.connection:
            yield
            return
        connection, _ = self._connected(lambda connection: connection.execute(self.backend.begin))
        self._thread.connection = connection
        try:
            for guard in self._thread.guards:
                guard()
            yield
            with self._committing, self.backend.explained():
                connection.execute("COMMIT")
        except BaseException:
            with suppress(AislemapError), self.backend.explained():
                connection.execute("ROLLBACK")
            raise
        finally:
            self._thread.connection = None
            self._put_back(connection)

    @property
    def is_in_transaction(self) -> bool:
        """Of this thread."""
        return self._thread.connection is not None

    @contextmanager
    def guarded(self, guard: Callable[[], None]) -> Iterator[None]:
        """Each transaction of this thread first calls `guard`, which may forbid it by raising."""
        self._thread.guards.append(guard)
        try:
            yield
        finally:
            self._thread.guards.remove(guard)

    def tables(self) -> list[str]:
        return sorted(name for (name,) in self.rows(self.backend.table_names))

    def scrub(self, *tables: str) -> None:
        """Rewrites the tables' files without the bytes of deleted rows. Call it outside a transaction."""
        for statement in self.backend.scrubbing(tables):
            self._put_back(self._connected(lambda connection, sql=statement: connection.execute(sql))[0])  # type: ignore[misc]

    def migrate(self, schema: Schema, settings: Settings) -> None:
        """One transaction, so a kill leaves the old state whole. Old files go only after it."""
        if schema.name in self._current:
            return
        is_nested = bool(self._thread.connection)
        with self.transaction():
            for statement in _OWN_TABLES:
                self.execute(statement)
            version = self.value("SELECT version FROM schemas WHERE name = ?", schema.name) or 0
            if version > len(schema.migrations):
                filesystem.check_format(f"{schema.name} in {self.backend.name}", version, len(schema.migrations))
            for version, migration in enumerate(schema.migrations[version:], version + 1):  # noqa: B020
                self._apply(migration, settings)
                self.execute("DELETE FROM schemas WHERE name = ?", schema.name)
                self.execute("INSERT INTO schemas VALUES (?, ?)", schema.name, version)
            needless = self.rows("SELECT path FROM migrated_files")
        if is_nested:  # the outer transaction may still be undone
            return
        for (text,) in needless:
            path = filesystem.location(text)
            filesystem.remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
            self.execute("DELETE FROM migrated_files WHERE path = ?", text)
        self._current.add(schema.name)

    def _apply(self, migration: Migration, settings: Settings) -> None:
        if isinstance(migration, str):
            self.execute(migration)
        else:
            paths = [(str(path),) for path in migration(self, settings)]
            self.execute_many("INSERT INTO migrated_files VALUES (?) ON CONFLICT DO NOTHING", paths)

    def _connected(self, first_step: Callable[[Any], T]) -> tuple[Any, T]:
        """A connection on which the step worked. One that broke, or could not be made, is tried anew."""
        deadline = time.monotonic() + self.options.retry_seconds
        while True:
            connection, is_new = None, False
            try:
                with self.backend.explained():
                    try:
                        connection = self._idle.pop()
                    except IndexError:
                        is_new = True
                        connection = self.backend.connect()
                    return connection, first_step(connection)
            except AislemapError as error:
                is_outage = connection is None or self.backend.is_broken(connection)
                if connection:
                    connection.close()
                if not (is_outage and isinstance(error, UnavailableError)) or (is_new and time.monotonic() > deadline):
                    raise
                time.sleep(0.2 * is_new)

    def _put_back(self, connection: Any) -> None:
        if len(self._idle) < _IDLE_CONNECTIONS and not self.backend.is_broken(connection):
            self._idle.append(connection)
        else:
            connection.close()


_opened: dict[tuple[object, ...], Database] = {}
_OPENING = threading.Lock()
_KEPT_OPEN = 16


def open_database(settings: Settings, *schemas: Schema) -> Database:
    """This process's one handle on the database, with these parts' tables brought up to date."""
    options = settings.section("database", DatabaseSettings)
    url = database_url(settings)
    key = (url, options, os.getpid())
    with _OPENING:
        database = _opened.pop(key) if key in _opened else Database(_backend(url), options)
        _opened[key] = database
        if len(_opened) > _KEPT_OPEN:
            del _opened[next(iter(_opened))]
    for schema in schemas:
        database.migrate(schema, settings)
    return database


def database_url(settings: Settings) -> str:
    return settings.section("database", DatabaseSettings).url or f"sqlite://{settings.folder('') / FILE_NAME}"


def _backend(url: str) -> Backend:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        return Sqlite(Path(rest))
    if scheme in ("postgresql", "postgres"):
        return Postgres(url)
    raise BadInputError("[database] url starts with postgresql:// or sqlite://")
