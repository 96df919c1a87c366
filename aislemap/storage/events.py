"""The event log: Parquet parts, and the numbered commits that say which parts exist.

A writer stages its parts, writes one commit file, and then moves the parts into place. Writing that file is the
atomic step: whoever takes the lock next finishes the moves of a writer that died.
"""

import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl

from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.parquet import scan_parquet, write_parquet

FORMAT = 1
TIME = pl.Datetime("us", "UTC")
WAITING_SCHEMA = pl.Schema(
    {
        "subscriber": pl.String(),
        "start": TIME,
        "end": TIME,
        "store": pl.String(),
        "item_id": pl.String(),
        "kind": pl.String(),
        "labelled_at": TIME,
        "order_id": pl.String(),
    }
)
EVENT_SCHEMA = pl.Schema(
    {**WAITING_SCHEMA, "label_id": pl.String(), "label": pl.String(), "taxonomy_version": pl.Int32()}
)

PURGED_BEFORE = "before"
"""In a purge's details: the Unix time before which nothing that was labelled is left."""

Area = Literal["events", "waiting"]
Kind = Literal["view", "call", "list", "cart", "purchase", "site"]
"""An item's page; a call that the page fired; one of several items in a call; an add to cart; an order; a host."""


class Part(msgspec.Struct, frozen=True):
    path: str  # below the data root: events/day=2027-01-01/NAME.parquet, or the same under waiting/
    rows: int

    @property
    def area(self) -> Area:
        return "events" if self.path.startswith("events/") else "waiting"

    @property
    def day(self) -> str:
        return self.path.split("/")[1].removeprefix("day=")


class Commit(msgspec.Struct, frozen=True):
    number: int
    time: datetime
    action: str  # "label" and "settle" add new events; "purge" swaps parts for copies with fewer rows
    added: list[Part]
    removed: list[str]
    details: dict[str, Any]  # the writer's own record, such as a run's summary


def stage_parts(root: Path, area: Area, frame: pl.DataFrame) -> list[Part]:
    """Writes the rows as one part for each UTC day. They stay out of sight until a commit names them."""
    schema = EVENT_SCHEMA if area == "events" else WAITING_SCHEMA
    parts = []
    frame = frame if "order_id" in frame.columns else frame.with_columns(order_id=None)
    frame, days = frame.select(schema.names()).cast(schema), frame["start"].dt.date()
    is_one_day = frame.height and days.min() == days.max()
    for (day,), rows in [((days[0],), frame)] if is_one_day else frame.group_by(days.alias("day")):
        part = Part(f"{area}/day={day}/{os.urandom(12).hex()}.parquet", rows.height)
        write_parquet(staged_path(root, part), rows.select(schema.names()), FORMAT)
        parts.append(part)
    return parts


def is_staged(root: Path, part: Part) -> bool:
    return staged_path(root, part).exists()


def scan_parts(root: Path, area: Area, parts: Iterable[Part]) -> pl.LazyFrame:
    scans = [scan_parquet(root / part.path, FORMAT) for part in parts if part.area == area]
    return pl.concat(scans) if scans else pl.LazyFrame(schema=EVENT_SCHEMA if area == "events" else WAITING_SCHEMA)


class EventLog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.root = filesystem.data_root(settings)
        self.staging = self.root / "staging"

    def commits(self, after: int = 0) -> list[Commit]:
        """The commits whose parts are all in place, oldest first."""
        if self._pending.exists():
            with filesystem.locked(self._settings.folder("locks") / "commit"):
                self._finish_pending()
        paths = sorted(path for path in (self.root / "commits").glob("[0-9]*.json") if int(path.stem) > after)
        return [filesystem.read_json(path, Commit, FORMAT) for path in paths]

    def changed_since(self, number: int) -> bool:
        return self._pending.exists() or (self.root / "commits" / f"{number + 1:08d}.json").exists()

    def revision(self) -> int:
        return max((commit.number for commit in self.commits()), default=0)

    def day_revisions(self) -> dict[str, int]:
        parts = sorted(self.parts(), key=lambda part: part.path)
        return {p.day: zlib.crc32(repr([q for q in parts if q.day == p.day]).encode()) for p in parts}

    def append(self, rows: pl.DataFrame) -> None:
        waits = rows["label_id"].is_null()
        with self.writer():
            waiting = stage_parts(self.root, "waiting", rows.filter(waits))
            self.commit("label", stage_parts(self.root, "events", rows.filter(~waits)) + waiting)

    def purge(
        self, before: datetime, keep: Callable[[pl.DataFrame], pl.DataFrame], progress: Progress = unwatched
    ) -> dict[str, int]:
        removed: dict[str, int] = {}
        areas: tuple[Area, ...] = ("events", "waiting")
        with self.writer():
            self.clear_staging()
            for area in areas:
                parts = self.parts(area)
                rows = pl.concat([EVENT_SCHEMA.to_frame(), self.scan(area).collect()], how="diagonal")
                rows = keep(rows.filter(pl.col("labelled_at") >= before))
                removed[area] = sum(part.rows for part in parts) - rows.height
                if removed[area]:
                    details = {PURGED_BEFORE: before.timestamp()}
                    self.commit("purge", stage_parts(self.root, area, rows), [part.path for part in parts], details)
        return removed

    def parts(self, area: Area = "events", days: Collection[str] | None = None) -> list[Part]:
        live: dict[str, Part] = {}
        for commit in self.commits():
            live.update((part.path, part) for part in commit.added if part.area == area)
            for path in commit.removed:
                live.pop(path, None)
        return [part for part in live.values() if days is None or part.day in days]

    def scan(
        self,
        area: Area = "events",
        parts: Iterable[Part] | None = None,
        *,
        days: Collection[str] | None = None,
        with_suppressed: bool = False,
    ) -> pl.LazyFrame:
        """The stored rows, or those of some parts, without subscribers who withdrew or were erased."""
        from aislemap.privacy.consent import ConsentLedger

        rows = scan_parts(self.root, area, self.parts(area, days) if parts is None else parts)
        if with_suppressed:
            return rows
        return rows.filter(~pl.col("subscriber").is_in(ConsentLedger(self._settings).suppressed().implode()))

    @contextmanager
    def writer(self) -> Iterator[None]:
        """Held from a writer's first read of the log to its commit, so that one writes at a time."""
        with filesystem.locked(self._settings.folder("locks") / "events"):
            yield

    def commit(
        self, action: str, added: list[Part], removed: Iterable[str] = (), details: dict[str, Any] | None = None
    ) -> Commit:
        """Publishes staged parts and deletes the removed ones. Call it inside `writer()`."""
        with filesystem.locked(self._settings.folder("locks") / "commit"):
            self._finish_pending()
            number = 1 + max((int(path.stem) for path in (self.root / "commits").glob("[0-9]*.json")), default=0)
            commit = Commit(number, datetime.now(UTC), action, added, list(removed), details or {})
            filesystem.write_json(self._pending, commit, FORMAT)
            self._finish_pending()
        return commit

    def clear_staging(self) -> None:
        """Drops what dead runs left behind. Call it inside `writer()`, after the commit."""
        with suppress(OSError):  # a replica of a dead run may still be writing there
            filesystem.remove_tree(self.staging)

    @property
    def _pending(self) -> Path:
        return self.root / "commits" / "pending.json"

    def _finish_pending(self) -> None:
        if not self._pending.exists():
            return
        commit = filesystem.read_json(self._pending, Commit, FORMAT)
        # Deleting first means that a reader of the folder never sees a row twice.
        for path in commit.removed:
            (self.root / path).unlink(missing_ok=True)
        for part in commit.added:
            if is_staged(self.root, part):
                filesystem.move(staged_path(self.root, part), self.root / part.path)
        filesystem.move(self._pending, self.root / "commits" / f"{commit.number:08d}.json")


def staged_path(root: Path, part: Part) -> Path:
    # Not named .parquet, so that no pattern over the home folder reads an uncommitted part.
    return root / "staging" / f"{part.path.rpartition('/')[2]}.staged"
