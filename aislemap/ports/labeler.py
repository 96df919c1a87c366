"""What others may ask of the labeler."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec
import polars as pl

from aislemap.ports.taxonomy import PathLabel

STORE_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
ITEM_ID = r"[!-~]{1,64}"

LABEL_SCHEMA = pl.Schema(
    {"category": pl.String(), "label_id": pl.String(), "label": pl.String(), "taxonomy_version": pl.Int32()}
)
"""An item's label: the store's own path, and the standard label that it maps to."""

ITEM_SCHEMA = pl.Schema({"item_id": pl.String(), **LABEL_SCHEMA, "attributes": pl.String()})
"""A stored item. `attributes` is a JSON object of text values (title, brand, price), or null."""


class Upserted(msgspec.Struct, frozen=True):
    added: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Upserted") -> "Upserted":
        return Upserted(self.added + other.added, self.changed + other.changed, self.unchanged + other.unchanged)


class Labeler(Protocol):
    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        """A row of LABEL_SCHEMA for each ID, in order; all null where the item is unknown. An outage raises."""

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        """Stores the rows of ITEM_SCHEMA that differ. An ID's last row wins; null attributes keep the old ones."""

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        """Gives the items under each store path its new label, and counts the items that changed."""

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        """All of a store's items, in bounded batches of ITEM_SCHEMA."""

    def stores(self) -> list[str]: ...

    def revision(self) -> str:
        """A token that changes whenever any item or label does."""
