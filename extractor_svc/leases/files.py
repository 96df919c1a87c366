"""Reads lease files, each of which is told by its content: a table, or the file of FreeRADIUS, Kea or dnsmasq."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import compression, tables
from aislemap.formats.times import is_plain_iso, read_times
from aislemap.storage import filesystem
from extractor_svc.leases import dhcp, radius
from extractor_svc.leases.holders import BadPrefixError, Holders
from extractor_svc.leases.spans import LEASE_SCHEMA, NEVER

# The other names are those of FreeRADIUS's radacct table, and common ones.
_COLUMNS = tables.Columns(
    required=("address", "start", "end", "subscriber"),
    aliases={
        "address": ["ip", "ip_address", "framedipaddress"],
        "start": ["start_time", "acctstarttime"],
        "end": ["end_time", "stop", "stop_time", "acctstoptime"],
        "subscriber": ["subscriber_id", "username", "user"],
    },
)
_ADDRESS_OR_PREFIX = r"^\[?(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)\]?(?:/[0-9]{1,3})?$"
_NO_END = ["-", "NULL", "null", r"\N", "NaT", "infinity", "0000-00-00 00:00:00"]
_HEAD_BYTES = 4096


def read_leases(paths: Sequence[str], lease_seconds: int, timezone: str) -> Holders:
    """`timezone` is that of a table's times that name none."""
    parts = (part.cast(LEASE_SCHEMA).drop_nulls() for part in _parts(paths, lease_seconds, timezone))
    held = (part for part in parts if part.height)
    try:
        if (first := next(held, None)) is None:
            raise BadInputError(f"{', '.join(paths)} holds no lease")
        return Holders(chain([first], held))
    except BadPrefixError:
        raise BadInputError(f"{', '.join(paths)} holds an address prefix that cannot be one") from None


def _parts(paths: Sequence[str], lease_seconds: int, timezone: str) -> Iterator[pl.DataFrame]:
    accounting = []
    for path in _files(paths):
        with compression.opened(path) as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        first_line = head.lstrip().partition("\n")[0]
        if re.search(r"\n[ \t]+[\w-]+ = ", head):
            accounting.append(radius.accounting_records(path))
        elif re.match(r"address,.*\bvalid_lifetime,expire\b", first_line):
            yield dhcp.kea_leases(path)
        elif re.match(f"{dhcp.DNSMASQ_LINE}|duid ", first_line):
            yield dhcp.dnsmasq_leases(path, lease_seconds)
        elif first_line:
            yield from _table_leases(path, timezone)
    if accounting:
        yield radius.leases(pl.concat(accounting))


def _files(paths: Sequence[str]) -> Iterator[Path]:
    for path in map(filesystem.location, paths):
        files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
        # A server has checked that the folder lies inside its roots, but not where a link in it leads.
        if outside := [file for file in files if not file.resolve().is_relative_to(path.resolve())]:
            raise BadInputError(f"{outside[0]} is a link that leaves its folder: name the file itself")
        yield from files


def _table_leases(path: Path, timezone: str) -> Iterator[pl.DataFrame]:
    """ISO times are read a batch at a time. Others wait, since any row may tell whether the day comes first."""
    waiting: list[pl.DataFrame] = []
    for batch in tables.read_batches(path, _COLUMNS):
        rows = batch.select(tables.ROW, *_COLUMNS.required)
        if not waiting and is_plain_iso(rows["start"].first()):
            yield _leases_of(rows, path, timezone)
        else:
            waiting.append(rows)
    if waiting:
        yield _leases_of(pl.concat(waiting), path, timezone)


def _leases_of(rows: pl.DataFrame, path: Path, timezone: str) -> pl.DataFrame:
    ends = rows["end"]
    if (is_open := ends.is_in(_NO_END) | ends.str.starts_with("9999-")).any():
        ends = ends.set(is_open, None)
    start, end = (
        read_times(texts, f"{path}, column {texts.name}", timezone).dt.epoch("us") for texts in (rows["start"], ends)
    )
    for wrong, problem in (
        (start.is_null(), "has no start"),
        (end < start, "ends before it starts"),
        (~rows["address"].str.contains(_ADDRESS_OR_PREFIX), "has no IP address in the address column"),
        (rows["subscriber"].str.contains(tables.ROUNDED_ID), "has an ID that a spreadsheet rounded: save IDs as text"),
    ):
        if wrong.any():
            raise BadInputError(f"{path}, line {rows[tables.ROW].filter(wrong)[0]}: the lease {problem}")
    columns = rows["address"], start, end.fill_null(NEVER), rows["subscriber"], end.is_null()
    return pl.DataFrame(dict(zip(LEASE_SCHEMA, columns, strict=True)))
