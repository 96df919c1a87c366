"""Facts in HBase: a row for the first digits of pseudonyms, and in it an encrypted cell for each segment.

A larger segment uses more digits, so that a cell stays small enough to fetch for one subscriber.

HBase keeps a deleted cell in its files and logs for hours or days, and Thrift cannot hurry that. So each segment has a
key of its own in the database, and dropping the segment destroys the key.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from aislemap.batching import grouped
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.hbase import Cells, HBase
from profile_svc.blocks import FORMAT, LostFactsError, Shard, Spill
from profile_svc.database import KEYS_TABLE, SCHEMA
from profile_svc.facts import TYPES, Column, Facts, Partitions
from profile_svc.roster import DIGEST, NOBODY, Roster, distinct, prefixes
from profile_svc.store import Edition, PartitionWriter

TABLE = "facts"
_RECORD = np.dtype([("digest", DIGEST), *zip(Facts._fields[1:], TYPES[1:], strict=True)])
_WRITTEN_ROW = b"~written"  # has a cell for each segment, so that a table that lost some is noticed
_NONCE_BYTES = 12
_VERSION = b"%d" % FORMAT
_BLOCK_ROWS = 500_000
_KEY_DIGITS, _CELL_BYTES = (2, 3, 4), 8192


class HBaseStore:
    def __init__(self, settings: Settings, hbase: HBase, partitions: Partitions) -> None:
        self._settings, self._hbase, self._partitions = settings, hbase, partitions
        self._database = open_database(settings, SCHEMA)
        self._open: tuple[Edition, dict[bytes, AESGCM], dict[int, Shard]] = Edition(), {}, {}

    @property
    def name(self) -> str:
        return f"hbase {self._hbase.settings.table_prefix}"

    def writer(self, partition: int, before: Edition) -> PartitionWriter:
        self._hbase.ensure_table(TABLE, {"f": {}})
        return self

    def write(self, segment: str, digests: Column, facts: Facts) -> None:
        self._database.execute(
            f"INSERT INTO {KEYS_TABLE} VALUES (?, ?) ON CONFLICT DO NOTHING", segment, os.urandom(32)
        )
        cipher = AESGCM(self._database.value(f"SELECT secret FROM {KEYS_TABLE} WHERE segment = ?", segment))
        records = np.rec.fromarrays([digests[facts.member], *facts[1:]], dtype=_RECORD).view(np.ndarray)
        segment_bytes = records.nbytes * self._partitions.count
        digits = next((one for one in _KEY_DIGITS if segment_bytes <= _CELL_BYTES * 16**one), _KEY_DIGITS[-1])
        buckets, starts = np.unique(prefixes(digests)[facts.member] >> 64 - 4 * digits, return_index=True)

        def rows() -> Iterator[tuple[bytes, Cells]]:
            yield _WRITTEN_ROW, {_column(segment): _VERSION}
            for bucket, (start, end) in zip(buckets.tolist(), pairwise([*starts.tolist(), facts.rows]), strict=True):
                nonce = os.urandom(_NONCE_BYTES)
                sealed = nonce + cipher.encrypt(nonce, records[start:end].tobytes(), _VERSION)
                yield b"%0*x" % (digits, bucket), {_column(segment): sealed}

        self._hbase.put(TABLE, rows())

    def finish(self, edition: Edition) -> None:
        """The cells name their subscribers, so there is no roster to write."""

    def read(self, partition: int, edition: Edition) -> Shard:
        ciphers, shards = self._opened(edition)
        if partition not in shards:
            shards[partition] = self._copied(partition, ciphers)
        return shards[partition]

    def read_some(self, partition: int, edition: Edition, digests: Column) -> Facts:
        keys = {digest.hex().encode()[:digits] for digest in digests.tolist() for digits in _KEY_DIGITS}
        ciphers, _ = self._opened(edition)
        records = np.frombuffer(_decrypted(self._hbase.rows(TABLE, keys).values(), ciphers), _RECORD)
        members = Roster.of(digests).members_of(records["digest"])
        return _facts(members[members >= 0], records[members >= 0])

    def keep_only(self, edition: Edition) -> None:
        self._open = Edition(), {}, {}
        stored = {segment for (segment,) in self._database.rows(f"SELECT segment FROM {KEYS_TABLE}")}
        self._database.execute_many(f"DELETE FROM {KEYS_TABLE} WHERE segment = ?", zip(stored - {*edition.segments}))
        if dropped := sorted(self._written() - set(map(_column, edition.segments))):
            for digit in b"0123456789abcdef~":
                for column, keys in self._keys_by_column(dropped, bytes([digit])).items():
                    self._hbase.delete(TABLE, keys, [column])

    def _written(self) -> set[bytes]:
        return set(
            self._hbase.rows(TABLE, [_WRITTEN_ROW]).get(_WRITTEN_ROW, ()) if self._hbase.has_table(TABLE) else ()
        )

    def _keys_by_column(self, columns: list[bytes], prefix: bytes) -> dict[bytes, list[bytes]]:
        options = {"row_prefix": prefix, "columns": columns, "filter": b"KeyOnlyFilter()"}
        keys = defaultdict(list)
        for key, cells in self._hbase.call(lambda connection: list(connection.table(TABLE).scan(**options))):
            for column in cells:
                keys[column].append(key)
        return keys

    def _opened(self, edition: Edition) -> tuple[dict[bytes, AESGCM], dict[int, Shard]]:
        opened = self._open
        if opened[0] != edition:
            rows = self._database.rows(f"SELECT segment, secret FROM {KEYS_TABLE}")
            ciphers = {_column(segment): AESGCM(secret) for segment, secret in rows if segment in edition.segments}
            if len(ciphers.keys() & self._written()) < len(edition.segments):
                raise LostFactsError(f"the table {TABLE} of {self._hbase} lacks some facts")
            opened = self._open = edition, ciphers, {}
        return opened[1:]

    def _copied(self, partition: int, ciphers: Mapping[bytes, AESGCM]) -> Shard:
        spill = Spill(self._settings.folder("scratch"))

        subscribers, blocks = [NOBODY.digest], []
        for rows in grouped(self._scan(partition, ciphers), len, _BLOCK_ROWS * _RECORD.itemsize):
            records = np.frombuffer(b"".join(rows), _RECORD)
            digests, members = distinct(records["digest"])
            blocks.append(spill.add_columns(_facts(members + sum(map(len, subscribers)), records)._asdict()))
            subscribers.append(digests)
        return Shard(spill.add_columns(Roster.of(np.concatenate(subscribers))._asdict()), blocks, spill)

    def _scan(self, partition: int, ciphers: Mapping[bytes, AESGCM]) -> Iterator[bytes]:
        """All the records of each first byte."""
        for first in self._partitions.first_bytes(partition):
            pages = self._hbase.scan(TABLE, list(ciphers), b"%02x" % first)
            yield _decrypted((cells for page in pages for _, cells in page), ciphers)


def _column(segment: str) -> bytes:
    return b"f:" + segment.encode()


def _decrypted(rows: Iterable[Cells], ciphers: Mapping[bytes, AESGCM]) -> bytes:
    try:
        return b"".join(
            ciphers[column].decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _VERSION)
            for cells in rows
            for column, sealed in cells.items()
            if column in ciphers
        )
    except InvalidTag as error:
        raise LostFactsError(f"a cell of the table {TABLE} is damaged") from error


def _facts(members: Column, records: Column) -> Facts:
    return Facts.of(members, *(np.ascontiguousarray(records[name]) for name in Facts._fields[1:]))
