"""Who viewed what, in which session, by a user's table."""

import time
from collections.abc import Callable

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.times import read_times
from aislemap.formats.views import FLAGS
from aislemap.privacy.identifiers import canonical_ids
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.storage.events import TIME
from recommender_svc.history import COLUMNS, SESSION_GAP, in_order, view_weight

NO_VALUE = ("", "-", "n/a", "#n/a", "na", "nan", "null", "none")
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y", "x", "是"), ("0", "0.0", "false", "f", "no", "n", "否")
_SPREADSHEET_DAYS = 32_874, 73_051  # 1990 to 2100


def table_history(table: pl.DataFrame, pseudonyms: Callable[[], Pseudonyms]) -> pl.DataFrame:
    """Without times, the rows are taken to be in order. Without sessions, a user's views split at long gaps."""
    if "user" in table.columns:  # or all the anonymous visitors would be one subscriber, called NA
        table = table.with_columns(pl.when(~pl.col("user").str.to_lowercase().is_in(NO_VALUE)).then("user"))
    table = table.with_columns(tables.whole_ids(table[name]) for name in ("user", "item") if name in table.columns)
    owner = "session" if "session" in table.columns else "user"
    for name in (owner, "item"):
        _refuse(table, pl.col(name).is_null(), f"has no {name}")
    for name in {"session", "user", "item"}.intersection(table.columns):
        _refuse(table, pl.col(name).str.contains(tables.ROUNDED_ID), f"has a {name} that a spreadsheet has rounded")
        is_twin = pl.col(name).is_in(_full_width_twins(table[name]).implode())
        _refuse(table, is_twin, f"has in full-width letters a {name} that others have in plain ones: spell it one way")
    nothing = pl.lit(None, pl.String)
    table = table.with_columns(**{name: nothing for name in ("user", "dwell", "time") if name not in table.columns})
    times = pl.lit(None, TIME)
    if table["time"].null_count() < table.height:
        _refuse(table, pl.col("time").is_null(), "has no time")
        times = pl.lit(_times(table["time"]))
    dwell = pl.col("dwell").str.replace(r",(\d{1,2})$", ".$1").cast(pl.Float64, strict=False).fill_nan(None)
    _refuse(
        table,
        dwell.is_null() & ~pl.col("dwell").str.to_lowercase().is_in(NO_VALUE),
        "has a dwell that is not a number of seconds",
    )
    flags = [pl.col(name).str.to_lowercase() for name in FLAGS if name in table.columns]
    for flag in flags:
        _refuse(table, ~flag.is_in([*_YES, *_NO]), f"has a {flag.meta.output_name()} that is neither 1 nor 0")
    subscriber = nothing
    if len(users := table["user"].drop_nulls().unique()):
        subscriber = pl.col("user").replace_strict(users, pseudonyms().of_column(canonical_ids(users)))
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
    return in_order(views.with_columns(session=pl.struct("subscriber", "session"))).select(COLUMNS)


def _times(texts: pl.Series) -> pl.Series:
    """Only order and gaps matter, so numbers too small for Unix times may count from any start."""
    numbers = texts.str.replace(r"^(\d{5}),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    if numbers.has_nulls() or not (numbers.abs() < 6e8).all():
        return read_times(texts, "the views")
    are_days = numbers.is_between(*_SPREADSHEET_DAYS).all() and (numbers != numbers.round()).any()
    return (numbers * (86_400e6 if are_days else 1e6)).cast(pl.Int64).cast(TIME)


def _full_width_twins(ids: pl.Series) -> pl.Series:
    """The IDs that a keyboard may have widened, as the table also has them in plain letters."""
    wide = ids.filter(ids.str.contains("[！-～]"))
    return wide.filter(wide.str.normalize("NFKC").is_in(ids.implode())) if len(wide) else wide


def _refuse(table: pl.DataFrame, faulty: pl.Expr, fault: str) -> None:
    if (rows := table.filter(faulty)).height:
        raise BadInputError(f"line {rows[tables.ROW][0]} of the views {fault}")
