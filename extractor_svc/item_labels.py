"""Finds items in the catalogue by their links."""

import polars as pl

from aislemap.formats import links
from aislemap.ports.labeler import Labeler
from aislemap.ports.stores import Store

_MAX_WAITING_BYTES = 256
_FILE = r"\.(?:css|js|map|json|oembed|xml|txt|pdf|jpe?g|png|gif|webp|avif|svg|ico|woff2?|ttf|mp4|webm)$"
_ITEM_PAGE = f"{links.PRODUCT_FOLDER}[^/]+$"
_ITEM_DATA = rf"({links.PRODUCT_FOLDER}[^/]+)\.(?:js|json|oembed)$"  # Shopify's pages fetch these
_ADD_TO_CART, _POST_ID = "add-to-cart=", "p"  # WooCommerce's parameters for one ID


def look_up(labeler: Labeler, store: str, item_ids: pl.Series) -> pl.DataFrame:
    """`item_id` and the label of each waiting item. A link key gives way to the catalogue's ID, once that has one."""
    is_key = item_ids.str.starts_with("/")
    wanted = item_ids.to_frame("item_id").with_row_index("row")
    by_id, by_key = wanted.filter(~is_key), wanted.filter(is_key)
    found = by_id.hstack(labeler.look_up(store, by_id["item_id"]))
    if by_key.is_empty():
        return found.drop("row")
    linked = labeler.look_up_links(store, by_key["item_id"])
    linked = linked.with_columns(pl.col("item_id").fill_null(by_key["item_id"]), row=by_key["row"])
    return pl.concat([found, linked.select(found.columns)]).sort("row").drop("row")


def linked_items(labeler: Labeler, store: Store, urls: pl.Series) -> pl.DataFrame:
    """`row`, `kind`, `item_id` and the label, of the URLs that name an item.

    A page that is plainly an item's, but that the catalogue lacks, has its link key for an ID.
    """
    pages, found = _pages(store, urls), []

    def without_found(keys: pl.Series) -> pl.DataFrame:
        keyed = pages.with_columns(key=keys)
        asked = keyed.drop_nulls("key")
        items = labeler.look_up_links(store.name, asked["key"])
        is_found = items["item_id"].is_not_null()
        found.append(asked.select("row", "kind").hstack(items).filter(is_found))
        return pl.concat([keyed.filter(keys.is_null()), asked.filter(~is_found)])

    for name in store.link_parameters:
        pages = without_found(links.parameter_keys(pages["url"], name))
    pages = without_found(pages["path"])
    distinct = pages["path"].unique()
    pages = without_found(pages["path"].replace(distinct, links.slug_keys(distinct)))
    key = pl.col("key")
    waiting = pages.filter(
        pl.col("kind") == "view",
        pl.col("path").str.contains(_ITEM_PAGE),
        key.str.starts_with(links.PRODUCTS) & (key.str.len_bytes() <= _MAX_WAITING_BYTES),
    )
    return pl.concat([*found, waiting.select("row", "kind", item_id=key)], how="diagonal")


def _pages(store: Store, urls: pl.Series) -> pl.DataFrame:
    """`row`, `kind`, and the `url` and `path` of the page that each request is about. Files are left out."""
    kinds = pl.repeat("view", len(urls), eager=True)
    if _POST_ID in store.link_parameters and len(carts := urls.str.contains(f"[?&]{_ADD_TO_CART}").arg_true()):
        urls = urls.clone().scatter(carts, f"/?{_POST_ID}=" + urls.gather(carts).str.extract(f"{_ADD_TO_CART}([^&]*)"))
        kinds.scatter(carts, "cart")
    pages = pl.DataFrame({"url": urls, "path": links.paths_of(urls), "kind": kinds}).with_row_index("row")
    is_file, path = pages["path"].str.contains(_FILE), pl.col("path")
    if not is_file.any():
        return pages
    calls = pages.filter(is_file).filter(path.str.contains(_ITEM_DATA))
    return pl.concat(
        [pages.filter(~is_file), calls.with_columns(path.str.replace(_ITEM_DATA, "$1"), kind=pl.lit("call"))]
    )
