"""Models and indexes: folders that never change in the file store, and the database's note of which is current."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.copying import copy_files
from aislemap.storage.database import Schema, open_database
from aislemap.storage.locks import Locks

FOLDER = "published"
_CACHE = Path("cache", FOLDER)
SCHEMA = Schema("published", ["CREATE TABLE published (name TEXT PRIMARY KEY, version TEXT NOT NULL)"])


class Published:
    """One model or index, as a flat folder of files. Its name is the code's own, such as `search`, never a user's."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        self._database = open_database(settings, SCHEMA)
        self._versions = filesystem.data_root(settings) / FOLDER / name
        self._cache = settings.home / _CACHE / name

    def version(self) -> str | None:
        """One small read, so a server can ask at each call whether to load again."""
        version: str | None = self._database.value("SELECT version FROM published WHERE name = ?", self._name)
        return version

    def folder(self) -> Path | None:
        """The current version on this machine's disk. A later publication removes it, so open its files at once."""
        while version := self.version():
            if filesystem.is_local(self._versions):
                return self._versions / version
            with suppress(FileNotFoundError):
                folder = self._fetched(version)
                if self.version() == version:
                    return folder
            if self.version() == version:
                raise FileNotFoundError(f"{self._versions / version} is missing")
        shutil.rmtree(self._cache, ignore_errors=True)
        return None

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """An empty local folder to fill. It then becomes current, and all earlier versions are deleted."""
        with self._locked(), tempfile.TemporaryDirectory(dir=self._settings.folder("scratch")) as scratch:
            yield Path(scratch)
            version = os.urandom(8).hex()
            copy_files(Path(scratch), self._versions / version, [path.name for path in Path(scratch).iterdir()])
            self._database.execute(
                "INSERT INTO published VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET version = excluded.version",
                *(self._name, version),
            )
            self._remove_all_but(version)

    def remove(self) -> None:
        with self._locked():
            self._database.execute("DELETE FROM published WHERE name = ?", self._name)
            self._remove_all_but("")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with Locks(self._settings).held(f"published {self._name}", f"the publication of {self._name}"):
            yield

    def _remove_all_but(self, version: str) -> None:
        for folder in [*self._versions.glob("*"), *self._cache.glob("[!.]*")]:
            if folder.name != version:
                filesystem.remove_tree(folder)

    def _fetched(self, version: str) -> Path:
        folder = self._cache / version
        if not folder.exists():
            self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._cache, prefix=".", ignore_cleanup_errors=True) as scratch:
                names = {path.name for path in (self._versions / version).iterdir()}
                if missing := names - copy_files(self._versions / version, Path(scratch), names):
                    raise FileNotFoundError(f"{self._versions / version} lacks {min(missing)}")
                try:
                    Path(scratch).rename(folder)
                except OSError:
                    if not folder.exists():  # else another thread fetched it meanwhile
                        raise
            drop_stale_copies(self._settings)
        return folder


def drop_stale_copies(settings: Settings) -> None:
    """From this machine's cache. A model that was replaced or purged elsewhere may hold people who were erased."""
    # Listed first, so that a version which is fetched meanwhile is not taken for an old one.
    if copies := [Path(folder) for folder, _, files in os.walk(settings.home / _CACHE) if files]:
        current = {version for (version,) in open_database(settings, SCHEMA).rows("SELECT version FROM published")}
        for folder in copies:
            if folder.name not in current and not folder.name.startswith("."):
                shutil.rmtree(folder, ignore_errors=True)
