"""What the labeler needs of a place that keeps items, and the simplest such place."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

import polars as pl

from aislemap.ports.labeler import CodedLabels, FoundRow
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from labeler_svc import first_release
from labeler_svc.snapshot import Snapshot
from labeler_svc.snapshot_files import SnapshotFiles

if TYPE_CHECKING:
    from labeler_svc.draft import Draft

T = TypeVar("T")
NewDraft = Callable[[Snapshot], "Draft"]


class Items(Protocol):
    """One store's items."""

    @property
    def is_judged(self) -> bool:
        """False of items that are yet to get their first verdicts."""

    def coded(self, item_ids: pl.Series) -> CodedLabels: ...

    def rows_of(self, item_ids: Sequence[str]) -> list[FoundRow | None]: ...

    def attributes_of(self, item_ids: pl.Series) -> pl.Series: ...

    def items(self) -> Iterator[pl.DataFrame]: ...


class Storage(Protocol):
    """`draft` and `commit` are called with the other writers held off."""

    files: SnapshotFiles

    def revisions(self) -> dict[str, str]:
        """Of each store that has items."""

    def read(self, store: str, use: Callable[[Items], T]) -> T: ...

    def draft(self, store: str, new_draft: NewDraft) -> "Draft": ...

    def commit(self, drafts: Mapping[str, "Draft"]) -> None: ...


class FileStorage:
    """The snapshots are all that there is."""

    def __init__(self, settings: Settings) -> None:
        self.files = SnapshotFiles(settings, first_release.FOLDER)
        open_database(settings, first_release.SCHEMA)

    def revisions(self) -> dict[str, str]:
        return {store: manifest.revision for store, manifest in self.files.manifests().items()}

    def read(self, store: str, use: Callable[[Items], T]) -> T:
        return self.files.read(store, use)

    def draft(self, store: str, new_draft: NewDraft) -> "Draft":
        return self.files.read(store, new_draft)

    def commit(self, drafts: Mapping[str, "Draft"]) -> None:
        before = self.revisions()
        revisions = before | {store: new_revision() for store, draft in drafts.items() if draft.changes_items}
        self.files.publish({store: draft.finished(revisions.get(store, "")) for store, draft in drafts.items()})


def new_revision() -> str:
    return os.urandom(12).hex()
