"""Who viewed what, in which session, by the events and live actions."""

from datetime import timedelta

import numpy as np
import polars as pl

from aislemap.formats.categories import LEVEL_SEPARATOR
from aislemap.ordering import stable_order
from aislemap.ports.profile import ACTION_SCHEMA
from aislemap.ports.recommender import Level
from recommender_svc.nextstep.views import Views
from recommender_svc.offers import key_of

SESSION_GAP = timedelta(minutes=30)
SAME_VIEW = timedelta(seconds=30)
KEEPING_ACTIONS = ("save", "print", "favourite", "cart", "purchase")
COLUMNS = ("subscriber", "session", "item", "title", "weight", "stored_at", "place")
"""Of a history: a row a view, by session and time. Sessions are numbered by their start, and `place` by time."""


def view_weight(dwell: pl.Expr, kept: pl.Expr) -> pl.Expr:
    """The published weights: 5% more from 30 s, 10% from 60 s, and 10% again for a save, print or favourite."""
    bands = (dwell >= 30).cast(pl.Float64) + (dwell >= 60).cast(pl.Float64)
    return (1 + bands.fill_null(0) / 20) * (1 + kept.fill_null(False).cast(pl.Float64) * 2 / 20)


def _records(events: pl.LazyFrame, actions: list[pl.DataFrame], level: Level, depth: int) -> pl.LazyFrame:
    """Events and live actions as one table. An impression in a list is no view, and nor is a search."""
    key = key_of(pl.col("store"), pl.col("item_id"))
    logged = events.filter(pl.col("kind") != "list").select(
        "subscriber",
        "label",
        "kind",
        time="start",
        key=key,
        page=pl.coalesce(key, "store"),
        dwell=pl.lit(None, pl.Float64),
        order=pl.coalesce("order_id", pl.col("start").dt.epoch().cast(pl.String)),
        stored_at="labelled_at",
    )
    live = pl.concat([ACTION_SCHEMA.to_frame(), *actions]).lazy().filter(pl.col("action") != "search")
    live = live.select(
        "subscriber",
        "label",
        kind="action",
        time="time",
        key=key,
        page="page",
        dwell="dwell_seconds",
        order="session",
        stored_at="time",
    )
    label = pl.col("label").str.split(LEVEL_SEPARATOR).list.head(depth).list.join(LEVEL_SEPARATOR)
    item = {"items": pl.col("key"), "pages": pl.col("page"), "categories": label if depth else pl.col("label")}[level]
    title = pl.lit("") if level == "categories" else pl.col("label").fill_null("")
    return pl.concat([logged, live]).with_columns(item=item, title=title).filter(pl.col("item") != "")


def own_orders(events: pl.LazyFrame, actions: list[pl.DataFrame], level: Level, depth: int) -> pl.DataFrame:
    """A purchase with no order ID goes with the subscriber's others of that instant, or if live, of that session."""
    bought = _records(events, actions, level, depth).filter(kind="purchase")
    bought = bought.with_columns(
        pl.col("stored_at").dt.epoch("s"), session=pl.struct("subscriber", "order"), weight=1.0
    )
    return in_order(bought.collect()).select(COLUMNS)


def own_history(events: pl.LazyFrame, actions: list[pl.DataFrame], level: Level, depth: int) -> pl.DataFrame:
    """A view counts once, however many calls or actions came with it."""
    rows = _records(events, actions, level, depth).with_columns(kept=pl.col("kind").is_in(KEEPING_ACTIONS))
    texts = rows.select("subscriber", "time", "dwell", "kept", "stored_at", "item", "title").collect().rechunk()
    # Sorting and grouping run on hashes and row numbers: moving the texts along would take several times as long.
    numbers = texts.lazy().with_row_index("row").with_columns(pl.col("subscriber", "item").hash()).drop("title")
    gap, someone_else = pl.col("time").diff(), pl.col("subscriber").ne_missing(pl.col("subscriber").shift())
    # Among categories a step is a move to another, so that rules and paths are not drowned in staying put.
    same = pl.col("item").eq_missing(pl.col("item").shift())
    if level != "categories":
        same &= (gap < SAME_VIEW) | pl.col("kept")
    views = (
        numbers.sort("subscriber", "time", "item")
        .with_columns(session=(someone_else | (gap > SESSION_GAP)).cum_sum())
        .with_columns(view=(~same | pl.col("session").ne_missing(pl.col("session").shift())).cum_sum().set_sorted())
        .group_by("view", maintain_order=True)
        .agg(pl.first("row", "session", "time"), pl.max("dwell", "kept"), pl.min("stored_at"))
    )
    # A log has no dwell, so the time until the session's next view stands for it.
    stayed = pl.when(pl.col("session") == pl.col("session").shift(-1)).then(gap.shift(-1).dt.total_seconds())
    weight = view_weight(pl.coalesce("dwell", stayed), pl.col("kept"))
    ordered = in_order(
        views.select("row", "session", "time", pl.col("stored_at").dt.epoch("s"), weight=weight).collect()
    )
    return ordered.hstack(texts.select("subscriber", "item", "title")[ordered["row"]]).select(COLUMNS)


def in_order(views: pl.DataFrame) -> pl.DataFrame:
    views = views.sort("time", maintain_order=True).with_row_index("place")
    views = views.with_columns(session=pl.col("place").min().over("session"))
    return views[stable_order(views["session"].to_numpy())].with_columns(pl.col("session").rle_id())


def as_views(history: pl.DataFrame) -> Views:
    items = history.select("item", "title").unique("item", keep="last").sort("item")
    # Numbered through their hashes, as an Enum of a million takes seconds to make.
    subscribers = history["subscriber"].drop_nulls()
    pseudonyms = subscribers.filter(subscribers.hash().is_first_distinct()).sort()
    session = pl.col("session").rle_id().cast(pl.Int64)
    columns = history.select(
        pl.col("item").cast(pl.Enum(items["item"])).to_physical().cast(pl.Int64),
        session,
        pl.col("subscriber")
        .hash()
        .replace_strict(pseudonyms.hash(), np.arange(len(pseudonyms)), default=None, return_dtype=pl.Int64)
        .fill_null(len(pseudonyms) + session),
        "weight",
        "stored_at",
    )
    arrays = (np.asarray(column.to_numpy()) for column in columns)
    return Views(items["item"].to_list(), items["title"].to_list(), pseudonyms.to_list(), *arrays)
