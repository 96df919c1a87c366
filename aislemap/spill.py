"""Rows that are too many to hold wait in a scratch file, and come back in parts of a bounded size."""

import io
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from aislemap.batching import grouped

PART_BYTES = 32 << 20
_ROW_BYTES = 48  # what the work on a row takes, beside its cells
_BUCKETS = 256
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class _Chunk(NamedTuple):
    start: int
    length: int
    weight: int


class Spill:
    """Rows by key, each key's in the order that they came. Several can share a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._chunks = defaultdict[Hashable, list[_Chunk]](list)

    def add(self, key: Hashable, rows: pl.DataFrame | pa.Table) -> None:
        table = _compact(rows) if isinstance(rows, pl.DataFrame) else rows
        with pa.ipc.new_stream(packed := pa.BufferOutputStream(), table.schema, options=_PACKED) as writer:
            writer.write_table(table)
        start = self._file.seek(0, io.SEEK_END)
        self._chunks[key].append(_Chunk(start, self._file.write(packed.getvalue()), _weight(table)))

    def parts(self, keys: Iterable[Hashable], columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        return self._grouped(([chunk] for key in keys for chunk in self._chunks[key]), columns)

    def whole_parts(self, keys: Iterable[Hashable]) -> Iterator[pl.DataFrame]:
        """No key's rows are parted."""
        return self._grouped(filter(None, map(self._chunks.get, keys)), ())

    def _grouped(self, runs: Iterable[list[_Chunk]], columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for group in grouped(runs, lambda run: sum(chunk.weight for chunk in run), PART_BYTES):
            yield _joined(self._read(chunk, columns) for run in group for chunk in run)

    def _read(self, chunk: _Chunk, columns: Sequence[str]) -> pa.Table:
        self._file.seek(chunk.start)
        packed = self._file.read(chunk.length)
        fields = list(map(pa.ipc.open_stream(packed).schema.get_field_index, columns)) if columns else None
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return pa.ipc.open_stream(packed, options=options).read_all()


class HashBuckets:
    """Rows with a 64-bit `hash`. Those that share one come back together, in the order that they came."""

    def __init__(self, file: IO[bytes]) -> None:
        self._spill, self._is_spilled = Spill(file), False
        self._held: list[pa.Table] = []

    def add(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self._held.append(_compact(rows))
        if sum(map(_weight, self._held)) > PART_BYTES:
            self._flush()

    def parts(self) -> Iterator[pl.DataFrame]:
        """A part's hashes are all below the next one's."""
        if not self._is_spilled:
            return iter([_joined(self._held)] if self._held else [])
        self._flush()
        return self._spill.whole_parts(range(_BUCKETS))

    def _flush(self) -> None:
        if self._held:
            rows = pa.concat_tables(self._held)
            buckets = (rows["hash"].to_numpy() // ((1 << 64) // _BUCKETS)).astype(np.uint16)
            rows, start = rows.take(buckets.argsort(kind="stable")), 0
            for bucket, count in enumerate(np.bincount(buckets).tolist()):
                if count:
                    self._spill.add(bucket, rows.slice(start, count))
                start += count
        self._held, self._is_spilled = [], True


def _compact(rows: pl.DataFrame) -> pa.Table:
    """In the old layout a text takes half the bytes, and keeps no rows alive that a filter left out."""
    return rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _joined(tables: Iterable[pa.Table]) -> pl.DataFrame:
    return pl.DataFrame(pa.concat_tables(tables).combine_chunks())


def _weight(rows: pa.Table) -> int:
    return int(rows.nbytes + _ROW_BYTES * rows.num_rows)
