"""Lists of pseudonyms in the file store: the members of fixed audiences, and what each recipient was sent."""

import os
from collections.abc import Collection

import polars as pl

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.parquet import scan_parquet, write_parquet

_FORMAT = 1


class Lists:
    """A list never changes. The database names those in use, and a purge sweeps the others."""

    def __init__(self, settings: Settings) -> None:
        self._folder = filesystem.data_root(settings) / "audience-lists"

    def write(self, rows: pl.DataFrame) -> str:
        name = f"{os.urandom(12).hex()}.parquet"
        write_parquet(self._folder / name, rows, _FORMAT)
        return name

    def read(self, name: str) -> pl.DataFrame:
        return scan_parquet(self._folder / name, _FORMAT).collect()

    def remove(self, name: str) -> None:
        if name:
            (self._folder / name).unlink(missing_ok=True)

    def sweep(self, in_use: Collection[str]) -> None:
        for path in list(self._folder.iterdir()) if self._folder.exists() else ():
            if path.name not in in_use:
                path.unlink()
