"""What others may ask of the labeler."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import msgspec
import polars as pl

from aislemap.ports.taxonomy import PathLabel

ITEM_ID = r"[!-~]{1,64}"

LABEL_SCHEMA = pl.Schema(
    {"category": pl.String(), "label_id": pl.String(), "label": pl.String(), "taxonomy_version": pl.Int32()}
)
"""An item's label: the store's own path, and the standard label that it maps to."""

FOUND_SCHEMA = pl.Schema({**LABEL_SCHEMA, "sensitive": pl.String()})
"""With the labeler's verdict on the path, the label and the title: a sensitive topic, or "" if they are harmless."""

ITEM_SCHEMA = pl.Schema({"item_id": pl.String(), **LABEL_SCHEMA, "attributes": pl.String()})
"""An item to store. `attributes` is a JSON object of text values (title, price, availability, inferred), or null."""

STORED_SCHEMA = pl.Schema({**ITEM_SCHEMA, "sensitive": pl.String()})

Texts = pl.Series | Sequence[str]
FoundRow = tuple[str, str, str, int, str]
"""A row of FOUND_SCHEMA."""


class CodedLabels(NamedTuple):
    """Many items' labels, each held once."""

    labels: pl.DataFrame  # FOUND_SCHEMA
    positions: pl.Series  # each item's row

    def expanded(self) -> pl.DataFrame:
        return self.labels[self.positions]

    def trimmed(self) -> "CodedLabels":
        """Without the labels that no item has."""
        used = self.positions.unique().sort()
        return CodedLabels(self.labels[used], used.search_sorted(self.positions))


def attribute(name: str) -> pl.Expr:
    return pl.col("attributes").str.json_path_match(f"$.{name}").alias(name)


class Upserted(msgspec.Struct, frozen=True):
    added: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Upserted") -> "Upserted":
        return Upserted(self.added + other.added, self.changed + other.changed, self.unchanged + other.unchanged)


class ImportOptions(msgspec.Struct, frozen=True):
    base: str = ""  # the store whose tree starts an empty standard tree; by default, the one with the most paths
    store: str = ""  # the name or host of the store that all rows are of; by default, each row's `store`
    replace: bool = False  # remove the items of these stores that the import does not name
    levels: str = ""  # what parts a category's levels; by default, whichever common separator the cells use
    several: str = ""  # what parts the categories in a cell that lists several


class ImportSummary(msgspec.Struct, frozen=True):
    rows: int
    added: int
    changed: int
    unchanged: int
    skipped: int  # rows with no store or ID, or with no category and no sure guess at one
    paths: int
    events_added: int  # records that were waiting for these items
    removed: int
    inferred: int  # items whose category comes from their title
    notes: list[str]


class Labeler(Protocol):
    def look_up(self, store: str, item_ids: Texts) -> pl.DataFrame:
        """A row of FOUND_SCHEMA for each ID, in order; all null where the item is unknown. An outage raises."""

    def look_up_links(self, store: str, keys: Texts) -> pl.DataFrame:
        """For each link key, the `item_id` of its page and what `look_up` gives."""

    def upsert(self, store: str, items: pl.DataFrame) -> Upserted:
        """Stores the rows of ITEM_SCHEMA that differ. An ID's last row wins; null attributes keep the old ones."""

    def remove(self, store: str, item_ids: Texts) -> int:
        """Counts those of the items that there were."""

    def relabel(self, labels: Iterable[PathLabel]) -> int:
        """Gives the items under each store path its new label, and counts the items that changed."""

    def rejudge(self) -> int:
        """Brings the verdicts up to today's rules, and counts those that changed. It is cheap if the rules have not."""

    def items(self, store: str) -> Iterator[pl.DataFrame]:
        """All of a store's items, in bounded batches of STORED_SCHEMA."""

    def stores(self) -> list[str]: ...

    def revision(self) -> str:
        """A token that changes whenever any item or label does."""


class StoreEdit(Protocol):
    """One store's items, as they will be."""

    def upsert(self, items: pl.DataFrame) -> Upserted: ...

    def remove(self, item_ids: pl.Series) -> int: ...

    def link(self, links: Iterable[pl.DataFrame]) -> None:
        """Has each `key` find its `item_id`. An item keeps its earlier keys, as old URLs live on."""

    def item_ids(self) -> Iterator[pl.Series]: ...


class Edits(Protocol):
    def of(self, store: str) -> StoreEdit: ...


class LocalLabeler(Labeler, Protocol):
    """The labeler, to those in its own process."""

    def editing(self) -> AbstractContextManager[Edits]:
        """Holds other writers off. Nothing is stored before the block ends, nor if it raises."""

    def coded(self, store: str, item_ids: Texts) -> CodedLabels: ...

    def rows_of(self, store: str, item_ids: Sequence[str]) -> list[FoundRow | None]:
        """`look_up` for a few items, without the cost of a table."""

    def attributes_of(self, store: str, item_ids: pl.Series) -> pl.Series: ...
