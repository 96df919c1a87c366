"""Finds items in the catalogue by their links."""

from urllib.parse import unquote

import polars as pl

from aislemap.formats import links
from aislemap.ports.labeler import Labeler
from aislemap.ports.stores import Store
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import VERDICT
from extractor_svc.distinct import once_each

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

    def by_key(keys: pl.Series) -> pl.DataFrame:
        asked = keys.to_frame("key").with_row_index("row").drop_nulls()
        return asked.select("row").hstack(labeler.look_up_links(store.name, asked["key"])).drop_nulls("item_id")

    def by_path(paths: pl.Series) -> pl.DataFrame:
        exact = by_key(paths)
        rest = _without(paths.to_frame("path").with_row_index("row"), exact["row"])
        slugs = links.slug_keys(rest["path"])
        by_slug = by_key(slugs)
        slug = pl.col("item_id")
        waiting = _without(rest.with_columns(item_id=slugs), by_slug["row"]).filter(
            pl.col("path").str.contains(_ITEM_PAGE),
            slug.str.starts_with(links.PRODUCTS) & (slug.str.len_bytes() <= _MAX_WAITING_BYTES),
        )
        by_slug = by_slug.with_columns(row=rest["row"].gather(by_slug["row"]))
        return pl.concat([exact, by_slug, waiting.drop("path")], how="diagonal")

    def of_pages(items: pl.DataFrame) -> pl.DataFrame:
        return pages.select("row", "kind")[items["row"]].hstack(items.drop("row"))

    for name in store.link_parameters:
        found.append(of_pages(items := by_key(links.parameter_keys(pages["url"], name))))
        pages = _without(pages, items["row"])
    named = pl.concat([*found, of_pages(once_each(pages["path"], by_path))])
    # A script that lies among the items' pages is no missing item.
    return named.filter((pl.col("kind") != "call") | ~pl.col("item_id").str.starts_with("/"))


def with_slugs_judged(items: pl.DataFrame, sensitivity: Sensitivity) -> pl.DataFrame:
    """An item that the catalogue lacks has no stored verdict, and unlike an ID, its slug says what it is."""
    keys = items["item_id"].filter(items["item_id"].str.starts_with("/")).unique()
    if keys.is_empty():
        return items
    words = pl.Series([unquote(key.removeprefix(links.PRODUCTS)) for key in keys]).str.replace_all("[-_+]", " ")
    verdict = pl.col("item_id").replace_strict(keys, sensitivity.topics_in_texts(words), default=pl.col(VERDICT))
    return items.with_columns(verdict.alias(VERDICT))


def _without(rows: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(positions, False))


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
