"""WooCommerce's product export. A variation has a row of its own, and no row says where its page is."""

from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
import polars as pl

from aislemap.formats.delimited import BATCH_ROWS
from aislemap.formats.feeds.category_cells import split_at_commas, unescaped
from aislemap.formats.feeds.cells import OTHER_LINKS, availability, gathered
from aislemap.formats.offers import amount, is_in_stock
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import ROW, Columns, read_batches

_OWN = {"type", "regular_price", "in_stock?", "visibility_in_catalog"}
TELLING = ["name", "categories", *_OWN]
_ALIASES = {
    "title": ("name",),
    "category": ("categories",),
    "brand": ("brands",),
    "price": ("regular_price",),
    "availability": ("in_stock?",),
    "slug": ("post_name",),
    "link": ("permalink", "url"),
    "description": ("short_description",),
    **dict.fromkeys(("item_id", "id", "type", "sku", "published", "tags", "parent", "sale_price"), ()),
}
# The letters that WordPress spells in ASCII though Unicode does not take them apart.
_LETTERS = {"ß": "s", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "×": "x"}
_GERMAN = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"}


def is_export(header: Collection[str]) -> bool:
    return "item_id" not in header and {"name", "categories"} <= set(header) and not _OWN.isdisjoint(header)


def products(path: Path, options: TableOptions) -> Iterator[pl.DataFrame]:
    """An item for each product, at the price of its cheapest variation, and in stock while any variation is."""
    rows = gathered(read_batches(path, Columns(["title", "category"], aliases=_ALIASES), options), _ALIASES)
    rows = rows.with_columns(
        id=pl.col("id").str.strip_suffix(".0"),
        is_variation=pl.col("type").str.contains("(?i)variation").fill_null(False),
        sells=is_in_stock(pl.col("availability")) & is_in_stock(pl.col("published")),  # 0 is private, -1 a draft
        price=amount(pl.coalesce("sale_price", "price")),
    )
    items = rows.filter(~pl.col("is_variation"))
    names = [items.select(ROW, parent=name).drop_nulls() for name in ("id:" + pl.col("id"), pl.col("sku"))]
    variations = (
        rows.filter("is_variation")
        .drop(ROW)
        .join(pl.concat(names), on="parent")
        .group_by(ROW)
        .agg(cheapest=pl.min("price"), any_sells=pl.any("sells"))
    )
    listed = {cell: _listed(cell) for cell in items["category"].unique().drop_nulls()}
    items = items.join(variations, on=ROW, how="left", maintain_order="left").with_columns(unescaped(items["title"]))
    yield from items.select(
        ROW,
        *("title", "description", "brand", "tags", "sku"),
        availability(pl.col("sells") & pl.col("any_sells").fill_null(True)),
        _other_links().alias(OTHER_LINKS),
        price=pl.coalesce("cheapest", "price").cast(pl.String),
        item_id=pl.coalesce("item_id", "id", "sku"),
        category=pl.col("category").replace_strict(listed, default=None, return_dtype=pl.String),
        link=pl.coalesce("link", "/product/" + pl.coalesce("slug", _slugs(pl.col("title")))),
    ).iter_slices(BATCH_ROWS)


def _listed(cell: str) -> str:
    return msgspec.json.encode([[path] for path in split_at_commas(cell)]).decode()


def _other_links() -> pl.Expr:
    """The link that needs no slug, and where a name has umlauts, the slug that a German site gives it."""
    title = pl.col("title").str.to_lowercase()
    german = pl.when(title.str.contains_any(list(_GERMAN))).then(_slugs(title.str.replace_many(_GERMAN)))
    return pl.concat_str("/?p=" + pl.col("id"), "/product/" + german, separator=" ", ignore_nulls=True)


def _slugs(titles: pl.Expr) -> pl.Expr:
    """As WordPress's sanitize_title makes them. Later products of the same name get -2, -3 and so on."""
    slug = (
        titles.str.to_lowercase()
        .str.replace_many(_LETTERS)
        .str.normalize("NFD")
        .str.replace_all(r"(\p{Latin})\p{Mn}+", "$1")
        .str.normalize("NFC")
        .str.replace_all(r"<[^>]*>|[^\w\s./\p{Pd}]", "")
        .str.replace_all(r"[\s./\p{Pd}]+", "-")
        .str.strip_chars("-")
    )
    place = pl.col("id").cast(pl.Int64, strict=False).fill_null(pl.col(ROW)).rank("ordinal").over(slug)
    return pl.when(place > 1).then(slug + "-" + place.cast(pl.String)).otherwise(slug)
