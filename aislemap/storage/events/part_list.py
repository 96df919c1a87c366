"""The list of the parts that are in the log: reading them, and changing it in one transaction."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

import msgspec
import polars as pl

from aislemap.batching import grouped
from aislemap.errors import ConflictError, StateError
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.events.moves import Moves, Step
from aislemap.storage.events.parts import DAMAGED, FORMAT, MOST_ROWS, RETIRED, STAGING, Part, sound_content
from aislemap.storage.events.rows import ALL_TIME, AREAS, FOLDERS, Folder, Period
from aislemap.storage.events.spans import Spans
from aislemap.storage.events.state import State, across_outages
from aislemap.storage.locks import Locks

_MARK = "event-log.json"
_PUBLISHING = "event parts"
_DOWNLOADS = 8
_COLUMNS = "path, row_count, size, checksum, earliest, latest"


class PartList:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.root = filesystem.data_root(settings)
        self._database, self._state = database, State(database)
        self._locks, self._moves = Locks(settings), Moves(database, self.root)

    def of(self, folders: Iterable[Folder] = FOLDERS, period: Period = ALL_TIME) -> list[Part]:
        """Those that meet the period, in order of time."""
        query = f"SELECT {_COLUMNS} FROM event_parts WHERE latest >= ? AND earliest <= ? ORDER BY earliest, path"
        prefixes = tuple(f"{folder}/" for folder in folders)
        return [Part(*row) for row in self._database.rows(query, *period) if row[0].startswith(prefixes)]

    def read(self, parts: Iterable[Part]) -> Iterator[tuple[list[Part], pl.LazyFrame]]:
        """Some parts at a time, and their rows in order. A damaged or missing one is set aside, and left out."""
        groups = grouped(parts, attrgetter("rows"), MOST_ROWS)
        return filter(None, map(self._read_sound, groups))

    def publish(
        self,
        added: Sequence[Part],
        removed: Sequence[Part],
        fate: Step = "retire",
        also: Callable[[], object] = lambda: None,
        is_quiet: bool = False,
    ) -> None:
        """`also` runs in the same transaction. `fate` is what becomes of the removed parts' files.

        A quiet change is one that no reader of ours can see, so it leaves the revisions alone.
        """
        token = os.urandom(8).hex()

        def commit() -> None:
            if self._state["commit"] != token:
                self._state["commit"] = token
                self.note(added, removed, fate, is_quiet)
                also()

        with self.frozen("the publishing of events"):
            across_outages(self._database, commit)
            self._moves.finish()

    def note(self, added: Sequence[Part], removed: Sequence[Part], fate: Step, is_quiet: bool = False) -> None:
        """The database's share of publishing."""
        delete = "DELETE FROM event_parts WHERE path = ?"
        self._moves.note(fate, [part for part in removed if self._database.execute(delete, part.path)])
        self._moves.note("arrive", added)
        self._database.execute_many(
            f"INSERT INTO event_parts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", map(msgspec.structs.astuple, added)
        )
        if not is_quiet and (changed := [part for part in (*added, *removed) if part.folder in AREAS]):
            self.revise({part.day for part in changed if part.folder == "events"})

    def revise(self, days: Iterable[str]) -> None:
        """Tells readers that the rows changed, and the events of these days."""
        revision = self._state.advance("revision")
        self._database.execute_many(
            "INSERT INTO event_days VALUES (?, ?) ON CONFLICT (day) DO UPDATE SET revision = excluded.revision",
            [(day, revision) for day in days],
        )

    @contextmanager
    def frozen(self, purpose: str) -> Iterator[None]:
        """Every listed part is in its place, and nobody else publishes."""
        with self._locks.held(_PUBLISHING, purpose):
            self._moves.finish()
            yield

    def finish_abandoned_moves(self) -> None:
        if self._moves.are_pending() and not self._locks.is_held(_PUBLISHING):
            with self.frozen("the publishing of events"):
                pass

    def claim_root(self) -> None:
        """An empty log takes any data root, and after that no other."""
        if not self._has_our_mark() and not self._database.value("SELECT 1 FROM event_parts LIMIT 1"):
            self.mark_root()
        self.check_root()

    def mark_root(self) -> None:
        filesystem.write_json(self.root / _MARK, self._state["identity"], FORMAT)

    def check_root(self) -> None:
        """A volume that is not mounted must not pass for a log that has lost every part."""
        if not self._has_our_mark():
            raise StateError(
                f"{self.root} does not hold the events that {self._database.backend.name} lists:"
                " check [data] root and [database] url"
            )

    def inspect(self) -> None:
        """Sets aside the parts that are missing, or were changed since they were written."""
        files = dict(self._files())
        trusted = self._state.number("inspected")
        changes = {path: status.st_mtime_ns for path, status in files.items()} if filesystem.is_local(self.root) else {}
        doubted = [
            part
            for part in self.of()
            if part.path not in files or files[part.path].st_size != part.size or changes.get(part.path, 0) > trusted
        ]
        for _ in self.read(doubted):
            pass
        if doubted:
            self._state["inspected"] = max(changes.values(), default=0)

    def sweep(self) -> None:
        """Deletes each file that the log does not list. Call it while no other writer is at work."""
        with self.frozen("a purge"):
            listed = {*(part.path for part in self.of()), *self.damaged()}
            for path in [path for path, _ in self._files() if path not in listed]:
                (self.root / path).unlink(missing_ok=True)
            for folder in (STAGING, RETIRED, DAMAGED):
                filesystem.remove_tree(self.root / folder)

    def damaged(self) -> list[str]:
        """The parts that were set aside, until their logs have been labelled again or are past retention."""
        query = (
            "SELECT path FROM event_damage AS part WHERE found >= ? AND EXISTS (SELECT 1 FROM log_spans AS span"
            " WHERE is_incomplete = 1 AND span.latest >= part.earliest AND span.earliest <= part.latest) ORDER BY path"
        )
        return [path for (path,) in self._database.rows(query, self._state.number("purged before"))]

    def _read_sound(self, parts: list[Part]) -> tuple[list[Part], pl.LazyFrame] | None:
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            each = map if filesystem.is_local(self.root) else pool.map
            contents = dict(zip(parts, each(partial(sound_content, self.root), parts), strict=True))
        sound = {part: content for part, content in contents.items() if content}
        for part in contents.keys() - sound.keys():
            self._set_aside(part)
        return (list(sound), pl.scan_parquet(list(sound.values()))) if sound else None

    def _has_our_mark(self) -> bool:
        path = self.root / _MARK
        return path.exists() and filesystem.read_json(path, str, FORMAT) == self._state["identity"]

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        for folder in FOLDERS:
            for name, status in filesystem.files_under(self.root / folder):
                yield f"{folder}/{name}", status

    def _set_aside(self, part: Part) -> None:
        self.check_root()
        if not self._database.value("SELECT 1 FROM event_parts WHERE path = ?", part.path):
            if self._database.value("SELECT 1 FROM event_damage WHERE path = ?", part.path):
                return
            raise ConflictError(f"{part.path} left the event log while it was being read: try again")

        def note_damage() -> None:
            spans = Spans(self._database)
            spans.reopen(spans.meeting(part.period))
            insert = "INSERT INTO event_damage VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self._database.execute(insert, part.path, *part.period, time.time_ns() // 1000)

        self.publish([], [part], "set aside", note_damage)
        logging.getLogger("aislemap").warning(
            "%s is damaged or missing, and its %d rows were set aside. Labelling the logs of %s again restores them.",
            *(self.root / part.path, part.rows, part.day),
        )
