"""A fold's unit of work: some segments, for a range of pseudonyms. It runs here, on a replica or on Spark.

It reads each event once. While one segment's events are sorted into buckets, the last one's are folded.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from aislemap.batching import grouped
from aislemap.errors import BadInputError, StateError
from aislemap.parallel import side_by_side
from aislemap.ports.profile import Folded
from aislemap.progress import Progress
from aislemap.storage.events import EventLog, Part
from profile_svc.buckets import CHUNK_EVENTS, Buckets
from profile_svc.facts import MICROSECONDS_A_DAY, Column, Facts, Partitions, day_of
from profile_svc.fold_plans import Segment
from profile_svc.store import Edition, FactStore, PartitionWriter
from profile_svc.tree import Labels
from profile_svc.visits import VISIT_GAP_MICROSECONDS, Numbers, as_numbers, facts_of, label_code

_VERSION = pl.col("taxonomy_version").fill_null(0)
_LABEL_KEY = pl.col("label_id").hash() ^ _VERSION.cast(pl.UInt64)


class FoldTask(msgspec.Struct, frozen=True):
    store: str
    partitions: list[int]
    segments: list[Segment]  # in the order of their days
    before: Edition
    after: Edition


class FoldPorts(NamedTuple):
    log: EventLog
    labels: Labels
    store: FactStore
    partitions: Partitions
    scratch: Path

    @property
    def store_name(self) -> str:
        return f"{self.partitions.count} {self.store.name}"


def fold_partitions(ports: FoldPorts, task: FoldTask, progress: Progress) -> Folded:
    _check(task, ports)
    writers: dict[int, PartitionWriter] = {}

    def write(segment: Segment, buckets: Buckets, partition: int) -> None:
        writer = writers.pop(partition, None) or ports.store.writer(partition, task.before)
        writer.write(segment.name, *_folded(buckets.chunks(ports.partitions.first_bytes(partition)), segment.days))
        if segment is task.segments[-1]:
            writer.finish(task.after)  # at once, so that a day's fold holds only the rosters that it works on
        else:
            writers[partition] = writer

    for done, (segment, buckets) in enumerate(_Events(ports, task.partitions).read_ahead(task.segments)):
        progress(done, len(task.segments))
        side_by_side(partial(write, segment, buckets), task.partitions)
    if not task.segments:
        side_by_side(lambda partition: ports.store.writer(partition, task.before).finish(task.after), task.partitions)
    return Folded(sum(len(segment.days) for segment in task.segments))


def _folded(chunks: Iterator[Numbers], days: list[int]) -> tuple[Column, Facts]:
    digests: list[Column] = []
    blocks = []
    for own_digests, facts in (facts_of(chunk, np.array(days)) for chunk in chunks):
        blocks.append(facts._replace(member=facts.member + sum(map(len, digests))))
        digests.append(own_digests)
    return np.concatenate(digests), Facts.joined(blocks)


class _Events:
    """Reads some partitions' events as numbers."""

    def __init__(self, ports: FoldPorts, own: list[int]) -> None:
        self._log, self._scratch, self._codes = ports.log, ports.scratch, _LabelCodes(ports.labels)
        first, end = (pl.lit(ports.partitions.start(number)) for number in (own[0], own[-1] + 1))
        is_all = len(own) == ports.partitions.count
        self._wanted = [] if is_all else [pl.col("subscriber").is_between(first, end, closed="left")]
        self._last_minutes: dict[int, list[Numbers]] = {}

    def read_ahead(self, segments: list[Segment]) -> Iterator[tuple[Segment, Buckets]]:
        with ThreadPoolExecutor(1) as reader:
            upcoming = [reader.submit(self._around, segment.days) for segment in segments[:1]]
            for done, segment in enumerate(segments, 1):
                buckets = upcoming.pop().result()
                upcoming = [reader.submit(self._around, later.days) for later in segments[done : done + 1]]
                yield segment, buckets

    def _around(self, days: list[int]) -> Buckets:
        """Of these days, and of the last minutes before them."""
        buckets, day_before = Buckets(self._scratch), days[0] - 1

        def last_minutes(day: int, events: Numbers) -> Numbers:
            return events.take(np.flatnonzero(events.time >= _late(day)))

        def add(parts: list[Part]) -> Numbers:
            buckets.add(events := self._read(parts))
            return last_minutes(days[-1], events)

        if (before := self._last_minutes.get(day_before)) is None:
            late = self._groups([day_before], _late(day_before))
            before = side_by_side(lambda parts: last_minutes(day_before, self._read(parts)), late)
        buckets.add(Numbers.joined(before))
        self._last_minutes = {days[-1]: side_by_side(add, self._groups(days))}
        return buckets

    def _groups(self, days: list[int], since: int = 0) -> Iterator[list[Part]]:
        parts = self._log.parts(days={str(day_of(day)) for day in days})
        return grouped((part for part in parts if part.latest >= since), attrgetter("rows"), CHUNK_EVENTS)

    def _read(self, parts: list[Part]) -> Numbers:
        # With the suppressed, whom reads hide: one who renews before a purge has their profile back.
        scans = (scan.filter(*self._wanted) if self._wanted else scan for _, scan in self._log.listed.read(parts))
        batches = list(map(self._codes.numbers_of, scans))
        return batches[0] if len(batches) == 1 else Numbers.joined(batches)


class _LabelCodes:
    """Gives a code to each label that it meets."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._met = pl.DataFrame(schema={"key": pl.UInt64, "code": pl.UInt32})
        self._adding = threading.Lock()

    def numbers_of(self, events: pl.LazyFrame) -> Numbers:
        numbers = as_numbers(events, _LABEL_KEY)
        keys = pl.Series(numbers.label)
        if (codes := self._known(keys)).has_nulls():
            self._meet(events.filter(_LABEL_KEY.is_in(keys.filter(codes.is_null()).unique().implode())))
            codes = self._known(keys)
        return numbers._replace(label=codes.to_numpy())

    def _known(self, keys: pl.Series) -> pl.Series:
        return keys.replace_strict(*self._met, default=None, return_dtype=pl.UInt32)

    def _meet(self, events: pl.LazyFrame) -> None:
        news = events.select("label_id", "label", _VERSION, key=_LABEL_KEY).unique("key").collect()
        with self._adding:
            codes = self._labels.add(news.drop("key").iter_rows()).codes
            self._met = pl.concat([self._met, news.select("key", code=label_code(codes))]).unique("key")


def _late(day: int) -> int:
    """From this time on, a visit may go on into the next day."""
    return (day + 1) * MICROSECONDS_A_DAY - VISIT_GAP_MICROSECONDS


def _check(task: FoldTask, ports: FoldPorts) -> None:
    """A task can come from another machine, with other settings."""
    if task.store != ports.store_name:
        raise StateError("this worker does not share the driver's profile store, or its [profile] partitions")
    existing = list(range(ports.partitions.count))
    run = existing[task.partitions[0] :][: len(task.partitions)] if task.partitions else None
    if task.partitions != run or not all(segment.days for segment in task.segments):
        raise BadInputError("a fold task needs a run of the partitions that exist, and days in each segment")
