"""A fold's unit of work: some segments, for a range of pseudonyms. It runs here, on a replica or on Spark."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from aislemap.batching import grouped
from aislemap.errors import BadInputError, StateError
from aislemap.ports.profile import Folded
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.events import EventLog, Part
from aislemap.storage.hbase import open_hbase
from profile_svc.cohort import side_by_side
from profile_svc.database import SCHEMA
from profile_svc.evidence import ProfileSettings
from profile_svc.facts import MICROSECONDS_A_DAY, Partitions, day_of
from profile_svc.fold_plans import Segment
from profile_svc.roster import DIGEST
from profile_svc.store import Edition, FactStore, FileStore
from profile_svc.tree import Labels
from profile_svc.visits import READ_COLUMNS, VISIT_GAP_MICROSECONDS, Numbers, as_numbers, facts_of

_BATCH_ROWS = 100_000  # larger batches leave the cache
_READ_AHEAD_BATCHES = 30  # beside a larger segment, the next would take too much memory
_Batch = dict[int, Numbers]
"""Events as numbers, by partition."""


class FoldTask(msgspec.Struct, frozen=True):
    store: str
    partitions: list[int]
    segments: list[Segment]  # in the order of their days
    before: Edition
    after: Edition


def open_store(settings: Settings) -> tuple[FactStore, Partitions]:
    partitions = Partitions(settings.section("profile", ProfileSettings).partitions)
    if hbase := open_hbase(settings):
        from profile_svc.hbase import HBaseStore

        return HBaseStore(settings, hbase, partitions), partitions
    return FileStore(settings), partitions


def store_name(store: FactStore, partitions: Partitions) -> str:
    return f"{partitions.count} {store.name}"


def run_task(settings: Settings, task: FoldTask, progress: Progress) -> Folded:
    store, partitions = open_store(settings)
    _check(task, store, partitions)
    writers = {partition: store.writer(partition, task.before) for partition in task.partitions}
    events = _Events(settings, partitions, task.partitions)

    def write(segment: Segment, batches: list[_Batch], partition: int) -> None:
        rows = Numbers.joined([batch.pop(partition) for batch in batches])
        writers[partition].write(segment.name, *facts_of(rows, np.array(segment.days)))

    with ThreadPoolExecutor(1) as reader:
        next_read = None
        for done, segment in enumerate(task.segments, 1):
            progress(done - 1, len(task.segments))
            batches = next_read.result() if next_read else events.around(segment.days)
            reads_ahead = done < len(task.segments) and len(batches) <= _READ_AHEAD_BATCHES
            next_read = reader.submit(events.around, task.segments[done].days) if reads_ahead else None
            side_by_side(partial(write, segment, batches), task.partitions)
    side_by_side(lambda partition: writers.pop(partition).finish(task.after), task.partitions)
    return Folded(sum(len(segment.days) for segment in task.segments))


class _Events:
    """Reads some partitions' events as numbers, and gives a code to each label that it meets."""

    def __init__(self, settings: Settings, partitions: Partitions, own: list[int]) -> None:
        self._log, self._labels = EventLog(settings), Labels(settings, open_database(settings, SCHEMA), list)
        self._met, self._codes = pl.Series(dtype=pl.UInt64), dict[str, int]()
        self._own = own
        self._partition_of_byte = np.array([partitions.of(f"{byte:02x}") for byte in range(256)], np.uint8)
        first, end = (pl.lit(partitions.start(number)) for number in (own[0], own[-1] + 1))
        is_all = len(own) == partitions.count
        self._wanted = [] if is_all else [pl.col("subscriber").is_between(first, end, closed="left")]
        self._last_minutes: dict[int, list[_Batch]] = {}

    def around(self, days: list[int]) -> list[_Batch]:
        """Of these days, and of the last minutes before them."""
        day_before = days[0] - 1
        before = self._last_minutes.get(day_before) or self._read(
            [day_before], pl.col("start").dt.epoch("us") >= _late(day_before)
        )
        batches = self._read(days)
        late = _late(days[-1])
        self._last_minutes = {
            days[-1]: [
                {at: rows.take(np.flatnonzero(rows.time >= late)) for at, rows in one.items()} for one in batches
            ]
        }
        return before + batches

    def _read(self, days: list[int], *wanted: pl.Expr) -> list[_Batch]:
        # Parts are read in turn, since a streaming scan would run far ahead of the work.
        groups = grouped(self._log.parts(days=[str(day_of(day)) for day in days]), attrgetter("rows"), _BATCH_ROWS)
        return [batch for parts in chain([[]], groups) for batch in self._read_parts(parts, wanted)]

    def _read_parts(self, parts: list[Part], wanted: Sequence[pl.Expr]) -> list[_Batch]:
        # With the suppressed, whom reads hide: one who renews before a purge has their profile back.
        events = self._log.scan(parts=parts, with_suppressed=True).filter(True, *self._wanted, *wanted)
        rows = events.select(*READ_COLUMNS, "label", "taxonomy_version").collect()
        return [self._split(rows.slice(first, _BATCH_ROWS)) for first in range(0, max(rows.height, 1), _BATCH_ROWS)]

    def _split(self, events: pl.DataFrame) -> _Batch:
        rows = as_numbers(events.lazy(), self._codes_for(events))
        partition = self._partition_of_byte[rows.digest.view(np.uint8)[:: DIGEST.itemsize]]
        return {own: rows.take(np.flatnonzero(partition == own)) for own in self._own}

    def _codes_for(self, events: pl.DataFrame) -> dict[str, int]:
        labels = events.select("label_id", "label", pl.col("taxonomy_version").fill_null(0))
        labels = labels.with_columns(key=labels.drop("label").hash_rows())
        news = labels.filter(~pl.col("key").is_in(self._met.implode())).unique("key")
        if news.height:
            self._codes = self._labels.add(news.drop("key").iter_rows()).codes
            self._met = pl.concat([self._met, news["key"]])
        return self._codes


def _late(day: int) -> int:
    """From this time on, a visit may go on into the next day."""
    return (day + 1) * MICROSECONDS_A_DAY - VISIT_GAP_MICROSECONDS


def _check(task: FoldTask, store: FactStore, partitions: Partitions) -> None:
    """A task can come from another machine, with other settings."""
    if task.store != store_name(store, partitions):
        raise StateError("this worker does not share the driver's profile store, or its [profile] partitions")
    run = list(range(partitions.count))[task.partitions[0] :][: len(task.partitions)] if task.partitions else None
    if task.partitions != run or not all(segment.days for segment in task.segments):
        raise BadInputError("a fold task needs a run of the partitions that exist, and days in each segment")
