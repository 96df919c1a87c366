"""WooCommerce's product export. A variation has a row of its own, and no row says where its page is."""

from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
import polars as pl

from aislemap.formats.delimited import BATCH_ROWS
from aislemap.formats.feeds.category_cells import split_at_commas, unescaped
from aislemap.formats.feeds.cells import OTHER_LINKS, availability, gathered
from aislemap.formats.offers import amount, is_in_stock
from aislemap.formats.spreadsheets import from_text_cells
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import ROW, Columns, read_batches

# The export's headers are in the shop's language: here English, German, French and Spanish.
_ALIASES = {
    "title": ("name", "nom", "nombre"),
    "category": ("categories", "kategorien", "catégories", "categorías", "categorias"),
    "type": ("typ", "tipo"),
    "sku": ("artikelnummer", "ugs"),
    "published": ("veröffentlicht", "publié", "publicado"),
    "brand": ("brands", "marken", "marques", "marcas"),
    "tags": ("schlagwörter", "étiquettes", "etiquetas"),
    "parent": ("übergeordnetes_produkt", "superior"),
    "price": ("regular_price", "regulärer_preis", "tarif_régulier", "precio_normal"),
    "sale_price": ("angebotspreis", "tarif_promo", "precio_rebajado"),
    "availability": ("in_stock?", "vorrätig?", "en_stock_?", "¿existencias?", "¿en_inventario?"),
    "description": ("short_description", "kurzbeschreibung", "description_courte", "descripción_corta"),
    "slug": ("post_name",),
    "link": ("permalink", "url"),
    **dict.fromkeys(("item_id", "id"), ()),
}
_OWN = ("type", *_ALIASES["type"], *_ALIASES["price"], *_ALIASES["availability"], "visibility_in_catalog")
_SIGNS = (_ALIASES["title"], _ALIASES["category"], _OWN)
TELLING = [header for headers in _SIGNS for header in headers]
# The letters that WordPress spells in ASCII though Unicode does not take them apart.
_LETTERS = {"ß": "s", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "×": "x"}
_GERMAN = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"}


def is_export(header: Collection[str]) -> bool:
    return "item_id" not in header and all(set(headers) & set(header) for headers in _SIGNS)


def products(path: Path, options: TableOptions) -> Iterator[pl.DataFrame]:
    """An item for each product, at the price of its cheapest variation, and in stock while any variation is."""
    rows = gathered(read_batches(path, Columns(["title", "category"], aliases=_ALIASES), options), _ALIASES)
    coded = pl.col("id", "type", "sku", "parent").str.normalize("NFKC")  # an East Asian keyboard types them full-width
    rows = from_text_cells(rows).with_columns(coded)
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
        .agg(cheapest=pl.min("price"), any_sells=pl.any("sells"), variation_links=("/?p=" + pl.col("id")).str.join(" "))
    )
    listed = {cell: _listed(cell) for cell in items["category"].unique().drop_nulls()}
    items = items.join(variations, on=ROW, how="left", maintain_order="left").with_columns(unescaped(items["title"]))
    items = items.with_columns(slug=pl.coalesce("slug", _slugs(pl.col("title"))))
    yield from items.select(
        ROW,
        *("title", "description", "brand", "tags", "sku"),
        availability(pl.col("sells") & pl.col("any_sells").fill_null(True)),
        _other_links().alias(OTHER_LINKS),
        price=pl.coalesce("cheapest", "price").cast(pl.String),
        item_id=pl.coalesce("item_id", "id", "sku"),
        category=pl.col("category").replace_strict(listed, default=None, return_dtype=pl.String),
        link=pl.coalesce("link", "/product/" + pl.col("slug")),
    ).iter_slices(BATCH_ROWS)


def _listed(cell: str) -> str:
    return msgspec.json.encode([[path] for path in split_at_commas(cell)]).decode()


def _other_links() -> pl.Expr:
    """Those of plain permalinks and of variations, and where a name has umlauts, the slug that a German site gives."""
    title = pl.col("title").str.to_lowercase()
    german = pl.when(title.str.contains_any(list(_GERMAN))).then(_slugs(title.str.replace_many(_GERMAN)))
    plain = "/?p=" + pl.col("id"), "/?product=" + pl.col("slug")
    return pl.concat_str(*plain, "variation_links", "/product/" + german, separator=" ", ignore_nulls=True)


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
