"""The ways in which a layout might read a file, by the file's first lines."""

import codecs
import re
import time
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from aislemap.errors import BadInputError
from extractor_svc import log_formats
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading import names
from extractor_svc.reading.files import SAMPLE_BYTES, Head, opened_log, text_encoding
from extractor_svc.reading.names import layout_format
from extractor_svc.reading.pieces import Fit
from extractor_svc.reading.plans import Format, Step, fields_needed
from extractor_svc.reading.positional import header_names, positional_fits

_ZEEK_REQUEST_LOGS = ("http", "ssl", "quic", "dns")
_ZEEK_KIND = r'(?:#path\t|"_path": ?")(%s)["\r\n]'
_EARLIEST_WRITTEN = 946_684_800  # the year 2000
_LISTS = ("http_x_forwarded_for", "proxy_add_x_forwarded_for", "upstream_")  # nginx writes `a, b` in these


class OtherLogError(BadInputError):
    """The file is a sound log of a kind that holds no requests, such as Zeek's conn.log."""


def possible_fits(head: Head, layout: Layout) -> list[Fit]:
    """An empty time format stands for whichever exact one fits."""
    lines = head.lines()
    _check_is_text(head, layout)
    is_json = sum(line.startswith(b"{") for line in lines) * 2 > sum(map(bool, lines))
    mark = {"zeek": b"#fields\t", "w3c": b"#fields:"}.get(layout.syntax, b"#fields")
    header = next((number for number, line in enumerate(lines, 1) if line.lower().startswith(mark)), 0)
    if layout.log_formats:
        fits = _template_fits(layout)
    elif layout.syntax == "json" or (layout.syntax == "zeek" and is_json):
        fits = [_json_fit(head, layout)]
    elif layout.syntax in ("zeek", "w3c"):
        if not header:
            kind = "a Zeek log: it is not JSON, and" if layout.syntax == "zeek" else "a W3C log: it"
            raise BadInputError(f"{head.path} is not {kind} has no #fields line")
        has_tabs = layout.syntax == "zeek" or any(b"\t" in line for line in lines[header:] if line[:1] != b"#")
        form = header_format(lines[header - 1], layout, ord("\t" if has_tabs else " "))
        if not any(form.columns):
            raise _other_zeek_log(head)
        fits = [Fit(form, layout.time_format, skipped_lines=header)]
    elif layout.syntax == "parquet":
        raise BadInputError(f"{head.path} is not a Parquet file")
    else:
        fits = positional_fits(head, layout, header)
    return [placed(fit, head) for fit in fits]


def requests_after_other_log(head: Head, layout: Layout) -> Head | None:
    """Zeek's logs may be joined in one file, which is then not named for the kind that it starts with."""
    first = re.search(_ZEEK_KIND % r"\w+", head.content.decode("latin-1"))
    if not first or first[1] in _ZEEK_REQUEST_LOGS or first[1] in head.path.name or head.is_parquet:
        return None
    of_requests = re.compile((_ZEEK_KIND % "|".join(_ZEEK_REQUEST_LOGS)).encode())
    with opened_log(head.path, layout) as file:
        while lines := file.read(SAMPLE_BYTES) + file.readline(m.MAX_LINE_BYTES):
            if found := of_requests.search(lines):
                lines = lines[lines.rfind(b"\n", 0, found.start()) + 1 :]
                return head._replace(content=lines + file.read(SAMPLE_BYTES) + file.readline(m.MAX_LINE_BYTES), zeros=0)
    return None


def placed(fit: Fit, head: Head) -> Fit:
    """The same way of reading, for this file."""
    lacks_year = "%" in fit.time_format and not re.search("%[YyGFDcs+]", fit.time_format)
    written = int(head.path.stat().st_mtime) if lacks_year else 0
    if lacks_year and written < _EARLIEST_WRITTEN:  # some archives reset their files' times
        written = int(time.time())
    skipped = head.zeros + head.bytes_of(fit.skipped_lines)
    return replace(fit, skipped_bytes=skipped, splittable=head.splittable, zeros=head.zeros, written=written)


def header_format(header: bytes, layout: Layout, separator: int) -> Format:
    """The format under a `#fields` line. It has no columns where these fields hold no request."""
    fields = header_names(header, layout)
    found = names.in_header(layout, fields)
    if found.missing or not _holds_requests(layout, found) or fields_needed(found.columns) > len(fields):
        if layout.syntax != "zeek":
            raise BadInputError(f"the log's #Fields lack {', '.join(found.missing) or 'a host and a URL'}")
        return Format(m.DELIMITED, ((),) * m.COLUMNS, separator, len(fields), comments=True)
    options: dict[str, Any] = {"separator": separator, "comments": True}
    if "x-edge-location" in fields:
        options["spelling"] = m.ENCODED_TWICE  # CloudFront escapes the % of an escape
    if separator != ord(" "):
        return layout_format(layout, m.DELIMITED, found, fields=len(fields), **options)
    steps = (Step(b" ", m.PADDED | m.QUOTES),)
    return layout_format(layout, m.STEPPED, found, fields=fields_needed(found.columns), steps=steps, **options)


def _holds_requests(layout: Layout, found: names.Found) -> bool:
    if layout.syntax != "zeek":
        return any(found.columns[column] for column in (m.URL, m.HOST, m.SERVER_NAME, m.DNS_NAME))
    # Zeek's other logs may have a `host` or a `uri`, but not both.
    is_http = bool(found.columns[m.HOST] or not layout.columns.host) and bool(
        found.columns[m.URL] or not layout.columns.url
    )
    return is_http or bool(found.columns[m.SERVER_NAME] or found.columns[m.DNS_NAME])


def _other_zeek_log(head: Head) -> OtherLogError:
    return OtherLogError(f"{head.path} is not a Zeek http, ssl, quic or dns log with the layout's columns")


def _json_fit(head: Head, layout: Layout) -> Fit:
    paths: dict[names.KeyPath, None] = {}
    for line in head.lines():
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            paths |= dict.fromkeys(names.key_paths(msgspec.json.decode(line)))
    found = names.among_keys(layout, list(paths))
    if layout.syntax != "zeek":
        return Fit(layout_format(layout, m.JSON, found, escapes=1), layout.time_format)
    # A log of requests may start with records that show no host, so its name counts too.
    shown = names.in_schema(layout, list(paths))
    is_zeeks = any(path[-1] == "ts" for path in paths)
    if is_zeeks and not head.path.name.startswith(_ZEEK_REQUEST_LOGS) and not _holds_requests(layout, shown):
        raise _other_zeek_log(head)
    # Zeek writes \xHH inside a JSON string, and its times in seconds, milliseconds or ISO 8601.
    return Fit(layout_format(layout, m.JSON, found, escapes=2), "")


def _template_fits(layout: Layout) -> list[Fit]:
    fits, lacking = [], ""
    for template in map(log_formats.parse, layout.log_formats):
        variables = [field.name for field in template.fields]
        found = names.in_header(layout, variables)
        if found.missing or not _holds_requests(layout, found):
            lacking = ", ".join(found.missing) or "a request, a URL or a host"
            continue
        is_squid = template.dialect == "squid"
        steps = tuple(_step(field, is_squid, text_encoding(layout)) for field in template.fields)
        form = layout_format(layout, m.STEPPED, found, fields=len(steps), steps=steps, escapes=1)
        if not (layout.columns.start or layout.columns.end):
            is_end = log_formats.END_TIME in variables
            parts = tuple(number for number, field in enumerate(template.fields) if field.time_format)
            form = form.with_column(m.END if is_end else m.START, parts)
        fits.append(Fit(_without_tail(form), layout.time_format or template.time_format))
    if not fits:
        raise BadInputError(f"the log format lacks {lacking}")
    return fits


def _step(field: log_formats.Field, is_squid: bool, encoding: str) -> Step:
    flags = m.PADDED if is_squid or field.time_format else 0
    flags |= m.CLOSED if field.literal.startswith(('"', "]")) else 0
    flags |= m.LISTED if field.name.startswith(_LISTS) and field.literal.startswith(" ") else 0
    return Step((field.literal or "\r").encode(encoding), flags)


def _without_tail(form: Format) -> Format:
    """Without the fields that nothing needs, so that a line may go on in any way."""
    first = 0 if form.steps[0].literal != b"\r" else 1  # a format that starts with a variable
    columns = tuple(tuple(part - first for part in parts if isinstance(part, int)) for parts in form.columns)
    *steps, last = form.steps[first : fields_needed(form.columns)]
    if last.literal == b"\r" and len(steps) not in columns[m.AGENT] + columns[m.METHOD]:
        last = Step(b" ", last.flags)
    steps.append(Step(last.literal[:1], last.flags))
    return replace(form, columns=columns, fields=len(steps), steps=tuple(steps))


def _check_is_text(head: Head, layout: Layout) -> None:
    start = head.content[:4096]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start.rstrip(b"\0").count(0) * 4 > len(start):
        raise BadInputError(f"{head.path} is UTF-16 or binary, not {layout.encoding}: set the layout's `encoding`")
    if head.content.count(b"\n") <= 1 and head.content.partition(b"\n")[0].count(b"\r") > 1:
        raise BadInputError(f"{head.path} ends its lines with CR alone: convert them to LF")
