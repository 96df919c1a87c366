"""How a file's first records are read."""

import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.layouts import Layout
from extractor_svc.reading.batch import RECORD_SCHEMA
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.pieces import Piece
from extractor_svc.reading.reader import RecordReader


def preview(path: str, layout: Layout, hosts: HostTable, count: int) -> pl.DataFrame:
    """The batch's columns and `problem`."""
    records = pl.DataFrame(schema=RECORD_SCHEMA)
    if fit := Inspector(layout).fitted(path, 0):
        piece = Piece(path, fit, fit.skipped_bytes, fit.skipped_bytes + 65536, 0)
        records = pl.concat([records, *RecordReader(layout, hosts, keep_all=True).batches([piece], lambda _: None)])
    return records.head(count).with_columns(problem=pl.lit(""))
