"""Columns in Arrow files, mapped into memory only while they are read."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from aislemap.storage import filesystem
from profile_svc.facts import TYPES, Column, Facts
from profile_svc.roster import DIGEST, Roster

Batch = TypeVar("Batch", bound=NamedTuple)

FORMAT = 2
_FORMAT_KEY = b"aislemap.format"


class LostFactsError(Exception):
    """Facts that should be there are missing or damaged. They can be folded again."""


class Block(NamedTuple):
    """An Arrow file, or one that lies inside another file."""

    path: str
    offset: int = 0
    length: int | None = None

    def facts(self) -> Facts:
        return Facts(*self.columns(TYPES))

    def roster(self) -> Roster:
        return Roster(*self.columns(("<u8", DIGEST, "<u4")))

    def columns(self, types: Sequence[DTypeLike]) -> list[Column]:
        # The mapping outlives the file's descriptor, so thousands of blocks can be open at once.
        try:
            with pa.memory_map(self.path) as file:
                file.seek(self.offset)
                batch = pa.ipc.open_file(file.read_buffer(self.length)).get_batch(0)
        except (pa.ArrowInvalid, OSError) as error:
            raise LostFactsError(f"{self.path} is missing or damaged") from error
        filesystem.check_format(self.path, int((batch.schema.metadata or {}).get(_FORMAT_KEY, 0)), FORMAT)
        pairs = zip(batch.columns, types, strict=True)
        return [np.frombuffer(column.buffers()[1] or b"", dtype, len(column)) for column, dtype in pairs]


def write_block(file: IO[bytes], columns: Mapping[str, Column]) -> None:
    arrays = {name: _as_arrow(np.ascontiguousarray(column)) for name, column in columns.items()}
    batch = pa.record_batch(arrays, metadata={_FORMAT_KEY: str(FORMAT)})
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def _as_arrow(column: Column) -> pa.Array:
    # From buffers, because `pa.array` would import pandas wherever that is installed.
    kind = pa.binary(column.itemsize) if column.dtype == DIGEST else pa.from_numpy_dtype(column.dtype)
    return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column.view(np.uint8))])


class Spill:
    """Blocks on this machine's disk. Its file has no name, so nothing outlives the process."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it closes with its last reader

    def add(self, content: bytes) -> Block:
        return self._appended(lambda file: file.write(content))

    def add_columns(self, columns: Mapping[str, Column]) -> Block:
        return self._appended(lambda file: write_block(file, columns))

    def _appended(self, write: Callable[[IO[bytes]], object]) -> Block:
        offset = self._file.tell()
        write(self._file)
        length = self._file.tell() - offset
        self._file.write(bytes(-length % 64))
        self._file.flush()
        return Block(f"/dev/fd/{self._file.fileno()}", offset, length)

    def __del__(self) -> None:
        self._file.close()


class Overflow(Generic[Batch]):
    """Batches of columns. Past so many rows they wait on the disk, and are mapped only while they are read."""

    def __init__(self, folder: Path, held_rows: int) -> None:
        self._folder, self._room = folder, held_rows
        self._batches: list[Callable[[], Batch]] = []

    def append(self, batch: Batch) -> None:
        self._room -= len(batch[0])
        if self._room >= 0:
            self._batches.append(lambda: batch)
            return
        block, make, types = self._spill.add_columns(batch._asdict()), batch._make, [one.dtype for one in batch]
        self._batches.append(lambda: make(block.columns(types)))

    def __iter__(self) -> Iterator[Batch]:
        return (read() for read in self._batches)

    @cached_property
    def _spill(self) -> Spill:
        return Spill(self._folder)


class Shard:
    """One partition's facts. Going through them keeps only one block in memory."""

    def __init__(self, roster: Block, blocks: list[Block], spill: Spill | None = None) -> None:
        self._roster, self._blocks, self._spill = roster, blocks, spill

    def roster(self) -> Roster:
        return self._roster.roster()

    def __iter__(self) -> Iterator[Facts]:
        return (block.facts() for block in self._blocks)

    def facts_of(self, digests: Column) -> Facts:
        """Their members count through the digests."""
        roster, blocks = self._mapped
        members = roster.members_of(digests)
        # Of the column's own type, or NumPy would convert the whole column for each search.
        bounds = np.array([np.maximum(members, 0), members + 1], np.uint32)
        starts, ends = np.array([block.member.searchsorted(bounds) for block in blocks]).transpose(1, 0, 2)
        sizes = (ends - starts).ravel()
        span = np.repeat(np.arange(len(sizes)), sizes)
        rows = np.arange(len(span)) + (ends.ravel() - sizes.cumsum())[span]
        by_block = pairwise(span.searchsorted(np.arange(len(blocks) + 1) * len(digests)).tolist())
        found = [
            block.take(rows[first:end]) for block, (first, end) in zip(blocks, by_block, strict=True) if first < end
        ]
        return Facts.joined(found)._replace(member=(span % len(digests)).astype(np.uint32))

    @cached_property
    def _mapped(self) -> tuple[Roster, list[Facts]]:
        return self.roster(), list(self)
