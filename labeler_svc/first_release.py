"""Takes over the catalogue that the first release kept in the home. Its segments are read as they are."""

import shutil
from pathlib import Path

import msgspec

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database, Schema
from labeler_svc.segments import SegmentName
from labeler_svc.snapshot_files import FORMAT, Manifest, SnapshotFiles

FOLDER = "catalog"


class _Store(msgspec.Struct):
    labels: str
    segments: tuple[SegmentName, ...]


class _Manifest(msgspec.Struct):
    revision: str
    stores: dict[str, _Store]


def _move_in(database: Database, settings: Settings) -> list[Path]:
    """No rules are named as having judged these items, so that they are judged before they are first read."""
    folder, files = settings.home / FOLDER, SnapshotFiles(settings, FOLDER)
    if not (folder / "manifest.json").exists():
        return []
    manifest = filesystem.read_json(folder / "manifest.json", _Manifest, 1)
    stays = files.folder.exists() and filesystem.is_local(files.folder) and folder.samefile(files.folder)
    for name, store in manifest.stores.items():
        rows = filesystem.read_json(folder / store.labels, list[tuple[str, str, str, int]], 1)
        labels = files.write_labels((*row, "") for row in rows)
        for file in () if stays else (file for named in store.segments for file in named.files()):
            with (folder / file).open("rb") as source, filesystem.writing(files.folder / file) as target:
                shutil.copyfileobj(source, target)
        files.note(name, Manifest(FORMAT, manifest.revision, "", labels, store.segments))
    replaced = ["manifest.json", "lock", *(store.labels for store in manifest.stores.values())]
    return [folder / name for name in replaced] if stays else [folder]


SCHEMA = Schema("catalog", [_move_in])
