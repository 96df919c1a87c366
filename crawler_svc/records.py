"""Crawls as tasks in the database, each with a copy of its ledger, so that any replica can resume one.

A running crawl works on a ledger in this machine's cache, and checks a copy in from time to time.
"""

import os
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aislemap.errors import StateError
from aislemap.ports.crawler import Crawl, Order, State
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database, Schema
from aislemap.storage.tasks import TaskKind, Tasks
from crawler_svc.ledger import Ledger

_PART_BYTES = 16 << 20
_CRAWL = TaskKind[Crawl](
    "crawl",
    msgspec.json.encode,
    msgspec.json.Decoder(Crawl).decode,
    lambda crawl: crawl.state is State.RUNNING,
    lambda crawl: replace(crawl, state=State.FAILED, reason="its process was killed"),
)


def _move_in_first_release(database: Database, settings: Settings) -> list[Path]:
    folder = settings.home / "crawler" / "crawls"
    for path in folder.glob("*/crawl.json"):
        crawl, marked = filesystem.read_json(path, Crawl, 1), path.with_name("delivered.json")
        delivered = filesystem.read_json(marked, int, 1) if marked.exists() else 0
        _take_in(database, crawl, path.with_name("ledger.sqlite"), delivered)
    return [folder]


SCHEMA = Schema(
    "crawls",
    [
        # `file` names the working ledger that the copy is of; `delivered` is its mark of what the catalogue has.
        "CREATE TABLE crawl_ledgers (crawl_id TEXT PRIMARY KEY, file TEXT NOT NULL, delivered BIGINT NOT NULL)",
        "CREATE TABLE crawl_ledger_parts (crawl_id TEXT, part BIGINT, bytes BYTEA, PRIMARY KEY (crawl_id, part))",
        _move_in_first_release,
    ],
)


class Records:
    def __init__(self, settings: Settings) -> None:
        self.tasks = Tasks(settings, _CRAWL, SCHEMA)
        self._database, self._cache = self.tasks.database, settings.folder("cache/crawls")

    def add(self, order: Order) -> Crawl:
        now = datetime.now(UTC)
        crawl = Crawl(os.urandom(5).hex(), order, now, now)
        with self._database.transaction():
            self._database.execute("INSERT INTO crawl_ledgers VALUES (?, '', 0)", crawl.crawl_id)
            return self.save(crawl)

    def save(self, crawl: Crawl) -> Crawl:
        crawl = replace(crawl, update_time=datetime.now(UTC))
        self.tasks.save(crawl.crawl_id, crawl)
        return crawl

    @contextmanager
    def claimed(self, crawl_id: str) -> Iterator[None]:
        """Keeps others from running or removing the crawl."""
        self.tasks.get(crawl_id)
        if self.tasks.is_claimed(crawl_id):
            raise StateError(f"the crawl {crawl_id} is running")
        with self.tasks.claimed(crawl_id):
            self.tasks.set_cancelled(crawl_id, False)
            yield

    @contextmanager
    def checked_out(self, crawl_id: str) -> Iterator[Path]:
        """The claimed crawl's working ledger. One that a killed run left here is newer than its copy, so it is used."""
        if not (path := self._cache / self._file(crawl_id)).is_file():
            path = self._cache / f"{crawl_id}-{os.urandom(8).hex()}"
            self._restore(crawl_id, path)
            self._database.execute("UPDATE crawl_ledgers SET file = ? WHERE crawl_id = ?", path.name, crawl_id)
        yield path
        self._remove_working_ledgers(crawl_id)

    def check_in(self, crawl_id: str, path: Path, delivered: int) -> None:
        _store_copy(self._database, crawl_id, path, delivered)

    def delivered(self, crawl_id: str) -> int:
        return int(self._database.value("SELECT delivered FROM crawl_ledgers WHERE crawl_id = ?", crawl_id))

    @contextmanager
    def reading(self, crawl_id: str) -> Iterator[Ledger]:
        with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
            if not (path := self._cache / self._file(crawl_id)).is_file():
                self._restore(crawl_id, path := Path(scratch, "ledger"))
            with closing(Ledger(path)) as ledger:
                yield ledger

    def remove(self, crawl_id: str) -> None:
        with self.claimed(crawl_id), self._database.transaction():
            self.tasks.remove(crawl_id)
            for table in ("crawl_ledgers", "crawl_ledger_parts"):
                self._database.execute(f"DELETE FROM {table} WHERE crawl_id = ?", crawl_id)
        self._remove_working_ledgers(crawl_id)

    def hand_over(self, other: "Records") -> None:
        """Moves every crawl to another database. After a kill, doing it again finishes it."""
        for crawl in self.tasks.oldest_first():
            with self.checked_out(crawl.crawl_id) as path, other._database.transaction():
                _take_in(other._database, crawl, path, self.delivered(crawl.crawl_id))
            self.remove(crawl.crawl_id)

    def _file(self, crawl_id: str) -> str:
        return str(self._database.value("SELECT file FROM crawl_ledgers WHERE crawl_id = ?", crawl_id))

    def _restore(self, crawl_id: str, path: Path) -> None:
        query = "SELECT bytes FROM crawl_ledger_parts WHERE crawl_id = ? ORDER BY part"
        with path.open("wb") as file:
            file.writelines(zlib.decompress(part) for (part,) in self._database.rows(query, crawl_id))

    def _remove_working_ledgers(self, crawl_id: str) -> None:
        for path in self._cache.glob(f"{crawl_id}-*"):
            path.unlink(missing_ok=True)


def _take_in(database: Database, crawl: Crawl, ledger: Path, delivered: int) -> None:
    _CRAWL.save(database, crawl.crawl_id, crawl, crawl.create_time.timestamp())
    database.execute("INSERT INTO crawl_ledgers VALUES (?, '', 0) ON CONFLICT DO NOTHING", crawl.crawl_id)
    _store_copy(database, crawl.crawl_id, ledger, delivered)


def _store_copy(database: Database, crawl_id: str, ledger: Path, delivered: int) -> None:
    with tempfile.NamedTemporaryFile(dir=ledger.parent) as copy:
        with closing(sqlite3.connect(ledger)) as source, closing(sqlite3.connect(copy.name)) as target:
            source.backup(target)
        parts = [zlib.compress(part, 1) for part in iter(lambda: copy.read(_PART_BYTES), b"")]
    with database.transaction():
        database.execute("DELETE FROM crawl_ledger_parts WHERE crawl_id = ?", crawl_id)
        rows = ((crawl_id, number, part) for number, part in enumerate(parts))
        database.execute_many("INSERT INTO crawl_ledger_parts VALUES (?, ?, ?)", rows)
        database.execute("UPDATE crawl_ledgers SET delivered = ? WHERE crawl_id = ?", delivered, crawl_id)
