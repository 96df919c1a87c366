"""Turns the text that the kernel copied out into typed columns."""

import re
from datetime import UTC, datetime
from urllib.parse import unquote_to_bytes

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.times import parse_times, parse_yearless_times
from aislemap.privacy.identifiers import canonical_ids
from extractor_svc.layouts import Layout
from extractor_svc.log_formats import COLUMNS
from extractor_svc.reading.batch import OPTIONAL, PROTOCOL, RECORD_SCHEMA, TIME
from extractor_svc.reading.files import text_encoding
from extractor_svc.reading.pieces import Fit

_IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_IPV6 = r"(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}|[0-9a-fA-F:]*::[0-9a-fA-F:.]*(?:%[0-9a-zA-Z]+)?"
_LONGEST_ELAPSED_MS = 1 << 32
_PROTOCOLS = pl.Series(PROTOCOL.categories, dtype=PROTOCOL)
_REDIRECTS = [301, 302, 303, 307, 308]
_TUNNELS = ["CONNECT", "unknown"]  # Blue Coat's methods for what it does not decrypt; it logs `/` as their path


def typed(records: pl.DataFrame, layout: Layout, fit: Fit) -> dict[str, pl.Series]:
    """The columns of a batch that come from a record's own text. `start` is null where it is unreadable."""

    def absent(name: str, value: object) -> pl.Series:
        return pl.Series(name, [value], RECORD_SCHEMA[name]).new_from_index(0, records.height)

    text = records.to_dict()
    columns = {"url": text["url"], "protocol": _PROTOCOLS.gather(text["protocol"])}
    columns["subscriber"], columns["is_address"] = _subscribers(text["subscriber"], text["is_ipv4"], layout, fit)
    columns["start"], columns["end"] = times(records, layout, fit)
    columns |= {name: text[name] for name in OPTIONAL if name in text}
    columns["bytes"] = text["bytes"].cast(pl.Int64, strict=False) if "bytes" in text else absent("bytes", None)
    columns["status"] = statuses(text["status"]) if "status" in text else absent("status", None)
    columns["denied"] = _denials(text["result"], layout) if "result" in text else absent("denied", False)
    columns["redirected"] = absent("redirected", False)
    if layout.own_site and not fit.is_proxy:
        columns["redirected"] = columns["status"].is_in(_REDIRECTS).fill_null(False)
    if layout.syntax == "w3c" and "method" in text and (is_tunnel := columns["method"].is_in(_TUNNELS)).any():
        columns["url"] = columns["url"].str.strip_suffix("/").zip_with(is_tunnel, columns["url"])
        columns["protocol"] = absent("protocol", "tls").zip_with(is_tunnel, columns["protocol"])
    return columns


def times(records: pl.DataFrame, layout: Layout, fit: Fit) -> tuple[pl.Series, pl.Series]:
    """Start and end. An end that is absent or unreadable is null, which costs no record."""
    # The kernel writes ~ for each byte outside ASCII.
    time_format = re.sub(rb"[^ -~]", b"~", fit.time_format.encode(_encoding(layout, fit), "replace")).decode()

    def read(name: str) -> pl.Series:
        if fit.written:
            latest = min(datetime.fromtimestamp(fit.written, UTC), datetime.now(UTC))
            return parse_yearless_times(records[name], time_format, layout.timezone, latest)
        return parse_times(records[name], time_format, layout.timezone)

    no_end = pl.Series("end", dtype=TIME).clear(records.height)
    if "start" in records:
        return read("start"), read("end") if "end" in records else no_end
    # A logged end with or without a duration tells how long the transfer took, not how long the page was looked at.
    if "duration_ms" not in records:
        return read("end"), no_end
    elapsed = records["duration_ms"].cast(pl.Int64, strict=False).fill_null(0).clip(0, _LONGEST_ELAPSED_MS)
    return read("end") - (elapsed * 1000).cast(pl.Duration("us")), no_end


def _encoding(layout: Layout, fit: Fit) -> str:
    return "utf-8" if fit.parquet else text_encoding(layout)


def _subscribers(raw: pl.Series, is_ipv4: pl.Series, layout: Layout, fit: Fit) -> tuple[pl.Series, pl.Series]:
    """Each ID as text, and whether it is an address. Those are canonical."""
    if is_ipv4.all():
        return raw.cast(pl.String), is_ipv4
    encoding, is_escaped = _encoding(layout, fit), "percent" in layout.escapes

    def decoded(subscriber: bytes) -> str:
        return (unquote_to_bytes(subscriber) if is_escaped else subscriber).decode(encoding, "backslashreplace")

    try:
        subscribers = raw.cast(pl.String)
        is_plain = encoding == "utf-8" or (subscribers.str.len_bytes() == subscribers.str.len_chars()).all()
    except pl.exceptions.PolarsError:
        is_plain = False
    if not is_plain or (is_escaped and raw.bin.contains(b"%").any()):
        distinct = raw.unique()
        subscribers = raw.replace_strict(distinct, list(map(decoded, distinct)), return_dtype=pl.String)
        is_ipv4 = subscribers.str.contains(f"^{_IPV4}$")
    is_address = is_ipv4
    if len(others := subscribers.str.contains("[:,]").arg_true()):
        # A forwarded-for list starts with the client. Without brackets, only the layout can tell IPv6 from its port.
        bare_ipv6 = f"|({_IPV6}):[0-9]+" if layout.client_port else ""
        with_more = rf"^(?:({_IPV4})(?::[0-9]+)?|\[({_IPV6})\](?::[0-9]+)?{bare_ipv6}|({_IPV6}))(?:,.*)?$"
        cleaned = subscribers.gather(others).str.replace(with_more, "${1}${2}${3}${4}")
        subscribers = subscribers.scatter(others, canonical_ids(cleaned))
        is_address = is_address.scatter(others, cleaned.str.contains(f"^(?:{_IPV4}|{_IPV6})$"))
    if layout.log_formats and layout.columns.subscriber == COLUMNS["subscriber"] and not is_address.all():
        # Words before the client, such as a virtual host in only some lines, would make many people one.
        subscribers = subscribers.set(subscribers.str.contains(f" \\[?(?:{_IPV4}|{_IPV6})"), "")
    return subscribers, is_address


def _denials(results: pl.Series, layout: Layout) -> pl.Series:
    try:
        return results.str.contains(layout.denied)
    except pl.exceptions.ComputeError as error:
        raise BadInputError(f"the layout's `denied` is not a usable pattern: {error}") from error


def statuses(written: pl.Series) -> pl.Series:
    """Squid writes its result before the status, as in TCP_MISS/200, and a table with gaps may hold 200.0."""
    numbers = written.cast(pl.Float32, strict=False)
    if numbers.has_nulls():
        numbers = numbers.fill_null(written.str.tail(3).cast(pl.Float32, strict=False))
    return numbers.cast(pl.UInt16, strict=False)
