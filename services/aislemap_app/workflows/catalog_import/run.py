"""The steps of an import. Every row is read and checked before any is stored, and then all are stored at once."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.feeds.category_cells import CategoryCells
from aislemap.formats.feeds.cells import OTHER_LINKS
from aislemap.formats.link_keys import link_items
from aislemap.formats.links import PRODUCTS
from aislemap.formats.tables import ROW
from aislemap.ports.labeler import (
    ITEM_SCHEMA,
    LABEL_SCHEMA,
    Edits,
    ImportOptions,
    ImportSummary,
    LocalLabeler,
    Upserted,
)
from aislemap.ports.stores import Store, StoreRules
from aislemap.ports.taxonomy import StorePath, Taxonomy
from aislemap.privacy.sensitive import Sensitivity
from aislemap.progress import Progress
from aislemap_app.workflows.catalog_import import uncategorised
from aislemap_app.workflows.catalog_import.rows import LINKS, OWN_COLUMNS, SLUGS, TITLES, Shaper, listed
from aislemap_app.workflows.catalog_import.spool import TITLES_A_PATH, Keys, Spool

_KEY = ["store", "item_id"]


class Ports(NamedTuple):
    labeler: LocalLabeler
    taxonomy: Taxonomy
    stores: StoreRules
    sensitivity: Sensitivity
    guess: uncategorised.Guess
    follow: Callable[[str], int]  # counts new events; it is told the revision since which items were only added
    scratch: Path


def ingest(ports: Ports, batches: Iterable[pl.DataFrame], options: ImportOptions, progress: Progress) -> ImportSummary:
    shaper = Shaper(ports.stores, options.store)
    with tempfile.TemporaryFile(dir=ports.scratch) as file:  # with no name, so that a kill leaves nothing
        spool = Spool(file, shaper)
        for batch in batches:
            spool.add(batch)
            progress(spool.rows, 0)
        return _Import(ports, options, spool, shaper.stores).run(progress)


class _Import:
    def __init__(self, ports: Ports, options: ImportOptions, spool: Spool, stores: dict[str, Store]) -> None:
        self._ports, self._options, self._spool, self._stores = ports, options, spool, stores
        self._notes: list[str] = []

    def run(self, progress: Progress) -> ImportSummary:
        spool, labeler = self._spool, self._ports.labeler
        labels = self._labels_of_cells()
        others = self._others(labels)
        if labels.is_empty() and others.is_empty() and (spool.rows or self._options.replace):
            raise BadInputError(
                f"no row has a store, an item ID and a category, of {spool.rows} read, and no title tells one surely. "
                f"The columns are {listed(spool.columns)}: name the right one with --column category=HEADER"
            )
        counts = Upserted()
        with labeler.editing() as edits:
            before = labeler.revision()
            for part in chain(self._categorised(labels, "attributes"), [others]):
                for items in part.partition_by("store"):
                    counts += edits.of(items["store"][0]).upsert(items.select(ITEM_SCHEMA.names()))
                progress(counts.added + counts.changed + counts.unchanged, spool.rows)
            removed = self._remove_the_rest(edits) if self._options.replace else 0
            for name in dict.fromkeys(name for name, _ in spool.cells):
                if self._stores[name].by_link:
                    self._link(self._stores[name], edits)
        return ImportSummary(
            rows=spool.rows,
            **msgspec.structs.asdict(counts),
            skipped=spool.skipped,
            paths=labels.select("store", "category").n_unique(),
            events_added=self._ports.follow("" if counts.changed or removed else before),
            removed=removed,
            inferred=int(others[uncategorised.INFERRED].sum()),
            notes=self._notes + self._notes_on_rows(),
        )

    def _labels_of_cells(self) -> pl.DataFrame:
        """The store and LABEL_SCHEMA of each `cell` that holds a category."""
        by_store = defaultdict[str, list[str]](list)
        for store, cell in self._spool.cells:
            by_store[store] += [cell] if cell else []
        chosen = [(store, *choice) for store, cells in by_store.items() for choice in self._chosen_paths(cells)]
        counts, titles = Counter[tuple[str, str]](), defaultdict[tuple[str, str], list[str]](list)
        for store, cell, path in chosen:
            counts[store, path] += self._spool.cells[store, cell]
            titles[store, path] += self._spool.titles[store, cell]
        paths = [StorePath(*path, count, tuple(titles[path][:TITLES_A_PATH])) for path, count in counts.items()]
        cells = pl.DataFrame(chosen, dict.fromkeys(["store", "cell", "category"], pl.String), orient="row")
        return cells.join(self._label_paths(paths), on=["store", "category"])

    def _chosen_paths(self, cells: list[str]) -> Iterator[tuple[str, str]]:
        """Of several categories a sensitive one wins, so that a harmless one cannot hide it."""
        reader = CategoryCells(cells, self._options.levels, self._options.several)
        choices = {cell: paths for cell in cells if (paths := reader.paths(cell))}
        rivals = pl.Series([path for paths in choices.values() if paths[1:] for path in paths], dtype=pl.String)
        sensitive = set(rivals.filter(self._ports.sensitivity.topics_of_paths(rivals) != ""))
        for cell, paths in choices.items():
            yield cell, next(filter(sensitive.__contains__, paths), paths[0])
        if reader.doubtful:
            self._notes.append(
                f"The comma in {reader.doubtful[0][:100]!r} was kept as part of a name. "
                "If commas part several categories, import again with --several ,"
            )

    def _label_paths(self, paths: list[StorePath]) -> pl.DataFrame:
        labels = self._ports.taxonomy.add_paths(paths, self._options.base) if paths else []
        return pl.DataFrame(map(msgspec.structs.astuple, labels), {"store": pl.String, **LABEL_SCHEMA}, orient="row")

    def _categorised(self, labels: pl.DataFrame, *columns: str) -> Iterator[pl.DataFrame]:
        for part in self._spool.parts(*_KEY, "cell", *columns):
            yield part.join(labels, on=["store", "cell"], maintain_order="left")

    def _others(self, labels: pl.DataFrame) -> pl.DataFrame:
        """The items that no row gives a category, with the labels that could be found for them."""
        none = pl.Schema({"store": pl.String(), **ITEM_SCHEMA, uncategorised.INFERRED: pl.Boolean()}).to_frame()
        if labels.height == len(self._spool.cells):
            return none
        known, parts = Keys(self._categorised(labels)), self._spool.parts(*_KEY, ROW, "title", "attributes")
        rows = pl.concat(part.filter(~known.hold(part)) for part in parts).unique(
            _KEY, keep="last", maintain_order=True
        )
        if rows.is_empty():
            return none
        stored = (items.filter(~known.hold(items)) for items in uncategorised.stored_examples(self._ports.labeler))
        examples = (
            items.select("store", "title", "label") for items in chain(self._categorised(labels, "title"), stored)
        )
        rows = uncategorised.labelled(rows, examples, self._ports.labeler, self._ports.guess, self._label_paths)
        self._spool.skip(rows.filter(pl.col("label").is_null())[ROW])
        return rows.drop_nulls("label")

    def _link(self, store: Store, edits: Edits) -> None:
        """The store also learns its hosts from the links."""
        has_links = store.name in self._spool.stores_with_links
        parts = self._spool.parts("item_id", "link", OTHER_LINKS, "in_stock", "cell", store=store.name)
        with tempfile.TemporaryFile(dir=self._ports.scratch) as scratch:
            try:  # with neither links nor hosts it is refused, whatever its IDs are
                learned, keys = link_items(
                    store, map(_ranked_links, parts if has_links or store.domains else ()), scratch
                )
                self._ports.stores.put(learned)
            except BadInputError as error:
                self._notes.append(f"No rules know the store {store.name}, so no log will find its items: {error}.")
                return
            edits.of(store.name).link(keys)
        if not has_links:
            self._notes.append(
                f"No column holds a link, so {store.name}'s pages are taken to end in the item's ID. "
                f"If one does ({listed(self._spool.columns)}), say so with --column link=HEADER or slug=HEADER."
            )

    def _remove_the_rest(self, edits: Edits) -> int:
        named, removed = Keys(self._spool.parts(*_KEY)), 0
        for store in self._stores:
            for item_ids in edits.of(store).item_ids():
                is_named = named.hold(item_ids.to_frame("item_id").with_columns(store=pl.lit(store)))
                removed += edits.of(store).remove(item_ids.filter(~is_named))
        return removed

    def _notes_on_rows(self) -> list[str]:
        spool, notes = self._spool, []
        unused = spool.columns.keys() - {*OWN_COLUMNS, *LINKS, *SLUGS, *ITEM_SCHEMA, "price", "availability"}
        if unused and spool.columns.keys().isdisjoint(TITLES):
            notes.append(
                "No column holds titles, which are searched, and judged for sensitive subjects. "
                f"If one of {listed(sorted(unused))} does, say so with --column title=HEADER."
            )
        if spool.skipped:
            rows = ", ".join(map(str, spool.first_skipped))
            notes.append(f"{spool.skipped} rows lack a store, an item ID or a category, and were left out: row {rows}.")
        return notes


def _ranked_links(rows: pl.DataFrame) -> pl.DataFrame:
    """A page is of its first variant on sale, and rather of an item whose own link it is."""
    links = rows.select(
        "item_id",
        link=pl.coalesce("link", PRODUCTS + pl.col("item_id")),
        category="cell",
        rank=(~pl.col("in_stock")).cast(pl.Int8),
    )
    further = links.with_columns(link=rows[OTHER_LINKS].str.split(" "), rank=pl.col("rank") + 2)
    return pl.concat([links, further.drop_nulls("link").explode("link").filter(pl.col("link") != "")])
