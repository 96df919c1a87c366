"""The Parquet files that aislemap stores: written whole, with a format version in the footer."""

from pathlib import Path

import polars as pl

from aislemap.errors import StateError
from aislemap.storage import filesystem

FORMAT_KEY = "aislemap.format"


def write_parquet(path: Path, frame: pl.DataFrame, format_version: int) -> None:
    with filesystem.writing(path) as file:
        frame.write_parquet(file, compression="snappy", metadata={FORMAT_KEY: str(format_version)})


def scan_parquet(path: Path, format_version: int) -> pl.LazyFrame:
    source = path if filesystem.is_local(path) else path.read_bytes()
    try:
        found = int(pl.read_parquet_metadata(source).get(FORMAT_KEY, 0))
    except pl.exceptions.PolarsError as error:
        raise StateError(f"{path} is damaged: {error}") from error
    filesystem.check_format(path, found, format_version)
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)
