"""The crawls of a home: a folder each, which any process that shares the home can read, and cancel."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from aislemap.errors import NotFoundError, StateError
from aislemap.ports.crawler import Crawl, Order, State
from aislemap.storage import filesystem
from crawler_svc.ledger import Ledger

_FORMAT = 1


class Records:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def admitting(self) -> AbstractContextManager[None]:
        """Held while deciding whether a crawl may start."""
        return filesystem.locked(self._folder / "admission")

    def add(self, order: Order) -> Crawl:
        now = datetime.now(UTC)
        crawl = Crawl(os.urandom(5).hex(), order, now, now)
        Ledger(self.ledger_path(crawl.crawl_id, make=True)).close()
        return self.save(crawl)

    def save(self, crawl: Crawl) -> Crawl:
        crawl = replace(crawl, update_time=datetime.now(UTC))
        filesystem.write_json(self._path(crawl.crawl_id, "crawl.json"), crawl, _FORMAT)
        return crawl

    def get(self, crawl_id: str) -> Crawl:
        crawl = self._stored(crawl_id)
        if crawl.state is State.RUNNING and not self.is_running(crawl_id):
            crawl = self._stored(crawl_id)  # it may have ended just now
            if crawl.state is State.RUNNING:
                return replace(crawl, state=State.FAILED, reason="its process was killed")
        return crawl

    def oldest_first(self) -> list[Crawl]:
        crawls = []
        for path in self._folder.glob("*/crawl.json"):
            with suppress(NotFoundError):  # removed meanwhile
                crawls.append(self.get(path.parent.name))
        return sorted(crawls, key=lambda crawl: crawl.create_time)

    @contextmanager
    def claimed(self, crawl_id: str) -> Iterator[None]:
        """Keeps others from running or removing the crawl."""
        self._stored(crawl_id)
        with self._path(crawl_id, "lock").open("ab") as lock:
            with self.admitting():
                if self.is_running(crawl_id):
                    raise StateError(f"the crawl {crawl_id} is running")
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._path(crawl_id, "cancel").unlink(missing_ok=True)
            yield

    def is_running(self, crawl_id: str) -> bool:
        try:
            with self._path(crawl_id, "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def ask_to_cancel(self, crawl_id: str) -> None:
        self._path(crawl_id, "cancel").touch()

    def is_cancelled(self, crawl_id: str) -> bool:
        return self._path(crawl_id, "cancel").exists()

    def delivered(self, crawl_id: str) -> int:
        """The ledger's mark up to which items have reached the catalogue."""
        path = self._path(crawl_id, "delivered.json")
        return filesystem.read_json(path, int, _FORMAT) if path.exists() else 0

    def mark_delivered(self, crawl_id: str, mark: int) -> None:
        filesystem.write_json(self._path(crawl_id, "delivered.json"), mark, _FORMAT)

    def ledger_path(self, crawl_id: str, make: bool = False) -> Path:
        path = self._path(crawl_id, "ledger.sqlite")
        if make:
            path.parent.mkdir(parents=True)
        return path

    def remove(self, crawl_id: str) -> None:
        with self.claimed(crawl_id):
            self._path(crawl_id, "crawl.json").unlink()
            filesystem.remove_tree(self._folder / crawl_id)

    def _stored(self, crawl_id: str) -> Crawl:
        if re.fullmatch("[0-9a-f]{10}", crawl_id):
            with suppress(FileNotFoundError):
                return filesystem.read_json(self._path(crawl_id, "crawl.json"), Crawl, _FORMAT)
        raise NotFoundError(f"there is no crawl {crawl_id[:40]!r}")

    def _path(self, crawl_id: str, name: str) -> Path:
        return self._folder / crawl_id / name
