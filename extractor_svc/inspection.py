"""Checks that a layout's columns hold what it says, on all of a file's first records and not only the stores'."""

import re

import polars as pl

from aislemap.errors import BadInputError
from aislemap.times import fitting_formats
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.labelling import record_times
from extractor_svc.layouts import Layout
from extractor_svc.probe import LEAST_USABLE_SHARE, SAMPLE_BYTES, Fit
from extractor_svc.records import Piece, RecordReader, check_usable

# A name with a top-level domain or an IP address, then a path or nothing.
_URL = r"^(?:(?:[^/ ]+\.)+[a-z~][a-z0-9~-]+|localhost|\d+\.\d+\.\d+\.\d+|\[?[0-9a-f]*:[0-9a-f:.]+\]?)(?:/|$)"
_URL_COLUMN = re.compile(
    rb"(?i)https?(:|%3A)|/|[\w.-]+\.[a-z]\w+([/?:]|$)|[\d.]+:\d+$|\d+(\.\d+){3}/|\w+(/\w+)*\?"
).match


def inspect(path: str, fit: Fit, sample: list[bytes], layout: Layout, hosts: HostTable) -> None:
    piece = Piece(path, fit, fit.skipped_bytes, fit.skipped_bytes + SAMPLE_BYTES, 0)
    reader = RecordReader(layout, hosts, keep_all=True)
    records = pl.concat(reader.batches([piece], lambda _: None))
    report = reader.reports[0]
    if report.failure:
        raise BadInputError(report.failure)
    check_usable(piece, report, report.records)

    def require(usable: pl.Series, problem: str) -> None:
        if len(usable) and usable.sum() < len(usable) * LEAST_USABLE_SHARE * (len(usable) >= 20) + 1:
            raise BadInputError(f"{path} does not fit the layout: {problem}")

    columns = layout.columns
    if layout.record_types:
        require(records["note"] != "", f"its records have no {columns.record_type}")
        records = records.filter(pl.col("note").is_in(layout.record_types))
    require(records["subscriber"].bin.size() > 0, f"the subscriber column ({columns.subscriber}) is empty")
    times = records["start" if columns.start else "end"]
    readable = record_times(records, layout, fit.time_format)[0].is_not_null()
    fitting = [] if readable.any() else fitting_formats(times.tail(-1 if len(times) > 1 else 1))
    advice = f"; they fit {fitting[0]}" if fitting else ""
    require(readable, f"the times in column {columns.start or columns.end} are not {fit.time_format}{advice}")
    urls = records["url"].filter(records["url"] != "")
    named = " and ".join(f"{name} ({column})" for name in ("host", "url") if (column := getattr(columns, name)))
    require((urls if len(urls) else records["url"]).str.contains(_URL), f"the {named} columns hold no hosts and URLs")
    if isinstance(position := fit.form.columns[m.URL], int) and fit.form.syntax == m.DELIMITED:
        # Beside a host column any text would pass for a path, so the URL column is judged alone too.
        rows = (line.split(bytes([fit.form.separator])) for line in sample)
        values = [row[position].strip(b' "-') for row in rows if len(row) == fit.form.fields]
        shaped = pl.Series([bool(_URL_COLUMN(value)) for value in values if value], dtype=pl.Boolean)
        require(shaped, f"the url column ({columns.url}) holds no URLs")
