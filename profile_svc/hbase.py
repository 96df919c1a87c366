"""Facts in HBase: a row for each pseudonym, and in it a cell for each segment."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from aislemap.storage import filesystem
from aislemap.storage.hbase import Cells, HBase
from profile_svc.facts import RECORD, Facts, Partitions
from profile_svc.store import FORMAT, Shard, empty_roster, enrolled

TABLE = "profiles"
_ABOUT_ROW = b"~about"
_IDENTITY, _FORMAT = b"m:identity", b"m:format"


class HBaseStore:
    def __init__(self, hbase: HBase, partitions: Partitions) -> None:
        self._hbase = hbase
        self._partitions = partitions
        self._open: dict[int, tuple[tuple[str, ...], Shard]] = {}

    def identity(self) -> str:
        self._hbase.ensure_table(TABLE, {"f": {}, "m": {}})
        about = self._hbase.rows(TABLE, [_ABOUT_ROW]).get(_ABOUT_ROW)
        if about is None:
            about = {_IDENTITY: os.urandom(8).hex().encode(), _FORMAT: b"%d" % FORMAT}
            self._hbase.put(TABLE, [(_ABOUT_ROW, about)])
        filesystem.check_format(f"the table {TABLE} of {self._hbase}", int(about[_FORMAT]), FORMAT)
        return about[_IDENTITY].decode()

    def write(self, partition: int, segment: str, subscribers: pl.Series, facts: Facts) -> None:
        packed = np.rec.fromarrays(list(facts[1:]), dtype=RECORD).tobytes()
        offsets = facts.member.searchsorted(np.arange(len(subscribers) + 1)) * RECORD.itemsize
        rows = zip(subscribers.cast(pl.Binary), pairwise(offsets.tolist()), strict=True)
        self._hbase.put(TABLE, ((key, {_column(segment): packed[start:end]}) for key, (start, end) in rows))

    def read(self, partition: int, segments: tuple[str, ...]) -> Shard:
        opened = self._open.get(partition)
        if opened is None or opened[0] != segments:
            rows = list(self._scan(partition, segments))
            roster, _ = enrolled(empty_roster(), pl.Series([key.decode() for key, _ in rows], dtype=pl.String))
            opened = self._open[partition] = segments, Shard(roster, [_unpacked([packed for _, packed in rows])])
        return opened[1]

    def read_one(self, partition: int, segments: tuple[str, ...], subscriber: str) -> Facts:
        cells = self._hbase.rows(TABLE, [subscriber.encode()]).get(subscriber.encode(), {})
        return _unpacked([_packed(cells, map(_column, segments))])

    def drop(self, segments: Collection[str]) -> None:
        if columns := [_column(segment) for segment in segments]:
            for page in self._hbase.scan(TABLE, columns):
                self._delete((key, tuple(cells)) for key, cells in page)

    def scrub(self, segments: Collection[str]) -> None:
        self._open.clear()
        kept = set(map(_column, segments))
        for page in self._hbase.scan(TABLE, [b"f"]):
            self._delete((key, tuple(sorted(cells.keys() - kept))) for key, cells in page)
        # A delete only hides a cell: a major compaction takes it out of HBase's files.
        self._hbase.call(lambda connection: connection.compact_table(TABLE, major=True))

    def _scan(self, partition: int, segments: tuple[str, ...]) -> Iterator[tuple[bytes, bytes]]:
        columns = [_column(segment) for segment in segments]
        prefixes = (f"{first:02x}" for first in range(256 if columns else 0))
        for prefix in (prefix for prefix in prefixes if self._partitions.of(prefix) == partition):
            for page in self._hbase.scan(TABLE, columns, prefix.encode()):
                yield from ((key, _packed(cells, columns)) for key, cells in page)

    def _delete(self, cells: Iterable[tuple[bytes, tuple[bytes, ...]]]) -> None:
        keys_by_columns = defaultdict(list)
        for key, columns in cells:
            for column in columns:
                keys_by_columns[column].append(key)
        for column, keys in keys_by_columns.items():
            self._hbase.delete(TABLE, keys, [column])


def _column(segment: str) -> bytes:
    return b"f:" + segment.encode()


def _packed(cells: Cells, columns: Iterable[bytes]) -> bytes:
    return b"".join(cells.get(column, b"") for column in columns)


def _unpacked(rows: list[bytes]) -> Facts:
    records = np.frombuffer(b"".join(rows), RECORD)
    member = np.repeat(np.arange(len(rows)), np.array([len(row) // RECORD.itemsize for row in rows], np.int64))
    return Facts.of(member, *(np.ascontiguousarray(records[name]) for name in Facts._fields[1:]))
