"""The columns of stored rows, and what makes two of them one event."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import polars as pl

TIME = pl.Datetime("us", "UTC")
LABEL_COLUMNS = pl.Schema({"label_id": pl.String(), "label": pl.String(), "taxonomy_version": pl.Int32()})
EVENT_SCHEMA = pl.Schema(
    {
        "subscriber": pl.String(),
        "start": TIME,
        "end": TIME,
        "store": pl.String(),
        "item_id": pl.String(),
        "kind": pl.String(),
        "labelled_at": TIME,
        **LABEL_COLUMNS,
        "order_id": pl.String(),
        "run": pl.String(),
    }
)
STORED_SCHEMA = pl.Schema({**EVENT_SCHEMA, "span": pl.Int64(), "counted": pl.Boolean()})
"""`span` is the stretch of a log that the row came from. A record's outcome is counted on one of its rows."""

EXPIRED_SCHEMA = pl.Schema({"start": TIME, "digest": pl.UInt64()})
"""All that retention leaves of an event: its day, and a digest by which a replay is known."""

LEFT_OUT_SCHEMA = pl.Schema({"start": TIME, "records": pl.UInt32(), "span": pl.Int64(), "labelled_at": TIME})
"""All that is kept of records that had no consent: how many there were at each instant."""

Kind = Literal["view", "call", "list", "cart", "purchase", "site"]
"""An item's page; a call that the page fired; one of several items in a call; an add to cart; an order; a host."""

Area = Literal["events", "waiting"]
"""Rows with a label, and those whose item has none yet."""

Folder = Area | Literal["duplicates", "expired", "left_out"]
"""A duplicate is kept to take its event's place, should that event's own run or log be taken back."""

AREAS: tuple[Area, ...] = ("events", "waiting")
ROW_FOLDERS: tuple[Folder, ...] = (*AREAS, "duplicates")
FOLDERS: tuple[Folder, ...] = (*ROW_FOLDERS, "expired", "left_out")


IDENTITY = (
    (pl.col("subscriber").hash(1) ^ pl.col("start").hash(2)).alias("moment"),
    (pl.col("store").hash(3) ^ pl.col("item_id").hash(4) ^ pl.col("kind").hash(5)).alias("subject"),
)
"""Rows that agree in these 128 bits are one event. They hold only within a process."""
IDENTITY_NAMES = ["moment", "subject"]


class Period(NamedTuple):
    """In microseconds, with both ends."""

    earliest: int
    latest: int

    def meets(self, other: "Period") -> bool:
        return self.earliest <= other.latest and other.earliest <= self.latest

    def widened(self, microseconds: int) -> "Period":
        return Period(self.earliest - microseconds, self.latest + microseconds)


ALL_TIME = Period(0, 1 << 62)


def covering(periods: Iterable[Period | None]) -> Period | None:
    known = [period for period in periods if period]
    return Period(min(known)[0], max(latest for _, latest in known)) if known else None


def periods_by(rows: pl.DataFrame, column: str) -> dict[Any, Period]:
    start = pl.col("start").dt.epoch("us")
    bounds = rows.group_by(column).agg(earliest=start.min(), latest=start.max())
    return {key: Period(earliest, latest) for key, earliest, latest in bounds.iter_rows()}


def schema_of(folder: Folder) -> pl.Schema:
    return {"expired": EXPIRED_SCHEMA, "left_out": LEFT_OUT_SCHEMA}.get(folder, STORED_SCHEMA)
