"""Documents to index: from a user's table, the catalogue, or the pages that were visited."""

from collections.abc import Iterator

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.delimited import BATCH_ROWS
from recommender_svc.search.index import Documents
from recommender_svc.sources import Sources


def from_table(table: pl.DataFrame) -> Documents:
    if "id" not in table.columns or not {"title", "text"} & set(table.columns):
        raise BadInputError("documents need an id, and a title or a text")
    if (nameless := table.filter(pl.col("id").is_null())).height:
        place = f" on line {nameless[tables.ROW][0]}" if tables.ROW in table.columns else ""
        raise BadInputError(f"the document{place} has no id")
    table = table.with_columns(tables.whole_ids(table["id"]))
    columns = (table.get_column(name, default=None) for name in ("id", "title", "text", "category"))
    return Documents(*([""] * table.height if texts is None else texts.fill_null("").to_list() for texts in columns))


def of_catalog(catalog: pl.DataFrame) -> Iterator[Documents]:
    """An item is found by its title and brand, and by its store's path and its label."""
    shape = pl.Struct(dict.fromkeys(("title", "name", "brand", "description"), pl.String))
    for items in catalog.iter_slices(BATCH_ROWS):
        items = items.with_columns(pl.col("attributes").str.json_decode(shape)).unnest("attributes")
        path = pl.when(pl.col("category") != pl.col("label")).then("category")
        text = pl.concat_str("brand", "description", "label", path, separator=" ", ignore_nulls=True)
        yield from_table(items.select("id", title=pl.coalesce("title", "name"), text=text, category="label"))


def of_pages(sources: Sources) -> Documents:
    """Only pages that a crowd visited, by their name and label."""
    pages = sources.history("pages").group_by("item").agg(pl.col("subscriber").n_unique(), pl.last("title"))
    pages = pages.filter(pl.col("subscriber") >= sources.crowd).sort("item")
    return from_table(pages.select(id="item", title="item", text="title", category="title"))
