"""A crawl's database: what is still to fetch, and what has been found. A crawl resumes from its last commit."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec

from aislemap.errors import StateError
from aislemap.ports.crawler import Gap, Tally
from aislemap.storage import filesystem

T = TypeVar("T")
Kind = Literal["wanted", "item", "page", "list", "sitemap", "menu", "robots"]

_FORMAT = 1
_GAPS_SHOWN = 100
_BATCH_ROWS = 100_000
_PENDING, _TAKEN, _DONE, _FAILED = range(4)
# Items come before lists, so that results flow from the start and the queue stays short.
_RANKS: dict[Kind, int] = {"wanted": 0, "item": 1, "page": 2, "list": 3, "sitemap": 3, "menu": 3, "robots": 3}
_LAST = 9
_TABLES = f"""
BEGIN;
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY, kind, url, category, item_id, title, price, depth, rank, state, UNIQUE (kind, url)
);
CREATE INDEX queue ON tasks (rank, number) WHERE state = {_PENDING};
CREATE TABLE items (
    number INTEGER PRIMARY KEY AUTOINCREMENT, key UNIQUE,
    item_id, url, category, sure, title, brand, price, currency, sku
);
CREATE TABLE rows (number INTEGER PRIMARY KEY, cells);
CREATE TABLE notes (key PRIMARY KEY, value);
CREATE TABLE gaps (place PRIMARY KEY, reason);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class Task(NamedTuple):
    kind: Kind
    url: str
    category: str = ""  # what the menu or the list has told of it
    item_id: str = ""  # or a list's ID
    title: str = ""
    price: str = ""
    depth: int = 0


class Item(NamedTuple):
    item_id: str  # empty where only its URL tells
    url: str
    category: str
    sure: bool  # otherwise it may label a new item, but replaces no label
    title: str = ""
    brand: str = ""
    price: str = ""
    currency: str = ""
    sku: str = ""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = NORMAL")
            if not (found := self._db.execute("PRAGMA user_version").fetchone()[0]):
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            raise StateError(f"{path} is damaged: {error}") from error
        filesystem.check_format(path, found or _FORMAT, _FORMAT)
        self._pending = self._items = 0

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def restart(self) -> None:
        """Queues again what was under way or failed, and forgets the gaps, which will show again if they last."""
        self._db.execute(f"UPDATE tasks SET state = {_PENDING} WHERE state IN ({_TAKEN}, {_FAILED})")
        self._db.execute("DELETE FROM gaps")
        self._pending = self._count(f"tasks WHERE state = {_PENDING}")
        self._items = self._count("items") + self._count("rows")

    def add(self, tasks: Iterable[Task]) -> None:
        rows = ((*task, _RANKS[task.kind]) for task in tasks)
        insert = f"INSERT OR IGNORE INTO tasks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, {_PENDING})"
        self._pending += self._db.executemany(insert, rows).rowcount

    def want(self, tasks: Iterable[Task]) -> None:
        """Replaces the wanted items, which are fetched in this order."""
        self._db.execute("DELETE FROM tasks WHERE kind = 'wanted'")
        self.add(tasks)

    def take(self) -> Task | None:
        columns = ", ".join(Task._fields)
        query = f"SELECT number, {columns} FROM tasks WHERE state = {_PENDING} ORDER BY rank, number LIMIT 1"
        if not (row := self._db.execute(query).fetchone()):
            return None
        self._db.execute(f"UPDATE tasks SET state = {_TAKEN} WHERE number = ?", row[:1])
        return Task(*row[1:])

    def finish(self, task: Task, whole: bool) -> None:
        self._db.execute(
            "UPDATE tasks SET state = ? WHERE kind = ? AND url = ?", (_DONE if whole else _FAILED, *task[:2])
        )
        self._pending -= 1

    def put_last(self, task: Task) -> None:
        """So that one walled page does not stop every later run at its start."""
        self._db.execute(f"UPDATE tasks SET rank = {_LAST} WHERE kind = ? AND url = ?", task[:2])

    def found(self, item: Item) -> None:
        """Of several categories for one item, the surest and deepest is kept, whatever the order they came in."""
        key = item.item_id or item.url
        old = self._db.execute("SELECT sure, category FROM items WHERE key = ?", (key,)).fetchone()
        if old is None or _merit(item.sure, item.category) > _merit(*old):
            self._db.execute("REPLACE INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (key, *item))
            self._items += old is None

    def items(self, after: int = 0) -> Iterator[tuple[int, list[Item]]]:
        """Those found or changed since a mark, in batches, each with the mark that follows it."""
        query = f"SELECT number, {', '.join(Item._fields)} FROM items WHERE number > ? ORDER BY number LIMIT ?"
        while rows := self._db.execute(query, (after, _BATCH_ROWS)).fetchall():
            after = rows[-1][0]
            yield after, [Item(*row[1:]) for row in rows]

    def add_rows(self, start: int, rows: Sequence[dict[str, str]]) -> None:
        """A resumed walk finds its rows again in the same order."""
        numbered = ((number, msgspec.json.encode(cells)) for number, cells in enumerate(rows, start))
        self._items += self._db.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?)", numbered).rowcount

    def rows(self) -> Iterator[list[dict[str, str]]]:
        cursor = self._db.execute("SELECT cells FROM rows ORDER BY number")
        while batch := cursor.fetchmany(_BATCH_ROWS):
            yield [msgspec.json.decode(cells, type=dict[str, str]) for (cells,) in batch]

    def note(self, key: str, value: object) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def noted(self, key: str, shape: type[T]) -> T | None:
        row = self._db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=shape) if row else None

    def add_gap(self, gap: Gap) -> None:
        self._db.execute("REPLACE INTO gaps VALUES (?, ?)", (gap.where, gap.reason))

    def gaps(self) -> tuple[int, tuple[Gap, ...]]:
        """How many there are, and the first of them."""
        first = self._db.execute("SELECT place, reason FROM gaps ORDER BY rowid LIMIT ?", (_GAPS_SHOWN,))
        return self._count("gaps"), tuple(Gap(*row) for row in first)

    def tally(self) -> Tally:
        """Of the process that called `restart`."""
        return Tally(pending=self._pending, items=self._items)

    def _count(self, source: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {source}").fetchone()[0])


def _merit(sure: bool, category: str) -> tuple[bool, int, str]:
    return bool(sure), category.count(">"), category
