"""Models and indexes: folders that never change in the file store, and the database's note of which is current."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Schema, open_database
from aislemap.storage.locks import Locks

FOLDER = "published"
SCHEMA = Schema("published", ["CREATE TABLE published (name TEXT PRIMARY KEY, version TEXT NOT NULL)"])


class Published:
    """One model or index, as a flat folder of files. Its name is the code's own, such as `search`, never a user's."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        self._database = open_database(settings, SCHEMA)
        self._versions = filesystem.data_root(settings) / FOLDER / name
        self._cache = settings.home / "cache" / FOLDER / name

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
            for path in Path(scratch).iterdir():
                with path.open("rb") as source, filesystem.writing(self._versions / version / path.name) as target:
                    shutil.copyfileobj(source, target)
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
                for path in (self._versions / version).iterdir():
                    with path.open("rb") as source, Path(scratch, path.name).open("wb") as target:
                        shutil.copyfileobj(source, target)
                try:
                    Path(scratch).rename(folder)
                except OSError:
                    if not folder.exists():  # else another thread fetched it meanwhile
                        raise
            for older in self._cache.glob("[!.]*"):
                if older.name not in (version, self.version()):
                    shutil.rmtree(older, ignore_errors=True)
        return folder
