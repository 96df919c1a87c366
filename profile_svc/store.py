"""Where facts live. A segment holds the facts of some days; it is written once, and later dropped whole."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Protocol

import msgspec
import numpy as np

from aislemap.ordering import stable_order
from aislemap.settings import Settings
from aislemap.storage import filesystem
from profile_svc.blocks import Block, LostFactsError, Shard, Spill, write_block
from profile_svc.enrolment import Enrolment
from profile_svc.facts import Column, Facts, taken
from profile_svc.roster import NOBODY

Name = Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{12})?\Z")]


def new_name() -> str:
    return os.urandom(6).hex()


class Edition(msgspec.Struct, frozen=True):
    """The segments that one fold left in force."""

    name: Name = ""  # empty before the first fold
    segments: tuple[Name, ...] = ()


class PartitionWriter(Protocol):
    def write(self, segment: str, digests: Column, facts: Facts) -> None:
        """`facts` are sorted by member, which counts through the sorted `digests`."""

    def finish(self, edition: Edition) -> None: ...


class FactStore(Protocol):
    @property
    def name(self) -> str:
        """Tells this store from any other."""

    def writer(self, partition: int, before: Edition) -> PartitionWriter:
        """For an edition that keeps some segments of this one. Writing it again gives the same."""

    def read(self, partition: int, edition: Edition) -> Shard: ...

    def read_some(self, partition: int, edition: Edition, digests: Column) -> Facts:
        """The facts' members count through these sorted digests."""

    def keep_only(self, edition: Edition) -> None:
        """Leaves nothing readable of any other segment, or of subscribers who have no fact in these."""


class FileStore:
    """In the file store: a folder for each partition, with an Arrow file for each segment and the edition's roster."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = filesystem.data_root(settings) / "facts"
        self._open: tuple[Edition, dict[int, Shard]] = Edition(), {}

    @property
    def name(self) -> str:
        return "files"

    def writer(self, partition: int, before: Edition) -> PartitionWriter:
        return _FileWriter(self, partition, before, self._settings.folder("scratch"))

    def read(self, partition: int, edition: Edition) -> Shard:
        opened = self._open
        if opened[0] != edition:
            opened = self._open = edition, {}
        if partition not in opened[1]:
            opened[1][partition] = self.shard(partition, edition)
        return opened[1][partition]

    def read_some(self, partition: int, edition: Edition, digests: Column) -> Facts:
        return self.read(partition, edition).facts_of(digests)

    def keep_only(self, edition: Edition) -> None:
        self._open = Edition(), {}
        kept = {edition.name, *edition.segments}
        for path in list(self._folder.glob("*/*")):
            if path.stem not in kept:
                path.unlink(missing_ok=True)

    def shard(self, partition: int, edition: Edition) -> Shard:
        paths = [self._path(partition, name) for name in (edition.name, *edition.segments)]
        if filesystem.is_local(self._folder):
            return Shard(Block(str(paths[0])), [Block(str(path)) for path in paths[1:]])
        spill = Spill(self._settings.folder("scratch"))
        try:
            roster, *blocks = (spill.add(path.read_bytes()) for path in paths)
        except FileNotFoundError as error:
            raise LostFactsError(f"a file is missing from {self._folder}") from error
        return Shard(roster, blocks, spill)

    def put(self, partition: int, name: str, columns: Mapping[str, Column]) -> None:
        with filesystem.writing(self._path(partition, name)) as file:
            write_block(file, columns)

    def _path(self, partition: int, name: str) -> Path:
        return self._folder / f"{partition:03d}" / f"{name}.arrow"


class _FileWriter:
    def __init__(self, store: FileStore, partition: int, before: Edition, scratch: Path) -> None:
        self._store, self._partition, self._before = store, partition, before
        roster = store.shard(partition, Edition(before.name)).roster() if before.segments else NOBODY
        self._enrolment = Enrolment(roster, scratch)

    def write(self, segment: str, digests: Column, facts: Facts) -> None:
        facts = facts._replace(member=self._enrolment.add(digests).take(facts.member))
        self._store.put(self._partition, segment, Facts(*taken(facts, stable_order(facts.member)))._asdict())

    def finish(self, edition: Edition) -> None:
        roster = self._enrolment.roster()
        if set(self._before.segments) - set(edition.segments):
            has_facts = np.zeros(roster.size, bool)
            for facts in self._store.shard(self._partition, Edition(self._before.name, edition.segments)):
                has_facts[facts.member] = True
            roster = roster.take(np.flatnonzero(has_facts[roster.member]))
        self._store.put(self._partition, edition.name, roster._asdict())
