"""Catalogue imports, each into a new home, and categories inferred from titles. The part `label` imports 20 million.

The feeds are synthetic: titles of six words from real ones, 500 categories, and a link for each item. Inference learns
from nine tenths of the shops in the MWPD 2020 titles and labels the other shops' titles, for three tenths in turn.
Its weights and its margin were set on these same titles, so expect a little less elsewhere.
"""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from aislemap import Client
from aislemap.formats.tables import read_table
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.taxonomy import open_taxonomy
from benchmarks.figures import AISLEMAP, Figure, aislemap, duration, timed
from benchmarks.label import measured
from benchmarks.servers import served
from labeler_svc.inference import inferred_labels

HOST = "shop.example"
_TITLES = "products/titles-en.tsv.gz"
_FOLDS, _SCORED_FOLDS = 10, 3
_RSS_ITEM = (
    "<item><g:id>{}</g:id><title>{}</title><link>{}</link><g:price>{}</g:price>"
    "<g:availability>{}</g:availability><g:product_type>{}</g:product_type></item>"
)


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    words = title_words(data)
    for count in (10_000, 1_000_000):
        yield from _feeds(items(words, count), scratch / f"feeds{count}")
    for count in (10_000, 100_000):
        for platform, table in exports(items(words, count)).items():
            table.write_csv(path := scratch / "export.csv")
            what = f"`catalog import`, a {platform} export of {count:,} items"
            yield imported(what, scratch / f"{platform}{count}", path, "--store", HOST)
    yield _inference(read_table(data / _TITLES), scratch / "inference")


def title_words(data: Path) -> pl.Series:
    return read_table(data / _TITLES)["title"].str.extract_all("[A-Za-z]{3,}").explode().drop_nulls()


def items(words: pl.Series, count: int) -> pl.DataFrame:
    random, number = np.random.default_rng(0), pl.int_range(count).shuffle(0)
    title = pl.concat_str([words.gather(random.integers(len(words), size=count)) for _ in range(6)], separator=" ")
    return pl.select(id=(number + 10**9).cast(pl.String), title=title, number=number).select(
        "id",
        "title",
        link=f"https://{HOST}/products/" + pl.col("title").str.to_lowercase().str.replace_all(" ", "-"),
        price=pl.format("{}.99 USD", pl.col("number") % 200),
        availability=pl.lit("in stock"),
        product_type=pl.format("Goods {} > Shelf {}", pl.col("number") % 20, pl.col("number") % 500),
    )


def with_ids(feed: pl.DataFrame) -> pl.DataFrame:
    return feed.select(store=pl.lit("jd"), item_id="id", category="product_type", title="title")


def exports(feed: pl.DataFrame) -> dict[str, pl.DataFrame]:
    title, price, category = pl.col("title"), pl.col("price").str.strip_suffix(" USD"), pl.col("product_type")
    shopify = {"Handle": "item-" + pl.col("id"), "Title": title, "Product Category": category}
    shopify |= {"Variant SKU": pl.col("id"), "Variant Price": price, "Status": pl.lit("active")}
    woocommerce = {"ID": pl.col("id"), "Type": pl.lit("simple"), "SKU": "s" + pl.col("id"), "Name": title}
    woocommerce |= {"In stock?": pl.lit(1), "Regular price": price, "Categories": category}
    return {"Shopify": feed.select(**shopify), "WooCommerce": feed.select(**woocommerce)}


def write_rss(feed: pl.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        file.write(b'<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
        feed.select(pl.format(_RSS_ITEM, *feed.columns)).write_csv(file, include_header=False, quote_style="never")
        file.write(b"</channel></rss>")


def imported(what: str, home: Path, *arguments: object) -> Figure:
    seconds, megabytes = measured([AISLEMAP, "catalog", "import", *arguments], home)
    return Figure(what, f"{duration(seconds)}, {megabytes:,} MB")


def _feeds(feed: pl.DataFrame, folder: Path) -> Iterator[Figure]:
    folder.mkdir()
    size, home = f"{feed.height:,} items", folder / "rss"
    with_ids(feed).write_csv(folder / "items.csv")
    write_rss(feed, folder / "feed.xml")
    yield imported(f"`catalog import`, {size} with titles", folder / "table", folder / "items.csv")
    yield imported(f"`catalog import`, a Merchant RSS feed of {size}", home, folder / "feed.xml", "--store", HOST)

    labeler, keys = open_labeler(Settings(home, {})), feed["link"].str.strip_prefix(f"https://{HOST}")
    by_link, by_id = (timed(partial(call, HOST, asked), 3) for call, asked in (
        (labeler.look_up_links, keys), (labeler.look_up, feed["id"])
    ))  # fmt: skip
    yield Figure(f"Looking {size} up by link, embedded", duration(by_link), f"by ID {duration(by_id)}", by_id / by_link)
    removal = partial(aislemap, home, "catalog", "remove", HOST, stdin=" ".join(feed["id"].head(1000)))
    yield Figure(f"`catalog remove`, 1,000 of {size}", duration(timed(removal)))
    with served(home, folder, "labeler") as server, Client(labeler=server.endpoint) as client:
        kept = with_ids(feed.head(feed.height // 5)).drop("store")
        seconds = timed(partial(client.labeler.import_items, kept, store=HOST, replace=True))
    yield Figure(f"An import that replaces {size} by a fifth of them, client and gRPC", duration(seconds))


def _inference(titles: pl.DataFrame, home: Path) -> Figure:
    shops = titles["url"].str.extract(r"//[^/]*?([^./]+\.[^./]+)(?:/|$)")
    folds = np.array([zlib.crc32(shop.encode()) % _FOLDS for shop in shops.fill_null("")])
    titles = titles.with_columns(label=pl.concat_str("gpc1", "gpc2", "gpc3", separator=" > "))
    embed = open_taxonomy(Settings(home, {})).embed_titles
    guessed = pl.concat(
        asked.with_columns(guess=inferred_labels([titles.filter(folds != fold)], asked["title"], embed))
        for fold, asked in enumerate(titles.filter(folds == fold) for fold in range(_SCORED_FOLDS))
    )
    exact = (guessed["guess"] == guessed["label"]).sum() / guessed.height
    holds = (guessed["label"] + " > ").str.starts_with(guessed["guess"] + " > ").drop_nulls()
    return Figure(
        f"Categories of {guessed.height:,} titles of other shops, among 280",
        f"{exact:.1%} get the right leaf; {len(holds) / guessed.height:.1%} get an answer, "
        f"{holds.sum() / len(holds):.1%} of them right or an ancestor",
    )
