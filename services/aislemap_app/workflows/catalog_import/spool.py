"""The checked rows of an import, on disk, and what the later steps need to know of them all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from aislemap.errors import LimitError
from aislemap.formats.feeds.cells import OTHER_LINKS
from aislemap.formats.tables import ROW
from aislemap.hashes import hash_positions
from aislemap.spill import Spill
from aislemap_app.workflows.catalog_import.rows import Shaper

MAX_PATHS = 200_000
TITLES_A_PATH = 20


class Spool:
    def __init__(self, file: IO[bytes], shaper: Shaper) -> None:
        self._spill, self._shaper = Spill(file), shaper
        self.stores_with_links: set[str] = set()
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
            store, shaped = items["store"][0], self._shaper.shaped(items)
            self._spill.add(store, shaped)
            self._note_cells(shaped)
            if shaped["link"].count() or shaped[OTHER_LINKS].count():
                self.stores_with_links.add(store)

    def skip(self, rows: pl.Series) -> None:
        self.skipped += len(rows)
        self.first_skipped = sorted(self.first_skipped + rows.head(10).to_list())[:10]

    def parts(self, *columns: str, store: str | None = None) -> Iterator[pl.DataFrame]:
        """All the rows, or one store's, in parts of a bounded size. Each store's are in order."""
        return self._spill.parts([store] if store else self._shaper.stores, columns)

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
        words = bytearray(8)  # it grows in place, where joining arrays would take twice the memory
        for items in batches:
            words += _hashed(items).data
        self._hashes = np.frombuffer(words, np.uint64)
        self._hashes.sort()

    def hold(self, items: pl.DataFrame) -> np.ndarray:
        return hash_positions(self._hashes, _hashed(items)) >= 0


def _hashed(items: pl.DataFrame) -> np.ndarray:
    return (items["store"] + " " + items["item_id"]).hash().to_numpy()
