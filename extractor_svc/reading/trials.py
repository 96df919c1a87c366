"""Reads a file's first records in one way, and judges whether the columns hold what the layout says."""

import io
import re
from contextlib import nullcontext
from functools import lru_cache
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.formats.times import fitting_formats
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import EXACT_TIME_FORMATS, Layout
from extractor_svc.reading.files import Head
from extractor_svc.reading.pieces import ENOUGH_TO_JUDGE, Fit, Piece, PieceReport, check_usable
from extractor_svc.reading.plans import Format
from extractor_svc.reading.reader import is_request
from extractor_svc.reading.scanner import Scanner
from extractor_svc.reading.values import statuses, times

_SAMPLE_ROWS = 200
_NO_REQUEST = [400, 408]
# A name with a top-level domain or an IP address, then a path or nothing.
HAS_HOST = r"^(?:(?:[^/ ]+\.)+[a-z~][a-z0-9~-]+|localhost|\d+\.\d+\.\d+\.\d+|\[?[0-9a-f]*:[0-9a-f:.]+\]?)(?:/|$)"
# A URL column's value, perhaps after a method.
IS_URL = (
    r"(?i)^(?:[a-z]+ )?"
    r"(?:https?(?::|%3A)|/|[\w.-]+\.[a-z]\w+(?:[/?: ]|$)|[\d.]+:\d+(?: |$)|\d+(?:\.\d+){3}/|\w+(?:/\w+)*\?|\*)"
)
IS_WHOLE_URL = r"^[A-Za-z]+ [^/*]"  # in a request line


class NoHostError(BadInputError):
    """The layout reads the file, but its URLs are bare paths."""


class Trial(NamedTuple):
    fit: Fit
    report: PieceReport
    records: pl.DataFrame  # as the sieve gives them, with `time`, and the URL column's own text as `agent`

    def sound_urls(self) -> list[str]:
        """Of the records that have a time, and a host or a path."""
        url, written = pl.col("url"), pl.col("agent")
        is_sound = (written.str.contains(IS_URL) | (written == "")) & url.str.contains(f"{HAS_HOST}|^/")
        return self.records.filter(pl.col("time").is_not_null(), is_sound)["url"].to_list()

    def shows_a_proxy(self, layout: Layout) -> bool:
        """Only a proxy is asked for whole URLs, and of W3C logs only a proxy's has a filter's result."""
        if layout.syntax == "w3c":
            return bool(self.fit.form.columns[m.RESULT])
        is_as_asked = bool(layout.log_formats) and self.fit.form.request_line
        return is_as_asked and self.records["agent"].str.contains(IS_WHOLE_URL).sum() * 2 > self.records.height


def first_records(fit: Fit, head: Head, layout: Layout, hosts: HostTable) -> tuple[pl.DataFrame, PieceReport]:
    """Of any host or none, as the sieve gives them."""
    scanner, content = Scanner(layout, hosts, m.KEEP_EVERY_RECORD), head.content[fit.skipped_bytes - head.zeros :]
    piece = Piece(str(head.path), replace(fit, skipped_bytes=0), 0, _SAMPLE_ROWS if fit.parquet else None, 0)
    scans = scanner.scan([piece], lambda _: None, lambda _: nullcontext(io.BytesIO(content)))
    records = pl.concat([scanner.no_records(fit.form), *(scan.records for scan in scans)], how="diagonal")
    if failure := scanner.reports[0].failure:
        raise BadInputError(failure)
    return records.fill_null("").sort("line"), scanner.reports[0]


@lru_cache(maxsize=16)
def with_url_as_agent(form: Format) -> Format:
    """Beside a host column any text would pass for a path, so the URL column is read alone too."""
    return replace(form.with_column(m.AGENT, form.columns[m.URL]), fields=form.fields)


def tried(fit: Fit, head: Head, layout: Layout, hosts: HostTable) -> Trial:
    """With the exact time format that reads the most, where the fit names none."""
    records, report = first_records(replace(fit, form=with_url_as_agent(fit.form)), head, layout, hosts)
    records = records if "agent" in records else records.with_columns(agent=pl.lit(""))
    trials = []
    for time_format in [fit.time_format] if fit.time_format else EXACT_TIME_FORMATS:
        timed = replace(fit, time_format=time_format)
        trials.append(Trial(timed, report, records.with_columns(time=times(records, layout, timed)[0])))
        if not trials[-1].records["time"].has_nulls():
            break
    return min(trials, key=lambda trial: trial.records["time"].null_count())


def check(trial: Trial, head: Head, layout: Layout) -> None:
    """Raises unless the columns hold what the layout says."""
    fit, columns, records = trial.fit, layout.columns, trial.records

    check_usable(Piece(str(head.path), fit, 0, None, 0), trial.report, trial.report.records)
    if layout.record_types and "" not in layout.record_types and "record_type" in records:
        _require(records["record_type"] != "", head, f"its records have no {columns.parts('record_type')[0]}")
    records = records.filter(is_request(records, layout))
    if columns.subscriber != columns.user:  # most visitors may not have signed in
        _require(records["subscriber"].bin.size() > 0, head, f"the subscriber column ({columns.subscriber}) is empty")
    if records["time"].has_nulls():
        fitting = fitting_formats(records["start" if "start" in records else "end"].tail(10))
        place = f"in column {columns.start or columns.end} " if columns.start or columns.end else ""
        wanted = layout.time_format or (fit.time_format if layout.log_formats else "ISO 8601 or Unix times")
        advice = f"; they fit {fitting[0]}" if fitting else ""
        _require(records["time"].is_not_null(), head, f"the times {place}are not {wanted}{advice}")
    _check_urls(records, fit, head, layout)


def _check_urls(records: pl.DataFrame, fit: Fit, head: Head, layout: Layout) -> None:
    # A connection that sent no request has no URL: Squid writes `error:` for it, and web servers its first bytes.
    columns, records = layout.columns, records.filter(~pl.col("agent").str.starts_with("error:"))
    if "status" in records and records.height < ENOUGH_TO_JUDGE:
        records = records.filter(~statuses(records["status"]).is_in(_NO_REQUEST).fill_null(False))
    written = records["agent"].filter(records["agent"] != "")
    url_column = "its request" if layout.log_formats else f"the url column ({columns.request or columns.url})"
    _require(written.str.contains(IS_URL), head, f"{url_column} holds no URLs{_where_urls_are(head, fit)}")
    is_path = records["url"].str.contains("^[^./]*/" if layout.own_site else "^/")  # a default server is named `_`
    has_host = records["url"].str.contains(HAS_HOST) & ~is_path
    # Scanners that ask a site for other sites' URLs leave a few hosts in any web server's log.
    if is_path.sum() > has_host.sum() * (100 if any(fit.form.columns[m.HOST :]) else 1):
        raise NoHostError(f"the URLs in {head.path} name no host: give the site's with --host")
    if not (layout.record_types and columns.server_name):  # a network's first connections may all show no name
        named = " and ".join(f"{name} ({column})" for name in ("host", "url") if (column := getattr(columns, name)))
        _require(has_host, head, f"the {named} columns hold no hosts and URLs")


def _require(usable: pl.Series, head: Head, problem: str) -> None:
    if len(usable) and not usable.any():
        raise BadInputError(f"{head.path} does not fit the layout: {problem}")


def _where_urls_are(head: Head, fit: Fit) -> str:
    if fit.form.syntax == m.JSON or len(fit.form.steps) > 1:
        return ""
    separator = None if fit.form.separator == ord(" ") else bytes([fit.form.separator])
    fields = (enumerate(line.split(separator), 1) for line in head.lines()[fit.skipped_lines :])
    found = (number for line in fields for number, value in line if re.match(rb"(?i)https?://", value))
    return f"; column {number} does" if (number := next(found, 0)) else ""
