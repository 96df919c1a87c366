"""A user's table of views, from which the next step is learned."""

from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.table_options import TableOptions
from aislemap.formats.times import fitting_formats, parse_times

FLAGS = ("save", "saved", "print", "printed", "favourite", "favorite", "favourites", "favorites")
_COLUMNS = tables.Columns(
    required=["item"],
    optional=["user", "time"],
    aliases={
        "item": ("item_id", "itemid", "product_id", "sku"),
        "session": ("session_id", "sessionid"),
        "user": ("user_id", "userid", "subscriber", "visitor_id", "visitorid", "customer_id"),
        "time": ("timestamp", "datetime", "date_time", "event_time", "event_timestamp", "ts", "created_at", "date"),
        **dict.fromkeys(("dwell", "category", "label", *FLAGS), ()),
    },
)


def read_views(path: Path, options: TableOptions) -> pl.DataFrame:
    return _known_columns(tables.read_table(path, _COLUMNS, options), path, "time" in options.columns)


def sent_views(frame: pl.DataFrame) -> pl.DataFrame:
    return _known_columns(tables.read_frame(frame, _COLUMNS), "the table", is_time_named=False)


def _known_columns(views: pl.DataFrame, origin: object, is_time_named: bool) -> pl.DataFrame:
    if not {"session", "user"} & set(views.columns):
        raise BadInputError(
            f"{origin} needs the column session or user; it has {', '.join(views.columns[1:])}. "
            "Say which is which, as in --column session=HEADER"
        )
    unused = [name for name in views.columns if name != tables.ROW and name not in _COLUMNS.aliases]
    for name in unused if "time" not in views.columns and not is_time_named else ():
        if _would_matter(views, name):
            raise BadInputError(
                f"{origin} has no column time, and the times in {name} would order or split the views otherwise: "
                f"say --column time={name}, or --column time= to go by the rows' order"
            )
    return views.drop(unused)


def _would_matter(views: pl.DataFrame, name: str) -> bool:
    sample = views[name].drop_nulls().head(100)
    if not (len(sample) and (formats := fitting_formats(sample))):
        return False
    if "session" not in views.columns:
        return True
    times = views.select("session", time=parse_times(views[name], formats[0]))
    return bool(times.select((pl.col("time") < pl.col("time").shift().over("session")).any()).item())
