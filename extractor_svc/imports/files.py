"""Tells which kind of export a file is, and reads its actions."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from aislemap.formats import compression, tables
from aislemap.formats.table_options import TableOptions
from aislemap.ports.event_import import EventImport
from extractor_svc.imports import ga4, snowplow, table

_MAX_LINE_BYTES = 1 << 20


def read_actions(path: Path, asked: EventImport) -> Iterator[pl.DataFrame]:
    options, origin = TableOptions(asked.encoding, asked.columns), str(path)
    with compression.opened(path) as file:
        first_line = file.readline(_MAX_LINE_BYTES)
    if first_line.count(b"\t") == snowplow.FIELDS - 1 and snowplow.SIGN.encode() not in first_line.lower():
        batches = snowplow.tsv_batches(path, asked.encoding, asked.columns.get("subscriber", "user_id"))
        return (snowplow.actions(rows, origin) for rows in batches)
    header = _header(path, asked.encoding)
    if snowplow.SIGN in header:
        return (snowplow.actions(rows, origin) for rows in tables.read_batches(path, snowplow.COLUMNS, options))
    if set(ga4.COLUMNS.required) <= header and {ga4.SIGN, "items", "privacy_info"} & header:
        return (ga4.actions(rows, origin) for rows in tables.read_batches(path, ga4.COLUMNS, options))
    return (table.actions(rows, origin, asked) for rows in tables.read_batches(path, table.COLUMNS, options))


def given_actions(rows: pl.DataFrame, asked: EventImport) -> pl.DataFrame:
    """Of a plain table that is in no file."""
    cells = tables.read_frame(rows, table.COLUMNS, TableOptions(columns=asked.columns))
    return table.actions(cells, "the table", asked)


def _header(path: Path, encoding: str) -> set[str]:
    return set(next(tables.read_batches(path, options=TableOptions(encoding))).columns)
