"""Checks the rows of an import, and gives them one shape."""

import hashlib
import re
import string
from collections.abc import Iterable
from urllib.parse import quote

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.feeds.category_cells import unescaped
from aislemap.formats.feeds.cells import OTHER_LINKS
from aislemap.formats.links import PRODUCTS
from aislemap.formats.offers import STOCK_COLUMNS, is_in_stock
from aislemap.formats.spreadsheets import from_text_cells
from aislemap.formats.tables import ROUNDED_ID, ROW
from aislemap.ports.labeler import ITEM_ID, ITEM_SCHEMA
from aislemap.ports.stores import STORE_NAME, Store, StoreRules

TITLES = ("title", "name", "product_name", "product_title", "item_name")
LINKS = ("link", "url", "product_url", "product_link", "permalink", "item_url")
SLUGS = ("slug", "handle", "url_key")
OWN_COLUMNS = ("store", "item_id", "category", ROW, OTHER_LINKS)
_NO_TEXT = pl.lit(None, pl.String)


class Shaper:
    def __init__(self, rules: StoreRules, given_store: str) -> None:
        self._rules, self._given = rules, given_store
        self._names: dict[str, str] = {}
        self.stores: dict[str, Store] = {}

    def with_stores(self, batch: pl.DataFrame) -> pl.DataFrame:
        """With `store` as aislemap names it, and `category` even if the file has none."""
        if "item_id" not in batch.columns:
            raise BadInputError(f"the items lack the column item_id; they have {listed(batch.columns)}")
        batch = batch.with_columns(pl.exclude(ROW).cast(pl.String))
        if not self._given and "store" not in batch.columns:
            raise BadInputError(
                f"the items lack the column store; they have {listed(batch.columns)}. "
                "Name the store or its host with --store, or its column with --column store=HEADER"
            )
        batch = batch.with_columns(category=_first_of(batch, "category"))
        if self._given:
            return self._of_given_store(batch)
        for row, name in batch.select(ROW, "store").drop_nulls().unique("store", maintain_order=True).iter_rows():
            self._resolve(name, f"row {row}: ")
        return batch.with_columns(pl.col("store").replace_strict(self._names, default=None, return_dtype=pl.String))

    def shaped(self, items: pl.DataFrame) -> pl.DataFrame:
        """One store's rows as ROW, store, item_id, cell, title, attributes, link, OTHER_LINKS and in_stock."""
        store = self.stores[items["store"][0]]
        if set(items.columns) >= set(ITEM_SCHEMA):
            items = _as_first_imported(items)
        items = items.with_columns(unescaped(items[name]) for name in (*TITLES, "description") if name in items.columns)
        items = items.with_columns(title=_first_of(items, *TITLES))
        link = pl.coalesce(_first_of(items, *LINKS), PRODUCTS + _first_of(items, *SLUGS)) if store.by_link else _NO_TEXT
        shaped = items.select(
            *(ROW, "store", "title"),
            _first_of(items, OTHER_LINKS).alias(OTHER_LINKS),
            item_id=pl.col("item_id").str.replace(r"^(\d+)\.0$", "$1"),  # as a data frame with gaps saves them
            cell="category",
            attributes=_attributes(items),
            link=link,
            in_stock=is_in_stock(_first_of(items, *STOCK_COLUMNS)),
        )
        return _with_checked_ids(shaped, store)

    def _of_given_store(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A column `store` is then something else, such as the brand, unless it names a store that aislemap knows."""
        name = self._resolve(self._given, "")
        if "store" in batch.columns:
            named = set(batch["store"].drop_nulls().unique().str.to_lowercase())
            if others := named.intersection(self._rules.all()) - {name}:
                raise BadInputError(
                    f"the column store names {min(others)}, not {name}: leave --store out, or add --column store="
                )
            batch = batch if named <= {name} else batch.rename({"store": "own_store"})
        return batch.with_columns(store=pl.lit(name))

    def _resolve(self, given: str, origin: str) -> str:
        if given not in self._names:
            store = self._rules.resolve(given)
            if not re.fullmatch(STORE_NAME, store.name) or not (store.domains or store.name == given.lower()):
                raise BadInputError(
                    f"{origin}{given[:80]!r} is not a store's name or host: use letters, digits, dots, - and _"
                )
            self._names[given], self.stores[store.name] = store.name, store
        return self._names[given]


def listed(columns: Iterable[str]) -> str:
    return ", ".join(name for name in columns if not name.startswith("_"))


def _first_of(items: pl.DataFrame, *names: str) -> pl.Expr:
    return pl.coalesce(*(name for name in names if name in items.columns), _NO_TEXT)


def _as_first_imported(exported: pl.DataFrame) -> pl.DataFrame:
    """The rows of `catalog export`. Their paths become lists of levels, in which no comma is in doubt."""
    exported = from_text_cells(exported.drop(ROW)).with_columns(exported[ROW])
    levels = pl.struct(path=pl.col("category").str.split(" > ")).struct.json_encode().str.slice(len('{"path":'))
    known = (pl.col("attributes").str.json_path_match(f"$.{name}").alias(name) for name in ("title", *LINKS, *SLUGS))
    category = pl.when(pl.col("category").is_not_null()).then(levels.str.head(-1))
    return exported.select(ROW, "store", "item_id", *known, category=category, _attributes="attributes")


def _with_checked_ids(items: pl.DataFrame, store: Store) -> pl.DataFrame:
    item_id = pl.col("item_id")
    is_odd = ~item_id.str.contains(f"^{ITEM_ID}$")
    _refuse(items, item_id.str.contains(ROUNDED_ID), "was rounded by a spreadsheet: save IDs as text")
    _refuse(items, item_id.str.contains(r"^\d{1,3}(,\d{3})+$"), "has a thousands separator: save IDs as text")
    _refuse(items, is_odd & pl.col("link").is_null(), "is not an ID of up to 64 ASCII characters with no space")
    _refuse(items, item_id.str.contains("[/?#]") & pl.col("link").is_null(), f"fits in no URL of {store.name}")
    item_ids = store.normal_ids(items["item_id"])
    if len(odd := items.select(is_odd).to_series().arg_true()):
        item_ids = item_ids.clone().scatter(odd, list(map(_storable, item_ids.gather(odd))))
    _refuse(
        items, pl.lit(store.impossible_ids(item_ids)), f"is no ID that a URL of {store.name} could give ({store.id})"
    )
    return items.with_columns(item_ids)


def _refuse(items: pl.DataFrame, is_wrong: pl.Expr, problem: str) -> None:
    for row, item_id in items.filter(is_wrong).select(ROW, "item_id").head(1).iter_rows():
        raise BadInputError(f"row {row}: {item_id[:80]!r} {problem}; nothing was imported")


def _storable(item_id: str) -> str:
    """An item that is found by its link may have any ID, such as a long handle in another script."""
    escaped = quote(item_id, string.punctuation)
    return escaped if len(escaped) <= 64 else f"{escaped[:51]}-{hashlib.sha256(escaped.encode()).hexdigest()[:12]}"


def _attributes(items: pl.DataFrame) -> pl.Expr:
    if "_attributes" in items.columns:
        return pl.col("_attributes")
    # Each present value as `"name":"value"`, so that an absent column and an empty cell store the same.
    pairs = [
        pl.when(pl.col(name).is_not_null()).then(pl.struct(name).struct.json_encode().str.slice(1).str.head(-1))
        for name in sorted(set(items.columns) - set(OWN_COLUMNS))
    ]
    joined = pl.concat_str(pairs, separator=",", ignore_nulls=True)
    return pl.when(joined != "").then("{" + joined + "}")
