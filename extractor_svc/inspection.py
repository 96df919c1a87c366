"""Checks that a layout's columns hold what it says, on all of a file's first records and not only the stores'."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from aislemap.errors import BadInputError
from aislemap.times import fitting_formats
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.labelling import record_times
from extractor_svc.layouts import Layout
from extractor_svc.probe import SAMPLE_BYTES, Fit
from extractor_svc.records import Piece, RecordReader, check_usable

# A name with a top-level domain or an IP address, then a path or nothing.
_REQUEST = r"^(?:(?:[^/ ]+\.)+[a-z~][a-z0-9~-]+|localhost|\d+\.\d+\.\d+\.\d+|\[?[0-9a-f]*:[0-9a-f:.]+\]?)(?:/|$)"
_ADDRESS = re.compile(rb"(?i)https?(:|%3A)|/|[\w.-]+\.[a-z]\w+([/?:]|$)|[\d.]+:\d+$|\d+(\.\d+){3}/|\w+(/\w+)*\?").match


def inspect(path: str, fit: Fit, sample: list[bytes], layout: Layout, hosts: HostTable) -> None:
    piece = Piece(path, fit, fit.skipped_bytes, fit.skipped_bytes + SAMPLE_BYTES, 0)
    reader = RecordReader(layout, hosts, keep_all=True)
    records = pl.concat(reader.batches([piece], lambda _: None))
    report = reader.reports[0]
    if report.failure:
        raise BadInputError(report.failure)
    check_usable(piece, report, report.records)

    def require(usable: Sequence[bool], problem: str) -> None:
        if usable and not any(usable):
            raise BadInputError(f"{path} does not fit the layout: {problem}")

    columns = layout.columns
    if layout.record_types:
        require((records["note"] != "").to_list(), f"its records have no {columns.record_type}")
        records = records.filter(pl.col("note").is_in(layout.record_types))
    require((records["subscriber"].bin.size() > 0).to_list(), f"the subscriber column ({columns.subscriber}) is empty")
    readable = record_times(records, layout, fit.time_format)[0].is_not_null()
    fitting = [] if readable.all() else fitting_formats(records["start" if columns.start else "end"].tail(10))
    advice = f"; they fit {fitting[0]}" if fitting else ""
    require(
        readable.to_list(), f"the times in column {columns.start or columns.end} are not {layout.time_format}{advice}"
    )
    # The other syntaxes name their columns, or have shown by their times that they fit.
    if layout.syntax == "delimited" or (layout.syntax == "json" and not layout.record_types):
        named = " and ".join(f"{name} ({column})" for name in ("host", "url") if (column := getattr(columns, name)))
        require(records["url"].str.contains(_REQUEST).to_list(), f"the {named} columns hold no hosts and URLs")
    if layout.syntax == "delimited":
        # Beside a host column any text would pass for a path, so the URL column is judged alone too.
        require(list(_addresses(fit, sample, m.URL)), f"the url column ({columns.url}) holds no URLs")


def looks_usual(fit: Fit, sample: list[bytes]) -> bool:
    """A quick look, for a file whose like has passed `inspect`."""
    if fit.form.syntax != m.DELIMITED:
        return True
    return all(fit.form.columns[name] is None or any(_addresses(fit, sample, name)) for name in (m.URL, m.HOST))


def _addresses(fit: Fit, sample: list[bytes], name: int) -> Iterator[bool]:
    """For each of the column's values, whether it is shaped as a host or a URL."""
    if isinstance(position := fit.form.columns[name], int):
        rows = (line.split(bytes([fit.form.separator])) for line in sample)
        values = (row[position].strip(b' "-') for row in rows if len(row) == fit.form.fields)
        yield from (bool(_ADDRESS(value)) for value in values if value)
