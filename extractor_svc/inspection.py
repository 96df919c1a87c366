"""Checks that a layout's columns hold what it says, on all of a file's first records and not only the stores'."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.times import fitting_formats
from aislemap.storage import filesystem
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.labelling import record_times
from extractor_svc.layouts import Layout
from extractor_svc.probe import SAMPLE_BYTES, Fit, bare, is_splittable, opened_log, probe
from extractor_svc.records import Piece, RecordReader, check_usable

_FILES_IN_FULL = 3
# A name with a top-level domain or an IP address, then a path or nothing.
_REQUEST = r"^(?:(?:[^/ ]+\.)+[a-z~][a-z0-9~-]+|localhost|\d+\.\d+\.\d+\.\d+|\[?[0-9a-f]*:[0-9a-f:.]+\]?)(?:/|$)"
_ADDRESS = re.compile(rb"(?i)https?(:|%3A)|/|[\w.-]+\.[a-z]\w+([/?:]|$)|[\d.]+:\d+$|\d+(\.\d+){3}/|\w+(/\w+)*\?").match


class Inspector:
    """Inspects the first files of each format in full, and only glances at the many that are like them."""

    def __init__(self, layout: Layout, hosts: HostTable) -> None:
        self._layout, self._hosts = layout, hosts
        self._inspected = Counter[str]()
        self._headless: Fit | None = None

    def fitted(self, name: str, size: int) -> tuple[Fit | None, list[bytes]]:
        """As `probe`, but it raises unless the columns hold what the layout says."""
        path = filesystem.location(name)
        if fit := self._headless:
            with opened_log(path, self._layout) as file:
                first = [bare(file.readline(m.MAX_LINE_BYTES))]
                if is_splittable(file, self._layout) == fit.splittable and _looks_usual(fit, first):
                    return fit, first
        fit, sample = probe(path, self._layout)
        if fit and sample:
            if self._inspected[shape := repr(fit.form)] < _FILES_IN_FULL or not _looks_usual(fit, sample):
                _inspect(name, fit, sample, self._layout, self._hosts)
                self._inspected[shape] += 1 if size < SAMPLE_BYTES else _FILES_IN_FULL
            if (
                self._inspected[shape] >= _FILES_IN_FULL
                and self._layout.syntax == "delimited"
                and not fit.skipped_bytes
            ):
                self._headless = fit
        return fit, sample


def _looks_usual(fit: Fit, sample: list[bytes]) -> bool:
    """Whether some line has the right number of fields, with a host or URL where each should be."""
    shaped = [values for name in (m.URL, m.HOST) if (values := _addresses(fit, sample, name))]
    return fit.form.syntax != m.DELIMITED or (bool(shaped) and all(map(any, shaped)))


def _inspect(path: str, fit: Fit, sample: list[bytes], layout: Layout, hosts: HostTable) -> None:
    piece = Piece(path, fit, fit.skipped_bytes, fit.skipped_bytes + SAMPLE_BYTES, 0)
    reader = RecordReader(layout, hosts, keep_all=True)
    records = pl.concat(reader.batches([piece], lambda _: None))
    records = records.with_columns(pl.col("start", "end", "note").cast(pl.String))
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
        require(_addresses(fit, sample, m.URL), f"the url column ({columns.url}) holds no URLs")


def _addresses(fit: Fit, sample: list[bytes], name: int) -> list[bool]:
    """For each of the column's values, whether it is shaped as a host or a URL."""
    if not isinstance(position := fit.form.columns[name], int):
        return []
    rows = [line.split(bytes([fit.form.separator])) for line in sample]
    values = [row[position].strip(b' "-') for row in rows if len(row) == fit.form.fields]
    return [bool(_ADDRESS(value)) for value in values if value]
