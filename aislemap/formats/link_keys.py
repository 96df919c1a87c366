"""Decides which item each link key of a store finds. Links that compete meet in a bucket, so few are held at once."""

from collections.abc import Iterable, Iterator
from typing import IO

import msgspec
import polars as pl

from aislemap.formats.links import MAX_KEY_BYTES, NamingParameters, taken_apart, with_domains
from aislemap.ports.stores import Store
from aislemap.spill import HashBuckets

_SLICE = 50_000
_ROWS_A_RANK = 1 << 48
_NO_TEXT = pl.lit(None, pl.String)


def link_items(store: Store, links: Iterable[pl.DataFrame], scratch: IO[bytes]) -> tuple[Store, Iterator[pl.DataFrame]]:
    """From `item_id` and `link`: the store with what the links tell of it, and each `key` with its `item_id`.

    A link is a URL or a path. Of items that share a page, as variants do, the first of the lowest `rank` stands for
    all. A column `category` helps to tell variants from different items whose links differ only in the query.
    """
    pages, queried, naming, authorities = HashBuckets(scratch), HashBuckets(scratch), NamingParameters(), set[str]()
    for urls in _urls(links):
        authorities.update(urls["authority"].unique())
        has_query = pl.col("with_query").is_not_null()
        pages.add(_pages(urls.filter(~has_query), pl.col("path")))
        crowded, others = naming.split_crowded(urls.filter(has_query).drop("authority"))
        pages.add(_pages(crowded, naming.keys(crowded)))
        queried.add(others.with_columns(hash=pl.col("path").hash()))
    store = with_domains(store, authorities)
    for urls in queried.parts():
        pages.add(_pages(urls, naming.keys(urls)))
    keys = (part.filter(pl.col("key").str.len_bytes() <= MAX_KEY_BYTES) for part in _keys(pages, HashBuckets(scratch)))
    return msgspec.structs.replace(store, link_parameters=sorted({*store.link_parameters, *naming.names})), keys


def _urls(links: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    done = 0
    for part in (part for batch in links for part in batch.drop_nulls("link").iter_slices(_SLICE)):
        rank = pl.col("rank") if "rank" in part.columns else pl.lit(0)
        own = part.select(
            "item_id",
            category=pl.col("category") if "category" in part.columns else _NO_TEXT,
            order=rank.cast(pl.Int64) * _ROWS_A_RANK + pl.int_range(done, done + part.height),
        )
        done += part.height
        yield taken_apart(part["link"]).hstack(own)


def _pages(urls: pl.DataFrame, keys: pl.Series | pl.Expr) -> pl.DataFrame:
    pages = urls.select("item_id", "slug", "order", key=keys).filter(pl.col("key") != "")
    return _firsts(pages.with_columns(hash=pl.col("key").hash()))


def _firsts(pages: pl.DataFrame) -> pl.DataFrame:
    if pages["hash"].n_unique() == pages.height:
        return pages
    return pages.sort("order").filter(pl.col("hash").is_first_distinct())


def _keys(pages: HashBuckets, slugs: HashBuckets) -> Iterator[pl.DataFrame]:
    """The pages, and then each slug that is one item's and no page's."""
    for part in map(_firsts, pages.parts()):
        yield part.select("key", "item_id")
        by_path = part.filter(pl.col("slug").is_not_null(), ~pl.col("key").str.contains("?", literal=True))
        slugs.add(_unrivalled(by_path.select(pl.col("slug").hash().alias("hash"), "item_id", key="slug")))
        slugs.add(part.select("hash", item_id=_NO_TEXT, key=_NO_TEXT))
    for part in slugs.parts():
        yield _unrivalled(part).drop_nulls("item_id").select("key", "item_id")


def _unrivalled(claims: pl.DataFrame) -> pl.DataFrame:
    """A row for each `hash`, with no item if its claims differ."""
    if claims["hash"].n_unique() == claims.height:
        return claims
    claims = claims.filter(pl.struct("hash", "item_id").hash().is_first_distinct())
    alone = pl.when(pl.col("hash").is_unique()).then("item_id")
    return claims.with_columns(item_id=alone).filter(pl.col("hash").is_first_distinct())
