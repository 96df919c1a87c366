"""Reads a log as a run would, and gives what the stages get."""

import polars as pl

from extractor_svc.hosts import HostTable
from extractor_svc.layouts import load_layout
from extractor_svc.reading.batch import RECORD_SCHEMA
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.pieces import Piece
from extractor_svc.reading.reader import RecordReader

SHOP = HostTable(["shop.example"])


def saved(folder, content, name="access.log"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else "".join(line + "\n" for line in content).encode())
    return path


def layout_of(folder, source, **options):
    return load_layout(str(saved(folder, [source], "layout.toml")) if "[columns]" in source else source, **options)


def read_pieces(layout, pieces, **options):
    reader = RecordReader(layout, SHOP, **options)
    rows = [row for batch in reader.batches(pieces, lambda _: None) for row in batch.to_dicts()]
    return pl.DataFrame(rows, RECORD_SCHEMA).sort("line"), reader.reports


def read(path, layout, **options):
    fit = Inspector(layout).fitted(str(path))
    records, (report,) = read_pieces(layout, [Piece(str(path), fit, fit.skipped_bytes, None, 0)], **options)
    assert not report.failure
    assert report.records == report.passed_over + report.malformed + records.height
    return records, report
