"""Labels for the rows that have no category: the one that the item has already, or else one that its title tells."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA, LocalLabeler, attribute
from aislemap.ports.taxonomy import StorePath

Guess = Callable[[Iterable[pl.DataFrame], pl.Series], pl.Series]
"""From batches of examples (store, title, label) and titles, each title's label or null."""

LabelPaths = Callable[[list[StorePath]], pl.DataFrame]
"""Gives each path's store and LABEL_SCHEMA."""

INFERRED = "inferred"


def labelled(
    rows: pl.DataFrame, examples: Iterable[pl.DataFrame], labeler: LocalLabeler, guess: Guess, label_paths: LabelPaths
) -> pl.DataFrame:
    """The rows with LABEL_SCHEMA, null where nothing is sure enough, and with INFERRED."""
    rows = pl.concat(_with_stored_labels(items, labeler) for items in rows.partition_by("store"))
    is_open = pl.col("title").is_not_null() & (pl.col("label").is_null() | pl.col(INFERRED))
    asked = rows.filter(is_open).select("store", "item_id", "title")
    if asked.height:
        guessed = asked.with_columns(category=guess(examples, asked["title"])).drop_nulls("category")
        counts = Counter(guessed.select("store", "category").iter_rows())
        labels = label_paths([StorePath(store, category, count) for (store, category), count in counts.items()])
        guessed = guessed.join(labels, on=["store", "category"]).with_columns(pl.lit(True).alias(INFERRED))
        rows = rows.update(guessed, on=["store", "item_id"])
    return rows.with_columns(attributes=pl.when(INFERRED).then(_marked(pl.col("attributes"))).otherwise("attributes"))


def stored_examples(labeler: LocalLabeler) -> Iterator[pl.DataFrame]:
    """The catalogue's items, but for those whose own category is a guess."""
    for store in labeler.stores():
        for items in labeler.items(store):
            known = items.filter(attribute(INFERRED).is_null())
            yield known.select(pl.lit(store).alias("store"), "item_id", attribute("title"), "label")


def _with_stored_labels(items: pl.DataFrame, labeler: LocalLabeler) -> pl.DataFrame:
    store, item_ids = items["store"][0], items["item_id"]
    stored = labeler.attributes_of(store, item_ids).to_frame("attributes").select(attribute(INFERRED).is_not_null())
    return items.hstack(labeler.look_up(store, item_ids).select(LABEL_SCHEMA.names())).hstack(stored)


def _marked(attributes: pl.Expr) -> pl.Expr:
    return attributes.str.head(-1) + f',"{INFERRED}":"true"}}'
