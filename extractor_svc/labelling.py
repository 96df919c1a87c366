"""A record's times."""

import polars as pl

from aislemap.formats.times import parse_times
from extractor_svc.layouts import Layout


def record_times(records: pl.DataFrame, layout: Layout, time_format: str) -> tuple[pl.Series, pl.Series]:
    """Start and end. The end is null where it is absent or unreadable, which costs no record."""
    columns, records = layout.columns, records.select(pl.col("start", "end", "note").cast(pl.String))
    end = parse_times(records["end"], time_format, layout.timezone) if columns.end else None
    if columns.start:
        start = parse_times(records["start"], time_format, layout.timezone)
        return start, start.clear(len(start)) if end is None else end
    assert end is not None
    if not columns.duration_ms:
        return end, end
    return end - records["note"].cast(pl.UInt32, strict=False).fill_null(0).cast(pl.Duration("ms")), end
