"""Shopify's product export, under its older and newer headers. It has a row for each variant and image."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from aislemap.formats.delimited import BATCH_ROWS
from aislemap.formats.feeds.cells import availability, gathered, google_path
from aislemap.formats.offers import amount
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import ROW, Columns, read_batches

_HANDLES = {"handle", "url_handle"}
_OWN = {"vendor", "option1_name", "option1_value", "variant_price", "variant_sku", "body_(html)", "product_category"}
TELLING = [*_HANDLES, *_OWN]
_ALIASES = {
    "handle": ("url_handle",),
    "description": ("body_(html)",),
    "brand": ("vendor",),
    "category": ("product_category", "standardized_product_type", "standard_product_type"),
    "type": ("custom_product_type",),
    "google_category": ("google_shopping_/_google_product_category",),
    "published": ("published_on_online_store",),
    "sku": ("variant_sku",),
    "price": ("variant_price",),
    "inventory_tracker": ("variant_inventory_tracker",),
    "inventory_quantity": ("variant_inventory_qty",),
    "inventory_policy": ("variant_inventory_policy", "continue_selling_when_out_of_stock"),
    **dict.fromkeys(("item_id", "title", "tags", "status"), ()),
}


def is_export(header: Collection[str]) -> bool:
    return "item_id" not in header and not _HANDLES.isdisjoint(header) and not _OWN.isdisjoint(header)


def products(path: Path, options: TableOptions) -> Iterator[pl.DataFrame]:
    """An item for each product, at the price of its cheapest variant, and in stock while any variant is."""
    columns = Columns(["handle", "title"], aliases=_ALIASES)
    rows = gathered(map(_tracked_unless_said, read_batches(path, columns, options)), _ALIASES)
    is_sold_out = (
        pl.col("inventory_tracker").is_not_null()
        & (pl.col("inventory_quantity").cast(pl.Float64, strict=False) <= 0)
        & ~_says("inventory_policy", "continue", "true")
    ).fill_null(False)
    is_variant = pl.any_horizontal(pl.col("price", "sku", "inventory_quantity").is_not_null())
    described = ("item_id", "title", "description", "brand", "category", "type", "google_category", "tags", "sku")
    grouped = (
        rows.with_columns(
            handle=pl.col("handle").str.normalize("NFC"),
            sku=pl.col("sku").str.strip_prefix("'"),  # by which Shopify keeps a spreadsheet from reading a number
            sells=is_variant & ~is_sold_out,
            is_sold_out=is_sold_out,
            is_hidden=_says("published", "false") | _says("status", "draft", "archived"),
            price=amount(pl.col("price")),
        )
        .group_by("handle", maintain_order=True)
        .agg(
            pl.first(ROW),
            pl.col(described).first(ignore_nulls=True),
            pl.min("price"),
            pl.any("sells", "is_sold_out", "is_hidden"),
        )
    )
    category = pl.when(~_says("category", "uncategorized")).then("category")
    yield from grouped.select(
        ROW,
        *("title", "description", "brand", "type", "tags", "sku"),
        availability(~pl.col("is_hidden") & (pl.col("sells") | ~pl.col("is_sold_out"))),
        price=pl.col("price").cast(pl.String),
        item_id=pl.coalesce("item_id", "handle"),
        category=pl.coalesce(category, "type", google_path("google_category")),
        link="/products/" + pl.col("handle"),
    ).iter_slices(BATCH_ROWS)


def _tracked_unless_said(rows: pl.DataFrame) -> pl.DataFrame:
    """An empty tracker means that the quantity is not kept up; with no such column, it is all there is to go by."""
    return rows if "inventory_tracker" in rows.columns else rows.with_columns(inventory_tracker=pl.lit("shopify"))


def _says(column: str, *words: str) -> pl.Expr:
    return pl.col(column).str.to_lowercase().is_in(words).fill_null(False)
