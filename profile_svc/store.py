"""Where facts live. A segment holds the facts of some days; it is written once, and later dropped whole."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from aislemap.errors import StateError
from aislemap.storage import filesystem
from profile_svc.facts import Column, Facts

FORMAT = 1
_FORMAT_KEY = b"aislemap.format"
_ROSTER = "roster"
_ROSTER_SCHEMA = pl.Schema({"subscriber": pl.String(), "member": pl.UInt32()})


class Shard(NamedTuple):
    """One partition's facts."""

    roster: pl.DataFrame  # subscriber and member, sorted by subscriber
    blocks: list[Facts]


class FactStore(Protocol):
    def identity(self) -> str:
        """Tells this store from any other, and from itself once emptied."""

    def write(self, partition: int, segment: str, subscribers: pl.Series, facts: Facts) -> None:
        """`facts` are sorted by member, which counts through the sorted `subscribers`."""

    def read(self, partition: int, segments: tuple[str, ...]) -> Shard: ...

    def read_one(self, partition: int, segments: tuple[str, ...], subscriber: str) -> Facts: ...

    def drop(self, segments: Collection[str]) -> None: ...

    def scrub(self, segments: Collection[str]) -> None:
        """Removes every trace of all but these segments, and of subscribers who have no fact in them."""


def members_of(roster: pl.DataFrame, subscribers: pl.Series) -> Column:
    """Each subscriber's number in the roster, or -1."""
    if roster.is_empty() or subscribers.is_empty():
        return np.full(len(subscribers), -1)
    at = np.minimum(roster["subscriber"].search_sorted(subscribers).to_numpy(), roster.height - 1)
    found = (roster["subscriber"].gather(at) == subscribers).to_numpy()
    return np.where(found, roster["member"].to_numpy()[at].astype(np.int64), -1)


def member_count(roster: pl.DataFrame) -> int:
    """Purges leave gaps among the numbers, so this can exceed the roster's height."""
    return int(roster["member"].to_numpy().max()) + 1 if roster.height else 0


def enrolled(roster: pl.DataFrame, subscribers: pl.Series) -> tuple[pl.DataFrame, Column]:
    """The roster with the newcomers among these sorted subscribers, and each one's number."""
    members = members_of(roster, subscribers)
    new = members < 0
    if not new.any():
        return roster, members
    members[new] = member_count(roster) + np.arange(new.sum())
    newcomers = pl.DataFrame({"subscriber": subscribers.filter(new), "member": members[new]}).cast(_ROSTER_SCHEMA)
    return roster.merge_sorted(newcomers, "subscriber").rechunk(), members


def empty_roster() -> pl.DataFrame:
    return _ROSTER_SCHEMA.to_frame()


class FileStore:
    """A folder for each partition, with a roster and an Arrow file for each segment, which reads map into memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[int, tuple[tuple[str, ...], Shard]] = {}

    def identity(self) -> str:
        path = self._folder / "identity.json"
        if not path.exists():
            filesystem.write_json(path, os.urandom(8).hex(), FORMAT)
        return filesystem.read_json(path, str, FORMAT)

    def write(self, partition: int, segment: str, subscribers: pl.Series, facts: Facts) -> None:
        before = self._roster(partition)
        roster, members = enrolled(before, subscribers)
        if roster is not before:
            self._write_roster(partition, roster)
        facts = facts._replace(member=members.astype(np.uint32)[facts.member])
        facts = facts.take(np.argsort(facts.member, kind="stable"))
        _write(self._path(partition, segment), pl.DataFrame(facts._asdict()).to_arrow())

    def read(self, partition: int, segments: tuple[str, ...]) -> Shard:
        opened = self._open.get(partition)
        if opened is None or opened[0] != segments:
            shard = Shard(self._roster(partition), [_facts(self._path(partition, name)) for name in segments])
            opened = self._open[partition] = segments, shard
        return opened[1]

    def read_one(self, partition: int, segments: tuple[str, ...], subscriber: str) -> Facts:
        roster, blocks = self.read(partition, segments)
        member = members_of(roster, pl.Series([subscriber]))[0]
        # Of the column's own type, or NumPy would convert the whole column for each search.
        bounds = np.array([max(member, 0), member + 1], np.uint32)
        spans = ((block, *block.member.searchsorted(bounds).tolist()) for block in blocks)
        facts = Facts.joined([block.take(slice(start, end)) for block, start, end in spans if start < end])
        return facts._replace(member=np.zeros(facts.rows, np.uint32))

    def drop(self, segments: Collection[str]) -> None:
        for segment in segments:
            for path in self._folder.glob(f"*/{segment}.arrow"):
                path.unlink()

    def scrub(self, segments: Collection[str]) -> None:
        self._open.clear()
        for folder in self._folder.glob("[0-9]*"):
            if not segments:
                filesystem.remove_tree(folder)
                continue
            roster = self._roster(int(folder.name))
            has_facts = np.zeros(member_count(roster), bool)
            for path in folder.iterdir():
                if path.stem in segments:
                    has_facts[_facts(path).member] = True
                elif path.stem != _ROSTER:
                    path.unlink()
            kept = roster.filter(has_facts[roster["member"].to_numpy()])
            if kept.height < roster.height:
                self._write_roster(int(folder.name), kept)

    def _path(self, partition: int, name: str) -> Path:
        return self._folder / f"{partition:03d}" / f"{name}.arrow"

    def _roster(self, partition: int) -> pl.DataFrame:
        path = self._path(partition, _ROSTER)
        return pl.DataFrame(_read(path)).rechunk() if path.exists() else empty_roster()

    def _write_roster(self, partition: int, roster: pl.DataFrame) -> None:
        # Plain strings, since Polars' own string views would carry along the bytes of rows that were filtered out.
        _write(self._path(partition, _ROSTER), roster.to_arrow(compat_level=pl.CompatLevel.oldest()))


def _write(path: Path, table: pa.Table) -> None:
    table = table.replace_schema_metadata({_FORMAT_KEY: str(FORMAT)})
    with filesystem.writing(path) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _read(path: Path) -> pa.Table:
    # The mapping outlives the file's descriptor, so thousands of segments can be open at once.
    try:
        with pa.memory_map(str(path)) as file:
            table = pa.ipc.open_file(file).read_all()
    except pa.ArrowInvalid as error:
        raise StateError(f"{path} is damaged: run `aislemap profile fold --rebuild`") from error
    filesystem.check_format(path, int((table.schema.metadata or {}).get(_FORMAT_KEY, 0)), FORMAT)
    return table


def _facts(path: Path) -> Facts:
    # DLPack, because `to_numpy` would import pandas wherever that is installed.
    blocks = [Facts(*map(np.from_dlpack, batch.columns)) for batch in _read(path).to_batches()]
    return blocks[0] if len(blocks) == 1 else Facts.joined(blocks)
