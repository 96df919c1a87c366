"""A part: one Parquet file of one UTC day's rows, which never changes once it is written."""

import errno
import io
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import msgspec
import polars as pl
from isal.isal_zlib import crc32

from aislemap.storage import filesystem
from aislemap.storage.events.rows import FOLDERS, Folder, Period, schema_of
from aislemap.storage.parquet import FORMAT_KEY

FORMAT = 2
MOST_ROWS = 250_000
"""Of a part, and of the parts that are read at once: about 25 MB. Over 32 MB, glibc would map fresh pages for each."""
STAGING, RETIRED, DAMAGED = "staging", "retired", "damaged"
_GROUP = 50_000  # rows; a group that fits the cache is written twice as fast
_WRITERS = 4
_A_DAY = 86_400_000_000


class Part(msgspec.Struct, frozen=True, array_like=True):
    path: Annotated[str, msgspec.Meta(pattern=rf"\A({'|'.join(FOLDERS)})/day=[\d-]+/\w+\.parquet\Z")]
    rows: int
    size: int
    checksum: int
    earliest: int
    latest: int

    @property
    def folder(self) -> Folder:
        return cast(Folder, self.path.partition("/")[0])

    @property
    def day(self) -> str:
        return self.path.split("/")[1].removeprefix("day=")

    @property
    def period(self) -> Period:
        return Period(self.earliest, self.latest)


def aside(root: Path, folder: str, path: str) -> Path:
    # Not named .parquet, so that no pattern over the home folder reads a part that is not in the log.
    return root / folder / f"{path.rpartition('/')[2].partition('.')[0]}.part"


def stage(root: Path, folder: Folder, rows: pl.DataFrame) -> list[Part]:
    """Writes the rows as parts, which stay out of sight until a commit names them. Absent columns are null."""
    if rows.is_empty():
        return []
    schema = schema_of(folder)
    rows = rows.select(pl.col(name) if name in rows.columns else pl.lit(None).alias(name) for name in schema)
    rows = rows.cast(schema)
    days = rows["start"].dt.epoch("us") // _A_DAY
    by_day = [rows] if days.min() == days.max() else [of_day for _, of_day in rows.group_by(days.alias("day"))]
    chunks = [chunk for of_day in by_day for chunk in of_day.iter_slices(MOST_ROWS)]
    with ThreadPoolExecutor(_WRITERS) as pool:  # a small part's time goes on waiting for the disk
        return list(pool.map(partial(_write, root, folder), chunks))


def stage_by_label(root: Path, rows: pl.DataFrame) -> list[Part]:
    """As events where they have a label, and else as waiting."""
    waits = rows["label_id"].is_null()
    return stage(root, "events", rows.filter(~waits)) + stage(root, "waiting", rows.filter(waits))


def _write(root: Path, folder: Folder, rows: pl.DataFrame) -> Part:
    starts, buffer = rows["start"].dt.epoch("us"), io.BytesIO()
    earliest, latest = cast(int, starts.min()), cast(int, starts.max())
    # Pseudonyms are most of a part, and do not compress. Statistics would put some of them in the footer.
    version = {FORMAT_KEY: str(FORMAT)}
    rows.write_parquet(buffer, compression="uncompressed", statistics=False, row_group_size=_GROUP, metadata=version)
    path = f"{folder}/day={datetime.fromtimestamp(earliest // 10**6, UTC).date()}/{os.urandom(12).hex()}.parquet"
    staged = aside(root, STAGING, path)
    # Nothing reads it before it is named, so a remote one is spared the renaming, which there is a copy.
    with filesystem.writing(staged) if filesystem.is_local(staged) else staged.open("wb") as file:
        file.write(content := buffer.getbuffer())
    return Part(path, rows.height, len(content), crc32(content), earliest, latest)


def sound_content(root: Path, part: Part) -> bytes | None:
    """None if the part is missing or damaged. A commit may be moving it meanwhile, so look where it goes too."""
    for folder in (None, STAGING, None, RETIRED):
        try:
            content = (aside(root, folder, part.path) if folder else root / part.path).read_bytes()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EIO):
                raise
        else:
            return content if (len(content), crc32(content)) == (part.size, part.checksum) else None
    return None
