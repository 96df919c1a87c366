"""What differs between SQLite and PostgreSQL: connecting, column types, errors, and how a lock is kept."""

import fcntl
import hashlib
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from aislemap.errors import AislemapError, BadInputError, DiskFullError, StateError, UnavailableError

Release = Callable[[], None]
BUSY_SECONDS = 120
_KEEP_LOCK_SECONDS = 0.5


class Backend(Protocol):
    name: str  # for messages, so without a password
    begin: str
    """Starts a transaction that runs after all earlier ones have ended."""
    commits_block_reads: bool
    regain_seconds: float
    """How long a living holder may be without its lock."""
    table_names: str
    after_loading: Sequence[str]
    """For rows that came with their own serial numbers."""

    def connect(self) -> Any: ...

    def frozen(self) -> Any:
        """A connection that goes on seeing what is committed now, and holds up no writer."""

    def reading(self, connection: Any, query: str) -> Any:
        """A cursor that fetches rows as they are asked for."""

    def is_broken(self, connection: Any) -> bool: ...

    def statement(self, query: str) -> str:
        """The query in this database's dialect."""

    def explained(self) -> AbstractContextManager[None]:
        """Raises aislemap's errors in place of the driver's."""

    def try_lock(self, name: str) -> Release | None:
        """A lock that is freed when its process dies."""

    def scrubbing(self, tables: Sequence[str]) -> list[str]:
        """The statements after which no page keeps a deleted row."""


class Sqlite:
    begin = "BEGIN IMMEDIATE"
    commits_block_reads = True
    regain_seconds = 0.0
    table_names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    after_loading: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path

    def connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # closing a file that is in use would drop SQLite's own locks on it
            self._path.touch(mode=0o600, exist_ok=False)
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA secure_delete = ON")
        # This journal is emptied at each commit; a write-ahead log would keep erased rows' bytes.
        connection.execute("PRAGMA journal_mode = TRUNCATE")
        return connection

    def frozen(self) -> sqlite3.Connection:
        with closing(self.connect()) as connection:
            connection.backup(copy := sqlite3.connect(""))  # a temporary file
        return copy

    def reading(self, connection: sqlite3.Connection, query: str) -> sqlite3.Cursor:
        return connection.execute(query)

    def is_broken(self, connection: sqlite3.Connection) -> bool:
        return False

    def statement(self, query: str) -> str:
        return query.replace("SERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UnavailableError(f"another process kept {self.name} busy for {BUSY_SECONDS} s") from error
            kind = DiskFullError if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL else StateError
            raise kind(f"cannot use {self.name}: {error}") from error

    def try_lock(self, name: str) -> Release | None:
        path = self._path.with_name("locks") / _digest(name).hex()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        file = path.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())  # its last holder removes it
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            file.close()
            return None

        def release() -> None:
            path.unlink(missing_ok=True)
            file.close()

        return release

    def scrubbing(self, tables: Sequence[str]) -> list[str]:
        return ["VACUUM"]


class Postgres:
    begin = "BEGIN; SELECT pg_advisory_xact_lock(0)"
    commits_block_reads = False
    regain_seconds = 5 * _KEEP_LOCK_SECONDS
    table_names = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    after_loading: Sequence[str] = (
        """DO $$ DECLARE serial record; BEGIN
            FOR serial IN SELECT table_name AS owner, column_name AS name FROM information_schema.columns
                WHERE table_schema = current_schema() AND column_default LIKE 'nextval%'
            LOOP EXECUTE format('SELECT setval(%L, coalesce(max(%I), 0) + 1, false) FROM %I',
                pg_get_serial_sequence(serial.owner, serial.name), serial.name, serial.owner);
            END LOOP; END $$""",
    )

    def __init__(self, url: str) -> None:
        import psycopg

        self._driver, self._url = psycopg, url
        try:
            parts = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            raise BadInputError("[database] url is not a valid postgresql:// URL") from None  # the cause quotes it
        self.name = f"PostgreSQL at {parts.get('host', 'localhost')}/{parts.get('dbname', '')}"

    def connect(self) -> Any:
        # Keepalives at both ends free the locks of a machine that vanished, and end calls to one.
        connection = self._driver.connect(
            self._url, autocommit=True, connect_timeout=10, keepalives_idle=10, tcp_user_timeout=30_000
        )
        connection.execute(
            f"SET lock_timeout = '{BUSY_SECONDS}s'; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;"
            " SET tcp_keepalives_count = 4"
        )
        return connection

    def frozen(self) -> Any:
        connection = self.connect()
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1")
        return connection

    def reading(self, connection: Any, query: str) -> Any:
        return connection.cursor("reading").execute(query)

    def is_broken(self, connection: Any) -> bool:
        return bool(connection.closed)

    def statement(self, query: str) -> str:
        if query.lstrip().startswith(("CREATE", "ALTER")):  # text sorts by its bytes, as in SQLite
            query = re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', query).replace(" SERIAL PRIMARY", " BIGSERIAL PRIMARY")
        return query.replace("%", "%%").replace("?", "%s")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except self._driver.Error as error:
            kinds: dict[type, type[AislemapError]] = {
                self._driver.errors.DiskFull: DiskFullError,
                self._driver.OperationalError: UnavailableError,
                self._driver.DataError: BadInputError,
            }
            kind = next((ours for theirs, ours in kinds.items() if isinstance(error, theirs)), StateError)
            cause = str(error).partition("\n")[0]  # later lines quote the rows
            raise kind(f"cannot use {self.name}: {cause}") from error

    def try_lock(self, name: str) -> Release | None:
        key, released = int.from_bytes(_digest(name), signed=True), threading.Event()
        if not (session := self._session_with_lock(key)):
            return None

        def keep() -> None:
            """A restart of the server drops the lock, so take it again."""
            nonlocal session
            while not released.wait(_KEEP_LOCK_SECONDS):
                with guard, suppress(self._driver.Error):
                    if session and not session.closed:
                        session.execute("SELECT 1")
                    elif not released.is_set():
                        session = self._session_with_lock(key)

        def release() -> None:
            released.set()
            with guard, suppress(self._driver.Error):
                if session:
                    with session:
                        session.execute("SELECT pg_advisory_unlock_all()")

        guard = threading.Lock()
        threading.Thread(target=keep, daemon=True).start()
        return release

    def _session_with_lock(self, key: int) -> Any:
        session = self.connect()
        if session.execute("SELECT pg_try_advisory_lock(%s)", [key]).fetchone()[0]:
            return session
        session.close()
        return None

    def scrubbing(self, tables: Sequence[str]) -> list[str]:
        return [f"VACUUM FULL {table}" for table in tables]


def _digest(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()[:8]
