"""Snapshots at rest: files that never change in the file store, and in the database which of them make a store."""

import mmap
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from aislemap.errors import StateError
from aislemap.ports.labeler import FoundRow
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import open_database
from aislemap.storage.documents import Documents
from labeler_svc.links import NO_LINKS, Links
from labeler_svc.segments import Segment, SegmentName, mapped
from labeler_svc.snapshot import Snapshot

T = TypeVar("T")
FORMAT = 2
_COPY_BYTES = 16 << 20


class Manifest(msgspec.Struct, frozen=True):
    format: int
    revision: str = ""
    judged_by: str = ""
    labels: str = ""
    segments: tuple[SegmentName, ...] = ()
    links: SegmentName | None = None

    def files(self) -> list[str]:
        linked = [self.links.name] if self.links else []
        return [self.labels, *linked, *(name for named in self.segments for name in named.files())]


class SnapshotFiles:
    """A write adds files and then swaps the manifests, so readers anywhere see all of it or none."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._database, self._manifests = open_database(settings), Documents(settings, name)
        self.folder = filesystem.data_root(settings) / name
        self._copies = self.folder if filesystem.is_local(self.folder) else settings.home / "cache" / name
        self._opened: dict[str, tuple[bytes, Snapshot]] = {}

    def manifests(self) -> dict[str, Manifest]:
        return {store: self._decoded(document.body) for store, document in self._manifests.all().items()}

    def read(self, store: str, use: Callable[[Snapshot], T]) -> T:
        document = self._manifests.get(store)
        if document is None:
            return use(Snapshot())
        try:
            body, snapshot = self._opened.get(store, (b"", None))
            if snapshot is None or body != document.body:
                snapshot = self._open(self._decoded(document.body))
                self._opened[store] = document.body, snapshot
            return use(snapshot)
        except (FileNotFoundError, ValueError) as error:
            if self._manifests.get(store) != document:  # a writer deletes the files that it has merged
                return self.read(store, use)
            raise StateError(f"the catalogue in {self.folder} is damaged: {error}") from error

    def publish(self, snapshots: Mapping[str, Snapshot]) -> None:
        """The caller holds the other writers off."""
        before = self.manifests()
        manifests = {store: self._written(store, new, before.get(store)) for store, new in snapshots.items()}
        with self._database.transaction():
            for store, manifest in manifests.items():
                self.note(store, manifest)
        self._sweep(self.folder)

    def note(self, store: str, manifest: Manifest | None) -> None:
        self._manifests.put(store, msgspec.json.encode(manifest) if manifest else None)

    def write_labels(self, labels: Iterable[FoundRow]) -> str:
        name = f"{os.urandom(8).hex()}.labels"
        filesystem.write_json(self.folder / name, list(labels), FORMAT)
        return name

    def _written(self, store: str, snapshot: Snapshot, before: Manifest | None) -> Manifest | None:
        if not snapshot.segments:
            return None
        old, before = self.read(store, lambda old: old), before or Manifest(FORMAT)
        for segment in snapshot.segments:
            if segment.named not in before.segments:
                for name in segment.named.files():
                    self._copy_in(name, segment.mapped(name))
        links = before.links
        if snapshot.links is not old.links:
            links = snapshot.links.named if snapshot.links.named.rows else None
            if links:
                self._copy_in(links.name, snapshot.links.content)
        labels = before.labels if snapshot.labels == old.labels else self.write_labels(snapshot.labels)
        segments = tuple(segment.named for segment in snapshot.segments)
        return Manifest(FORMAT, snapshot.revision, snapshot.judged_by, labels, segments, links)

    def _copy_in(self, name: str, content: mmap.mmap) -> None:
        with filesystem.writing(self.folder / name) as file:
            for start in range(0, len(content), _COPY_BYTES):
                file.write(content[start : start + _COPY_BYTES])
                content.madvise(mmap.MADV_DONTNEED)

    def _decoded(self, body: bytes) -> Manifest:
        manifest = msgspec.json.decode(body, type=Manifest)
        filesystem.check_format(f"the catalogue in {self.folder}", manifest.format, FORMAT)
        return manifest

    def _open(self, manifest: Manifest) -> Snapshot:
        if self._copies != self.folder:
            self._sweep(self._copies, "[!.]*")
        labels = filesystem.read_json(self._on_disk(manifest.labels), list[FoundRow], FORMAT)
        segments = [Segment(named, self._mapped) for named in manifest.segments]
        links = Links(manifest.links, self._mapped(manifest.links.name)) if manifest.links else NO_LINKS
        return Snapshot(labels, segments, links, manifest.judged_by, manifest.revision)

    def _mapped(self, name: str) -> mmap.mmap:
        with self._on_disk(name).open("rb") as file:
            return mapped(file)

    def _on_disk(self, name: str) -> Path:
        path = self._copies / name
        if self._copies != self.folder and not path.exists():
            with (self.folder / name).open("rb") as source, filesystem.writing(path) as target:
                shutil.copyfileobj(source, target, _COPY_BYTES)
        return path

    def _sweep(self, folder: Path, pattern: str = "*") -> None:
        used = {name for manifest in self.manifests().values() for name in manifest.files()}
        for path in folder.glob(pattern):
            if path.name not in used and not path.name.startswith(".nfs"):
                path.unlink(missing_ok=True)
