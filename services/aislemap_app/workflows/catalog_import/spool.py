"""The checked rows of an import, on disk, and what the later steps need to know of them all."""

import io
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import IO

import numpy as np
import polars as pl

from aislemap.errors import LimitError
from aislemap.formats.tables import ROW
from aislemap_app.workflows.catalog_import.rows import Shaper

MAX_PATHS = 200_000
TITLES_A_PATH = 20
_PART_BYTES = 64 << 20


class Spool:
    def __init__(self, file: IO[bytes], shaper: Shaper) -> None:
        self._file, self._shaper = file, shaper
        self._held: list[pl.DataFrame] = []
        self._parts: list[tuple[int, int, set[str]]] = []  # the offset, the size and the stores of each
        self.cells = Counter[tuple[str, str | None]]()  # the rows of each store and category cell
        self.titles = defaultdict[tuple[str, str | None], list[str]](list)
        self.columns: dict[str, None] = {}
        self.rows = self.skipped = 0
        self.first_skipped: list[int] = []

    def add(self, batch: pl.DataFrame) -> None:
        if ROW not in batch.columns:
            batch = batch.with_row_index(ROW, self.rows + 1)
        self.rows += batch.height
        self.columns.update(dict.fromkeys(batch.columns))
        batch = self._shaper.with_stores(batch.with_columns(pl.col(ROW).cast(pl.UInt32)))
        is_named = pl.col("store").is_not_null() & pl.col("item_id").is_not_null()
        self.skip(batch.filter(~is_named)[ROW])
        for items in batch.filter(is_named).partition_by("store"):
            self._held.append(self._shaper.shaped(items))
            self._note_cells(self._held[-1])
        if sum(items.estimated_size() + 64 * items.height for items in self._held) > _PART_BYTES:
            self._flush()

    def skip(self, rows: pl.Series) -> None:
        self.skipped += len(rows)
        self.first_skipped = sorted(self.first_skipped + rows.head(10).to_list())[:10]

    def parts(self, *columns: str, stores: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
        """All the rows, or those of some stores, in order and in parts of a bounded size."""
        self._flush()
        for start, size, own_stores in self._parts:
            if stores is None or own_stores.intersection(stores):
                self._file.seek(start)
                part = pl.read_ipc(self._file.read(size), columns=list(columns))
                yield part if stores is None else part.filter(pl.col("store").is_in(stores))

    def _flush(self) -> None:
        if self._held:
            pl.concat(self._held).write_ipc(buffer := io.BytesIO(), compression="lz4")
            stores = {items["store"][0] for items in self._held}
            self._parts.append((self._file.seek(0, io.SEEK_END), self._file.write(buffer.getbuffer()), stores))
            self._held = []

    def _note_cells(self, items: pl.DataFrame) -> None:
        grouped = items.group_by("store", "cell", maintain_order=True)
        for store, cell, count, titles in grouped.agg(
            pl.len(), pl.col("title").drop_nulls().head(TITLES_A_PATH)
        ).rows():
            self.cells[store, cell] += count
            self.titles[store, cell] = (self.titles[store, cell] + titles)[:TITLES_A_PATH]
        if len(self.cells) > MAX_PATHS:
            raise LimitError(f"there are over {MAX_PATHS:,} distinct categories: does that column hold titles?")


class Keys:
    """A set of stores' items, in eight bytes for each."""

    def __init__(self, batches: Iterator[pl.DataFrame]) -> None:
        self._hashes = np.concatenate([np.zeros(1, np.uint64), *map(_hashed, batches)])
        self._hashes.sort()

    def hold(self, items: pl.DataFrame) -> np.ndarray:
        hashes = _hashed(items)
        return np.asarray(self._hashes.take(self._hashes.searchsorted(hashes), mode="clip") == hashes)


def _hashed(items: pl.DataFrame) -> np.ndarray:
    return (items["store"] + " " + items["item_id"]).hash().to_numpy()
