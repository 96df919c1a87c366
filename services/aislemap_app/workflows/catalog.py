"""Brings items in: their paths into the standard tree, their labels into the labeler, and waiting records to life."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.categories import join_path, split_path
from aislemap.formats.tables import ROW
from aislemap.ports.labeler import ITEM_ID, ITEM_SCHEMA, LABEL_SCHEMA, STORE_NAME, Upserted
from aislemap.ports.taxonomy import PathLabel, StorePath
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.taxonomy import open_taxonomy
from aislemap_app.workflows.label.waiting import settle
from extractor_svc.rules import Store, load_stores

COLUMNS = ("store", "item_id", "category")
MAX_PATHS = 200_000
_SPOOL_BYTES = 128 << 20
_TITLES_A_PATH = 20


class ImportSummary(msgspec.Struct, frozen=True):
    rows: int
    added: int
    changed: int
    unchanged: int
    skipped: int  # rows with no store, ID or category
    paths: int
    events_added: int  # records that were waiting for these items
    notes: list[str]


def ingest(
    settings: Settings,
    read_batches: Callable[[], Iterable[pl.DataFrame]],
    base: str = "",
    progress: Progress = unwatched,
) -> ImportSummary:
    """Reads and checks every row before it stores any. Columns beside COLUMNS are kept as attributes."""
    stores = load_stores(settings)
    with tempfile.TemporaryDirectory(prefix="import-", dir=settings.folder("scratch")) as scratch:
        spool = _Spool(Path(scratch), stores)
        for batch in read_batches():
            spool.add(batch)
            progress(spool.rows, 0)
        spool.flush()
        if spool.skipped and not spool.paths:
            raise BadInputError(f"no row has a store, an item ID and a category, of {spool.rows} read")

        paths = [StorePath(*path, count, tuple(spool.titles[path])) for path, count in spool.paths.items()]
        labels = pl.DataFrame(
            [msgspec.structs.astuple(label) for label in open_taxonomy(settings).add_paths(paths, base)],
            {"store": pl.String, **LABEL_SCHEMA},
            orient="row",
        )
        labeler, stored = open_labeler(settings), Upserted()
        for file in spool.files:
            items = pl.read_ipc(file).join(labels, on=["store", "category"], how="left", maintain_order="left")
            for (store,), of_store in items.partition_by("store", as_dict=True).items():
                stored += labeler.upsert(str(store), of_store.select(ITEM_SCHEMA.names()))
            progress(stored.added + stored.changed + stored.unchanged, spool.rows)

    notes = [
        f"No rules know the store {store}, so no log will find its items: add {settings.home}/stores/{store}.toml."
        for store in sorted({store for store, _ in spool.paths} - set(stores))
    ]
    if spool.skipped:
        lines = ", ".join(map(str, spool.first_skipped))
        notes.append(f"{spool.skipped} rows lack a store, an item ID or a category, and were left out: row {lines}.")
    return ImportSummary(
        spool.rows, stored.added, stored.changed, stored.unchanged, spool.skipped, len(paths), settle(settings), notes
    )


def relabel(settings: Settings, labels: list[PathLabel]) -> int:
    """Events keep the label and the version that they were given; later ones get the new label."""
    return open_labeler(settings).relabel(labels)


class _Spool:
    """Clean rows on disk, in files of a bounded size, and what the taxonomy needs to know of them."""

    def __init__(self, folder: Path, stores: Mapping[str, Store]) -> None:
        self._folder, self._stores = folder, stores
        self._aliases = {alias.lower(): name for name, store in stores.items() for alias in store.aliases}
        self._held: list[pl.DataFrame] = []
        self.files: list[Path] = []
        self.paths = Counter[tuple[str, str]]()
        self.titles = defaultdict[tuple[str, str], list[str]](list)
        self.rows = self.skipped = 0
        self.first_skipped: list[int] = []

    def add(self, batch: pl.DataFrame) -> None:
        if ROW not in batch.columns:
            batch = batch.with_row_index(ROW, self.rows + 1)
        self.rows += batch.height
        batch = batch.with_columns(pl.exclude(ROW).cast(pl.String))
        spellings = {path: _spelled(path) for path in batch["category"].unique().drop_nulls()}
        batch = batch.with_columns(
            pl.col("store").str.to_lowercase().replace(self._aliases),
            pl.col("category").replace_strict(spellings, default=None, return_dtype=pl.String),
        )
        whole = batch.select(pl.all_horizontal(pl.col(COLUMNS).is_not_null())).to_series()
        self.skipped += batch.height - int(whole.sum())
        self.first_skipped = (self.first_skipped + batch[ROW].filter(~whole).head(10).to_list())[:10]
        batch = batch.filter(whole)
        _check(batch)
        self._note_paths(batch)
        for (store,), items in batch.partition_by("store", as_dict=True).items():
            item_ids = items["item_id"].str.replace(r"^(\d+)\.0$", "$1")  # as a data frame with gaps saves them
            if store in self._stores:
                item_ids = self._stores[str(store)].normal_ids(item_ids)
            self._held.append(items.select("store", item_ids, "category", attributes=_attributes(items)))
        if sum(items.estimated_size() + 64 * items.height for items in self._held) > _SPOOL_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._held:
            self.files.append(self._folder / f"{len(self.files)}.arrow")
            pl.concat(self._held).write_ipc(self.files[-1], compression="lz4")
            self._held = []

    def _note_paths(self, batch: pl.DataFrame) -> None:
        title = pl.col("title") if "title" in batch.columns else pl.col("category").head(0)
        grouped = batch.group_by("store", "category", maintain_order=True)
        for store, path, count, titles in grouped.agg(pl.len(), title=title.drop_nulls().head(_TITLES_A_PATH)).rows():
            self.paths[store, path] += count
            self.titles[store, path] = (self.titles[store, path] + titles)[:_TITLES_A_PATH]
        if len(self.paths) > MAX_PATHS:
            raise LimitError(f"there are over {MAX_PATHS:,} distinct categories: does that column hold titles?")


def _spelled(path: str) -> str | None:
    if path.startswith('["'):  # JSON Lines and Parquet may give the levels as a list
        with suppress(msgspec.DecodeError):
            path = join_path(msgspec.json.decode(path, type=list[str]))
    return join_path(split_path(path)) or None


def _check(batch: pl.DataFrame) -> None:
    store, item_id = pl.col("store"), pl.col("item_id")
    for wrong, column, problem in (
        (~store.str.contains(f"^{STORE_NAME}$"), "store", "is not a store's name: use letters, digits, - and _"),
        (~item_id.str.contains(f"^{ITEM_ID}$"), "item_id", "is not an ID of up to 64 ASCII characters with no space"),
        (item_id.str.contains(r"^\d([.,]\d+)?[Ee]\+\d+$"), "item_id", "was rounded by a spreadsheet: save IDs as text"),
        (item_id.str.contains(r"^\d{1,3}(,\d{3})+$"), "item_id", "has a thousands separator: save IDs as text"),
    ):
        for row in batch.filter(wrong).head(1).iter_rows(named=True):
            raise BadInputError(f"row {row[ROW]}: {row[column][:80]!r} {problem}; nothing was imported")


def _attributes(items: pl.DataFrame) -> pl.Expr:
    names = sorted(set(items.columns) - {*COLUMNS, ROW})
    if names == sorted(set(ITEM_SCHEMA) - set(COLUMNS)):  # a file from `catalog export`
        return pl.col("attributes")
    if not names:
        return pl.lit(None, pl.String)
    # Each present value as `"name":"value"`, so that an absent column and an empty cell store the same.
    pairs = [
        pl.when(items[name].is_not_null()).then(pl.struct(items[name]).struct.json_encode().str.slice(1).str.head(-1))
        for name in names
    ]
    joined = pl.concat_str(pairs, separator=",", ignore_nulls=True)
    return pl.when(joined != "").then("{" + joined + "}")
