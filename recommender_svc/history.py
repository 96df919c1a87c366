"""Who viewed what, in which session: from the events and live actions, or from a user's table."""

import time
from collections.abc import Callable
from datetime import timedelta

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.categories import LEVEL_SEPARATOR
from aislemap.formats.times import read_times
from aislemap.ports.profile import ACTION_SCHEMA
from aislemap.ports.recommender import Level
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.storage.events import TIME
from recommender_svc.nextstep.views import Views
from recommender_svc.ragged import stable_order

SESSION_GAP = timedelta(minutes=30)
SAME_VIEW = timedelta(seconds=30)
KEEPING_ACTIONS = ("save", "print", "favourite")
NO_VALUE = ("", "-", "n/a", "#n/a", "na", "nan", "null", "none")
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y", "x", "是"), ("0", "0.0", "false", "f", "no", "n", "否")
_FLAGS = ("save", "saved", "print", "printed", "favourite", "favorite", "favourites", "favorites")
COLUMNS = ("subscriber", "session", "item", "title", "weight", "stored_at", "place")
"""Of a history: a row a view, by session and time. Sessions are numbered by their start, and `place` by time."""


def view_weight(dwell: pl.Expr, kept: pl.Expr) -> pl.Expr:
    """The published weights: 5% more from 30 s, 10% from 60 s, and 10% again for a save, print or favourite."""
    bands = (dwell >= 30).cast(pl.Float64) + (dwell >= 60).cast(pl.Float64)
    return (1 + bands.fill_null(0) / 20) * (1 + kept.fill_null(False).cast(pl.Float64) * 2 / 20)


def item_key(store: pl.Expr, item_id: pl.Expr) -> pl.Expr:
    return pl.concat_str(store, item_id, separator=":")


def own_history(events: pl.LazyFrame, actions: list[pl.DataFrame], level: Level, depth: int = 0) -> pl.DataFrame:
    """A view counts once, however many calls or actions came with it, and an impression in a list is none."""
    key = item_key(pl.col("store"), pl.col("item_id"))
    logged = events.filter(pl.col("kind") != "list").select(
        "subscriber",
        "label",
        time="start",
        key=key,
        page=pl.coalesce(key, "store"),
        dwell=pl.lit(None, pl.Float64),
        kept=pl.col("kind") == "cart",
        stored_at="labelled_at",
    )
    live = pl.concat([ACTION_SCHEMA.to_frame(), *actions]).lazy().filter(pl.col("action") != "search")
    live = live.select(
        "subscriber",
        "label",
        "time",
        key=key,
        page="page",
        dwell="dwell_seconds",
        kept=pl.col("action").is_in(KEEPING_ACTIONS),
        stored_at="time",
    )
    label = pl.col("label").str.split(LEVEL_SEPARATOR).list.head(depth).list.join(LEVEL_SEPARATOR)
    item = {"items": pl.col("key"), "pages": pl.col("page"), "categories": label if depth else pl.col("label")}[level]
    title = pl.lit("") if level == "categories" else pl.col("label").fill_null("")
    rows = pl.concat([logged, live]).select("subscriber", "time", "dwell", "kept", "stored_at", item=item, title=title)
    texts = rows.filter(pl.col("item") != "").collect().rechunk()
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
    ordered = _in_order(
        views.select("row", "session", "time", pl.col("stored_at").dt.epoch("s"), weight=weight).collect()
    )
    return ordered.hstack(texts.select("subscriber", "item", "title")[ordered["row"]]).select(COLUMNS)


def table_history(table: pl.DataFrame, pseudonyms: Callable[[], Pseudonyms]) -> pl.DataFrame:
    """Without times, the rows are taken to be in order. Without sessions, a user's views split at long gaps."""
    if "item" not in table.columns or not {"session", "user"} & set(table.columns):
        raise BadInputError("a table of views needs the columns session and item, and may have user and time")
    if tables.ROW not in table.columns:
        table = table.with_row_index(tables.ROW, 1)
    if "user" in table.columns:  # or all the anonymous visitors would be one subscriber, called NA
        table = table.with_columns(pl.when(~pl.col("user").str.to_lowercase().is_in(NO_VALUE)).then("user"))
    table = table.with_columns(_whole_ids(table[name]) for name in ("user", "item") if name in table.columns)
    owner = "session" if "session" in table.columns else "user"
    for name in (owner, "item"):
        _refuse(table, pl.col(name).is_null(), f"has no {name}")
    nothing = pl.lit(None, pl.String)
    table = table.with_columns(**{name: nothing for name in ("user", "dwell", "time") if name not in table.columns})
    times = pl.lit(None, TIME)
    if table["time"].null_count() < table.height:
        _refuse(table, pl.col("time").is_null(), "has no time")
        numbers = table["time"].cast(pl.Float64, strict=False)
        # Only order and gaps matter, so numbers too small for Unix times serve as seconds from any start.
        if not numbers.has_nulls() and (numbers.abs() < 6e8).all():
            times = pl.lit((numbers * 1e6).cast(pl.Int64).cast(TIME))
        elif not numbers.has_nulls() and numbers.is_between(6e17, 5e18).all():  # nanoseconds, as pandas counts
            times = pl.lit((numbers / 1e3).cast(pl.Int64).cast(TIME))
        else:
            times = pl.lit(read_times(table["time"], "the views"))
    dwell = pl.col("dwell").str.replace(r",(\d{1,2})$", ".$1").cast(pl.Float64, strict=False).fill_nan(None)
    _refuse(
        table,
        dwell.is_null() & ~pl.col("dwell").str.to_lowercase().is_in(NO_VALUE),
        "has a dwell that is not a number of seconds",
    )
    flags = [pl.col(name).str.to_lowercase() for name in _FLAGS if name in table.columns]
    for flag in flags:
        _refuse(table, ~flag.is_in([*_YES, *_NO]), f"has a {flag.meta.output_name()} that is neither 1 nor 0")
    subscriber = nothing
    if len(users := table["user"].drop_nulls().unique()):
        subscriber = pl.col("user").replace_strict(users, pseudonyms().of_column(users))
    views = table.with_columns(
        time=times,
        subscriber=subscriber,
        weight=view_weight(dwell, pl.any_horizontal(pl.lit(False), *(flag.is_in(_YES) for flag in flags))),
        title=pl.lit(""),
        stored_at=pl.lit(int(time.time())),
    ).sort("time", maintain_order=True)
    if owner == "user":
        views = views.with_columns(
            session=(pl.col("time").diff() > SESSION_GAP).fill_null(False).cum_sum().over("user")
        )
    # A visitor who logs in midway owns the whole session; sessions numbered afresh for each user stay apart.
    views = views.with_columns(pl.col("subscriber").forward_fill().backward_fill().over("session"))
    return _in_order(views.with_columns(session=pl.struct("subscriber", "session"))).select(COLUMNS)


def _whole_ids(ids: pl.Series) -> pl.Series:
    """pandas writes a column of IDs that has gaps as 1.0, 2.0."""
    return ids.str.strip_suffix(".0") if ids.str.contains(r"^\d+\.0$").all() else ids


def _refuse(table: pl.DataFrame, faulty: pl.Expr, fault: str) -> None:
    if (rows := table.filter(faulty)).height:
        raise BadInputError(f"line {rows[tables.ROW][0]} of the views {fault}")


def _in_order(views: pl.DataFrame) -> pl.DataFrame:
    views = views.sort("time", maintain_order=True).with_row_index("place")
    views = views.with_columns(session=pl.col("place").min().over("session"))
    return views[stable_order(views["session"].to_numpy())].with_columns(pl.col("session").rle_id())


def as_views(history: pl.DataFrame) -> Views:
    items = history.select("item", "title").unique("item", keep="last").sort("item")
    pseudonyms = history["subscriber"].drop_nulls().unique().sort()
    session = pl.col("session").rle_id().cast(pl.Int64)
    columns = history.select(
        pl.col("item").cast(pl.Enum(items["item"])).to_physical().cast(pl.Int64),
        session,
        pl.col("subscriber")
        .cast(pl.Enum(pseudonyms))
        .to_physical()
        .cast(pl.Int64)
        .fill_null(len(pseudonyms) + session),
        "weight",
        "stored_at",
    )
    arrays = (np.asarray(column.to_numpy()) for column in columns)
    return Views(items["item"].to_list(), items["title"].to_list(), pseudonyms.to_list(), *arrays)
