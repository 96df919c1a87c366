"""Actions: the one form that every export is read into."""

import polars as pl

from extractor_svc.reading.batch import TIME

ACTION_SCHEMA = pl.Schema(
    {
        "line": pl.Int64(),  # an event with several items has a row for each
        "subscriber": pl.String(),
        "device": pl.String(),  # the browser's or app's own ID, where the export has one
        "start": TIME,
        "kind": pl.String(),  # of the event, or PAGE or UNKNOWN; null for what is no shopping
        "store": pl.String(),
        "url": pl.String(),
        "item_id": pl.String(),
        "title": pl.String(),
        "category": pl.String(),
        "order_id": pl.String(),
        "agent": pl.String(),
        "declined": pl.Boolean(),  # the event's own fields say that there was no consent
        "answer": pl.String(),  # YES, NO or UNDECIDED, if the event is a choice in a consent dialogue
    }
)
PAGE, UNKNOWN = "page", "unknown"
YES, NO, UNDECIDED = "yes", "no", "undecided"


def as_actions(rows: pl.DataFrame) -> pl.DataFrame:
    """What the rows lack is null, and what else they have is dropped."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in ACTION_SCHEMA.items()
    )


def cells(rows: pl.DataFrame, *names: str) -> pl.Series:
    """In each row, the first value among those of these columns that the table has."""
    present = [name for name in names if name in rows.columns]
    return rows.select(pl.coalesce(present)).to_series() if present else pl.Series(dtype=pl.String).clear(rows.height)
