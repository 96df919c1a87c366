"""Keeps the standard tree and the record of its versions in a folder, one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aislemap.ports.taxonomy import Revision
from aislemap.storage import filesystem
from taxonomy_svc.standard import StandardTree, State

FORMAT = 1


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "tree.json"
        self._last_read: tuple[tuple[int, int, int], StandardTree] | None = None

    def read(self) -> StandardTree:
        """The current tree, shared between callers: do not change it."""
        if not self._file.exists():
            return StandardTree(State())
        status = self._file.stat()
        stamp, last = (status.st_ino, status.st_mtime_ns, status.st_size), self._last_read
        if last is None or last[0] != stamp:
            last = self._last_read = stamp, self._load()
        return last[1]

    @contextmanager
    def editing(self) -> Iterator[StandardTree]:
        """A copy of the tree to change and `save`, while other writers wait."""
        with filesystem.locked(self._folder / "lock"):
            yield self._load()

    def save(self, tree: StandardTree, revision: Revision | None = None) -> None:
        # Writing the tree is the atomic step; a record whose tree never followed is overwritten by the next.
        if revision:
            filesystem.write_json(self._record(revision.version), revision, FORMAT)
            tree.state.version = revision.version
        filesystem.write_json(self._file, tree.state, FORMAT)

    def revisions(self, after: int) -> list[Revision]:
        versions = range(max(after, 0) + 1, self.read().state.version + 1)
        return [filesystem.read_json(self._record(version), Revision, FORMAT) for version in versions]

    def _load(self) -> StandardTree:
        return StandardTree(filesystem.read_json(self._file, State, FORMAT) if self._file.exists() else State())

    def _record(self, version: int) -> Path:
        return self._folder / "versions" / f"{version:06d}.json"
