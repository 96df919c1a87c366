"""The reduce step: folds the event log's days into facts, and folds again only the days whose parts changed.

The manifest names the segments that are in force. Writing it is a fold's one atomic step.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from itertools import pairwise
from typing import Annotated, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
import polars as pl

from aislemap.batching import grouped
from aislemap.errors import BadInputError, StateError
from aislemap.ports.profile import Folded
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.events import EventLog, Part, scan_parts
from aislemap.storage.filesystem import data_root
from aislemap.storage.hbase import open_hbase
from profile_svc.database import Database
from profile_svc.evidence import ProfileSettings
from profile_svc.facts import MICROSECONDS_A_DAY, Partitions, day_number
from profile_svc.hbase import HBaseStore
from profile_svc.store import FactStore, FileStore
from profile_svc.tree import Labels
from profile_svc.visits import VISIT_GAP_MICROSECONDS, facts_of

T = TypeVar("T")

SEGMENT_EVENTS = 1_000_000
"""Small days share a segment, up to this many events."""
TASK_EVENTS = 2_000_000
"""A fold is split by pseudonym until a task has no more than this, or a single partition."""
LOCAL = "local"
_FORMAT = 1
_READ_ATTEMPTS = 5


class Manifest(msgspec.Struct, frozen=True):
    recipe: str = ""  # all else that the facts depend on; under another, they are folded afresh
    commit: int = 0
    newest_day: int = 0
    segments: dict[str, dict[int, str]] = {}  # by name, each day's fingerprint


class SegmentPlan(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12}\Z")]
    days: list[int]
    parts: list[Part]


class FoldTask(msgspec.Struct, frozen=True):
    store: str
    partitions: list[int]
    segments: list[SegmentPlan]
    codes: dict[str, int]


class Engine(Protocol):
    @property
    def workers(self) -> int: ...

    def map(
        self, work: Callable[[Settings, FoldTask, Progress], Folded], tasks: Sequence[FoldTask], progress: Progress
    ) -> Iterator[Folded]: ...


OpenEngine = Callable[[str], AbstractContextManager[Engine]]
"""The driver's engine of that name."""


class Folding(NamedTuple):
    """A manifest, and what tells whether it is still the one in force."""

    stamp: object
    manifest: Manifest
    segments: tuple[str, ...]


def open_store(settings: Settings) -> tuple[FactStore, Partitions]:
    partitions = Partitions(settings.section("profile", ProfileSettings).partitions)
    hbase = open_hbase(settings)
    return HBaseStore(hbase, partitions) if hbase else FileStore(settings.folder("profile") / "facts"), partitions


def run_task(settings: Settings, task: FoldTask, progress: Progress) -> Folded:
    store, partitions = open_store(settings)
    _check(task, settings, store, partitions)
    bounds = [partitions.start(number) for number in (*task.partitions, task.partitions[-1] + 1)]
    mine = pl.col("subscriber").is_between(pl.lit(bounds[0]), pl.lit(bounds[-1]), closed="left")
    for done, segment in enumerate(task.segments):
        progress(done, len(task.segments))
        events = _with_eves(settings, segment)
        if len(task.partitions) < partitions.count:
            events = events.filter(mine)
        subscribers, facts = facts_of(events, task.codes, np.array(segment.days))
        firsts = subscribers.search_sorted(pl.Series(bounds)).to_list()
        for partition, (first, end) in zip(task.partitions, pairwise(firsts), strict=True):
            rows = facts.take(slice(*facts.member.searchsorted(np.array([first, end], np.uint32))))
            store.write(partition, segment.name, subscribers[first:end], rows._replace(member=rows.member - first))
    return Folded(sum(len(segment.days) for segment in task.segments))


def _check(task: FoldTask, settings: Settings, store: FactStore, partitions: Partitions) -> None:
    """A task can come from another machine, with other settings."""
    if task.store != _store_name(store, partitions):
        raise StateError("this worker does not share the driver's profile store, or its [profile] partitions")
    if (
        not task.partitions
        or task.partitions != list(range(partitions.count))[task.partitions[0] :][: len(task.partitions)]
    ):
        raise BadInputError("a fold task's partitions must be a run of those that exist")
    committed = set(EventLog(settings).parts("events"))
    if not all(committed.issuperset(segment.parts) for segment in task.segments):
        raise BadInputError("a fold task names a part that is not in the event log")


def _store_name(store: FactStore, partitions: Partitions) -> str:
    return f"{partitions.count} {store.identity()}"


class Folder:
    def __init__(self, settings: Settings, database: Database, labels: Labels, open_engine: OpenEngine) -> None:
        self.store, self.partitions = open_store(settings)
        self._settings = settings
        self._database = database
        self._labels = labels
        self._open_engine = open_engine
        self._log = EventLog(settings)
        self._path = settings.folder("profile") / "manifest.json"
        self._folding: Folding | None = None

    def read(self, work: Callable[[Folding], T]) -> T:
        """Runs `work` on all that is committed, and again if another fold dropped segments under it."""
        for _ in range(_READ_ATTEMPTS):
            folding = self._current()
            try:
                result = work(folding)
            except FileNotFoundError as error:
                if self._stamp() == folding.stamp:
                    raise StateError(f"{error}: run `aislemap profile fold --rebuild`") from error
            else:
                if self._stamp() == folding.stamp:
                    return result
        raise StateError("profiles kept changing during the read: try again")

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = LOCAL) -> Folded:
        with self._locked():
            return self._fold(rebuild, progress, engine)

    @contextmanager
    def purging(self, progress: Progress) -> Iterator[None]:
        """Keeps folds out while the caller swaps parts, then removes all that came from the parts that are gone."""
        with self._locked():
            yield
            self._fold(False, progress)
            self.store.scrub(self._manifest().segments)
            if not isinstance(self.store, FileStore):
                filesystem.remove_tree(self._path.with_name("facts"))

    def _current(self) -> Folding:
        folding = self._folding
        if not folding or folding.stamp != self._stamp() or self._log.changed_since(folding.manifest.commit):
            with self._locked():
                self._fold(False, unwatched)
                manifest = self._manifest()
                folding = self._folding = Folding(self._stamp(), manifest, tuple(manifest.segments))
        return folding

    def _fold(self, rebuild: bool, progress: Progress, engine: str = LOCAL) -> Folded:
        recipe = f"{_store_name(self.store, self.partitions)} {self._database.counters().identity}"
        before = Manifest() if rebuild else self._manifest()
        if before.recipe != recipe:
            before = Manifest(recipe)
            filesystem.write_json(self._path, Manifest(), _FORMAT)
            self.store.scrub(())
        elif not self._log.changed_since(before.commit):
            return Folded()
        # The number is read first, so that a commit that lands in between is looked at again.
        commit = max((commit.number for commit in self._log.commits(before.commit)), default=before.commit)
        parts_by_day = defaultdict(list)
        for part in self._log.parts("events"):
            parts_by_day[_day(part)].append(part)
        prints = {day: _fingerprint([*parts_by_day.get(day - 1, ()), *parts]) for day, parts in parts_by_day.items()}
        kept = {name: days for name, days in before.segments.items() if days.items() <= prints.items()}
        plans = list(_planned(sorted(set(prints).difference(*kept.values())), parts_by_day))
        events = sum(part.rows for plan in plans for part in plan.parts if _day(part) in plan.days)
        if plans:
            with self._open_engine(engine) as opened:
                list(opened.map(run_task, self._tasks(plans, events, opened.workers), progress))
        segments = kept | {plan.name: {day: prints[day] for day in plan.days} for plan in plans}
        filesystem.write_json(
            self._path, Manifest(recipe, commit, max([before.newest_day, *prints]), segments), _FORMAT
        )
        self.store.drop(before.segments.keys() - kept.keys())
        return Folded(sum(len(plan.days) for plan in plans), events)

    def _tasks(self, plans: list[SegmentPlan], events: int, workers: int) -> list[FoldTask]:
        for plan in plans:
            own = scan_parts(self._log.root, "events", [part for part in plan.parts if _day(part) in plan.days])
            labels = own.group_by("label_id", "label").agg(pl.col("taxonomy_version").max().fill_null(0))
            tree = self._labels.add(labels.collect(engine="streaming").iter_rows())
        # Every task reads all the parts, so more tasks than workers pay only where a segment would not fit in memory.
        largest = max(sum(part.rows for part in plan.parts) for plan in plans)
        wanted = max(min(events // TASK_EVENTS, workers), largest // TASK_EVENTS, 1)
        shares = np.array_split(np.arange(self.partitions.count), min(wanted, self.partitions.count))
        store = _store_name(self.store, self.partitions)
        return [FoldTask(store, share.tolist(), plans, tree.codes) for share in shares]

    def _manifest(self) -> Manifest:
        return filesystem.read_json(self._path, Manifest, _FORMAT) if self._path.exists() else Manifest()

    def _stamp(self) -> object:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with filesystem.locked(self._settings.folder("locks") / "fold"):
            yield


def _day(part: Part) -> int:
    return day_number(date.fromisoformat(part.day))


def _fingerprint(parts: list[Part]) -> str:
    return hashlib.sha256(" ".join(sorted(part.path for part in parts)).encode()).hexdigest()[:16]


def _planned(days: list[int], parts_by_day: dict[int, list[Part]]) -> Iterator[SegmentPlan]:
    for group in grouped(days, lambda day: sum(part.rows for part in parts_by_day[day]), SEGMENT_EVENTS):
        needed = sorted({*group, *(day - 1 for day in group)})
        yield SegmentPlan(os.urandom(6).hex(), group, [part for day in needed for part in parts_by_day.get(day, ())])


def _with_eves(settings: Settings, segment: SegmentPlan) -> pl.LazyFrame:
    """The segment's events, and the last minutes of each day that comes just before one of its own."""
    root = data_root(settings)
    own = scan_parts(root, "events", [part for part in segment.parts if _day(part) in segment.days])
    eves = scan_parts(root, "events", [part for part in segment.parts if _day(part) not in segment.days])
    late = pl.col("start").dt.epoch("us") % MICROSECONDS_A_DAY >= MICROSECONDS_A_DAY - VISIT_GAP_MICROSECONDS
    return pl.concat([own, eves.filter(late)])
