"""Reads the files that shops already have into one kind of table: `item_id`, `category`, `link` and attributes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from aislemap.formats import tables
from aislemap.formats.delimited import Cells
from aislemap.formats.feeds import rss, shopify, woocommerce
from aislemap.formats.feeds.cells import google_path
from aislemap.formats.table_options import AS_IS, TableOptions

_GOOGLE_CATEGORY = "google_product_category"
_ALIASES = {
    "item_id": ("id", "sku", "product_id", "asin"),
    "category": ("product_type", "categories", "product_category", "category_path"),
    **dict.fromkeys(("store", "title", "description", "link", "slug", "price", "availability", _GOOGLE_CATEGORY), ()),
}


def read_feed(path: Path, options: TableOptions = AS_IS) -> Iterator[pl.DataFrame]:
    """A Google Merchant feed, Shopify's or WooCommerce's export, or any table of items."""
    merchant = tables.Columns(["item_id"], aliases=_ALIASES)
    if rss.is_xml(path):
        records = _read_ahead(tables.record_batches(rss.items(path, options.encoding)))
        return map(_with_category, tables.named_batches(path, lambda _: records, merchant, options))
    header = tables.header_of(path, [*_ALIASES, "id", *shopify.TELLING, *woocommerce.TELLING], options.encoding)
    if shopify.is_export(header):
        return shopify.products(path, options)
    if woocommerce.is_export(header):
        return woocommerce.products(path, options)
    columns = merchant if _GOOGLE_CATEGORY in header else merchant._replace(optional=["category"])
    return map(_with_category, tables.read_batches(path, columns, options))


def _read_ahead(batches: Iterator[Cells]) -> Iterator[Cells]:
    """Parsing XML takes one core, and the caller's work on the batch before can have another."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def _with_category(items: pl.DataFrame) -> pl.DataFrame:
    """Google's category stands in for the shop's own."""
    if _GOOGLE_CATEGORY not in items.columns:
        return items
    return items.with_columns(category=pl.coalesce(pl.col("^category$"), google_path(_GOOGLE_CATEGORY)))
