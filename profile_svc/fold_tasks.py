"""A fold's unit of work: some segments, for a range of pseudonyms. It runs here, on a replica or on Spark."""

from functools import partial

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import BadInputError, StateError
from aislemap.ports.profile import Folded
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap.storage.hbase import open_hbase
from profile_svc.cohort import side_by_side
from profile_svc.evidence import ProfileSettings
from profile_svc.facts import MICROSECONDS_A_DAY, Column, Partitions, day_of
from profile_svc.store import Edition, FactStore, FileStore, Name, PartitionWriter
from profile_svc.visits import VISIT_GAP_MICROSECONDS, as_numbers, facts_of


class Segment(msgspec.Struct, frozen=True):
    name: Name
    days: list[int]


class FoldTask(msgspec.Struct, frozen=True):
    store: str
    partitions: list[int]
    segments: list[Segment]  # in the order of their days
    codes: dict[str, int]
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


def scan_days(log: EventLog, days: list[int]) -> pl.LazyFrame:
    """With the suppressed, whom reads hide: one who renews before a purge has their profile back."""
    return log.scan(days=[str(day_of(day)) for day in days], with_suppressed=True)


def run_task(settings: Settings, task: FoldTask, progress: Progress) -> Folded:
    store, partitions = open_store(settings)
    _check(task, store, partitions)
    log = EventLog(settings)
    writers = {partition: store.writer(partition, task.before) for partition in task.partitions}
    first, end = (pl.lit(partitions.start(number)) for number in (task.partitions[0], task.partitions[-1] + 1))
    is_all = len(task.partitions) == partitions.count
    mine = pl.lit(True) if is_all else pl.col("subscriber").is_between(first, end, closed="left")
    last_day, last_minutes = None, pl.DataFrame()
    for done, segment in enumerate(task.segments):
        progress(done, len(task.segments))
        if last_day != (eve := segment.days[0] - 1):
            last_minutes = as_numbers(scan_days(log, [eve]).filter(mine), task.codes).filter(_ends(eve)).collect()
        own = as_numbers(scan_days(log, segment.days).filter(mine), task.codes).collect(engine="streaming")
        rows = pl.concat([last_minutes, own])
        last_day, last_minutes = segment.days[-1], own.filter(_ends(segment.days[-1]))
        first_bytes = (rows["digest"].arr.first() & 0xFF).cast(pl.UInt8).to_numpy()
        side_by_side(partial(_write, writers, partitions, segment, rows, first_bytes), task.partitions)
        del rows, own
    side_by_side(lambda writer: writer.finish(task.after), writers.values())
    return Folded(sum(len(segment.days) for segment in task.segments))


def _write(
    writers: dict[int, PartitionWriter],
    partitions: Partitions,
    segment: Segment,
    rows: pl.DataFrame,
    first_bytes: Column,
    partition: int,
) -> None:
    is_own = (first_bytes >= partitions.first_byte(partition)) & (first_bytes < partitions.first_byte(partition + 1))
    writers[partition].write(segment.name, *facts_of(rows.filter(is_own), np.array(segment.days)))


def _ends(day: int) -> pl.Expr:
    """Events so late on this day that their visit may go on into the next."""
    return pl.col("time") >= (day + 1) * MICROSECONDS_A_DAY - VISIT_GAP_MICROSECONDS


def _check(task: FoldTask, store: FactStore, partitions: Partitions) -> None:
    """A task can come from another machine, with other settings."""
    if task.store != store_name(store, partitions):
        raise StateError("this worker does not share the driver's profile store, or its [profile] partitions")
    run = list(range(partitions.count))[task.partitions[0] :][: len(task.partitions)] if task.partitions else None
    if task.partitions != run or not all(segment.days for segment in task.segments):
        raise BadInputError("a fold task needs a run of the partitions that exist, and days in each segment")
