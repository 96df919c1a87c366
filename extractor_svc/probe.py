"""Fits a layout to one file by its first lines, and says what is wrong when it does not fit."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, cast

import msgspec

from aislemap.errors import BadInputError
from aislemap.formats import compression
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.sieve import Format

SAMPLE_BYTES = 1 << 16
HEADER_SEARCH_LINES = 30
LEAST_USABLE_SHARE = 0.2
_SAMPLE_LINES = 50
_UNIT_SEPARATOR = "\x1f"


class Fit(msgspec.Struct, frozen=True):
    form: Format
    time_format: str
    skipped_bytes: int  # a title and a header
    skipped_lines: int
    splittable: bool
    zeros: int = 0
    parquet: bool = False


class _Recoded(io.RawIOBase):
    """Text in a wide encoding, or with a long separator, as UTF-8 with a one-byte separator."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self._text = io.TextIOWrapper(file, layout.encoding, errors="replace", newline="")
        self._separator = layout.separator or _UNIT_SEPARATOR
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._ready.readinto(buffer):
            return count
        text = self._text.read(SAMPLE_BYTES) + self._text.readline(m.MAX_LINE_BYTES)
        self._ready = io.BytesIO(text.replace(self._separator, _UNIT_SEPARATOR).encode())
        return self._ready.readinto(buffer)


def is_recoded(layout: Layout) -> bool:
    return _is_wide(layout.separator, layout.encoding)


@cache
def _is_wide(separator: str, encoding: str) -> bool:
    return len("\n".encode(encoding)) > 1 or len(separator.encode(encoding)) > 1


def is_splittable(file: IO[bytes], layout: Layout) -> bool:
    return not is_recoded(layout) and not compression.is_unpacked(file)


def text_encoding(layout: Layout) -> str:
    return "utf-8" if is_recoded(layout) else layout.encoding


@contextmanager
def opened_log(path: Path, layout: Layout) -> Iterator[IO[bytes]]:
    with compression.opened(path) as file:
        try:
            yield cast(IO[bytes], io.BufferedReader(_Recoded(file, layout))) if is_recoded(layout) else file
        except UnicodeError as error:
            raise BadInputError(f"{path} is not in the layout's encoding, {layout.encoding}") from error


def probe(path: Path, layout: Layout) -> tuple[Fit | None, list[bytes]]:
    """How the file splits, or None if it has no record; and its first records."""
    with opened_log(path, layout) as file:
        sample = file.read(SAMPLE_BYTES) + file.readline(m.MAX_LINE_BYTES)
        splittable = is_splittable(file, layout)
    start = sample.lstrip(b"\0")[:4096]  # rotation by copytruncate leaves zeros before the first line
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start.count(0) * 4 > len(start):
        raise BadInputError(f"{path} is UTF-16 or binary, not {layout.encoding}: set the layout's `encoding`")
    lines = sample.split(b"\n", HEADER_SEARCH_LINES + _SAMPLE_LINES)[: HEADER_SEARCH_LINES + _SAMPLE_LINES]
    if len(lines) <= 2 and lines[0].count(b"\r") > 1:
        raise BadInputError(f"{path} ends its lines with CR alone: convert them to LF")
    clean = [bare(line) for line in lines]
    if not sample.strip():
        return None, []
    is_json = sum(line.startswith(b"{") for line in clean) * 2 > sum(map(bool, clean))
    if layout.syntax == "json" or (layout.syntax == "zeek" and is_json):
        form, skipped = Format(m.JSON, 0, 0, layout.kernel_columns), 0
    elif layout.syntax == "zeek":
        form, skipped = _zeek(path, layout, clean)
    else:
        form, skipped = _delimited(path, layout, clean)
    records = [line for line in clean[skipped:] if line.strip() and not (form.zeek and line.startswith(b"#"))]
    records.sort(key=lambda line: line.count(form.separator) + 1 < form.fields)  # a title is no first record
    # The kernel writes ~ for each byte outside ASCII.
    time_format = re.sub(rb"[^ -~]", b"~", layout.time_format.encode(text_encoding(layout), "replace")).decode()
    if layout.syntax == "zeek" and is_json and b'"ts":"' in records[0].replace(b" ", b""):
        time_format = "iso"  # Zeek's JSON::TS_ISO8601
    skipped_bytes = sum(len(line) + 1 for line in lines[:skipped])
    return Fit(form, time_format, skipped_bytes, skipped, splittable), records


def bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip(b"\r\n \0")


def zeek_format(header: bytes, layout: Layout, origin: object) -> Format:
    names = header.decode(errors="replace").rstrip().split("\t")[1:]
    columns = _positions(layout, names)
    if columns is None:
        raise BadInputError(f"{origin} is not a Zeek http.log: its #fields lack {_missing(layout, names)}")
    return Format(m.DELIMITED, ord("\t"), len(names), columns, zeek=True)


def _zeek(path: Path, layout: Layout, lines: list[bytes]) -> tuple[Format, int]:
    for number, line in enumerate(lines, 1):
        if line.startswith(b"#fields\t"):
            return zeek_format(line, layout, path), number
    raise BadInputError(f"{path} is not a Zeek log: it is not JSON, and has no #fields line")


def _delimited(path: Path, layout: Layout, lines: list[bytes]) -> tuple[Format, int]:
    spaced, encoding = layout.syntax == "spaced", text_encoding(layout)
    separator = " " if spaced else _UNIT_SEPARATOR if is_recoded(layout) else layout.separator
    rows = []
    for line in lines:
        ways = splittings(line, None if spaced else separator, encoding)
        rows.append(next((row for row in ways if len(row) == layout.fields), ways[0]))
    skipped, columns = 0, _positions(layout, [])
    if columns is not None:
        headers = (n for n, row in enumerate(rows[:HEADER_SEARCH_LINES], 1) if len(row) > _last(columns))
        skipped = next((n * _is_header(rows[n - 1], columns) for n in headers), 0)
    while columns is None:
        if skipped == min(len(rows), HEADER_SEARCH_LINES):
            raise BadInputError(f"{path} has no header line that names {_missing(layout, [])}{_hint(lines, separator)}")
        columns = _positions(layout, rows[skipped])
        skipped += 1
    filled = [row for row in rows[max(skipped - 1, 0) :] if "".join(row).strip()]
    counts, needed = Counter(map(len, filled)), _last(columns) + 1
    usual = max(counts, key=lambda count: (count >= needed, counts[count], -count), default=0)
    fields = layout.fields or (len(rows[skipped - 1]) if skipped else usual)
    if not counts[fields] and sum(len(row) == fields + 1 and not row[-1] for row in filled) * 2 > len(filled):
        fields += 1  # a separator ends each line
    # Lines may all hold separators of their own, but many lines never hold the same number.
    plausible = counts[fields] or (usual > fields and (len(filled) < 10 or counts[usual] < 0.8 * len(filled)))
    if filled and (not plausible or fields < needed):
        raise BadInputError(
            f"{path} does not fit the layout: its lines have {usual} fields split by {layout.separator or 'spaces'!r},"
            f" where the layout needs {max(fields, needed)}{_hint(lines, separator)}"
        )
    return Format(
        m.SPACED if spaced else m.DELIMITED, separator.encode(encoding)[0], max(fields, needed), columns
    ), skipped


def splittings(line: bytes, separator: str | None, encoding: str) -> list[list[str]]:
    """The ways that a line may split: by quotes that wrap whole fields, by characters, and by bytes.

    A GBK character may hold the separator's byte, and a broken one may swallow a real separator.
    """
    text = line.rstrip(b"\r").decode(encoding, "surrogateescape")
    ways = [text.split(separator)]
    if separator and (text.startswith('"') or f'{separator}"' in text):
        with suppress(csv.Error):
            ways.insert(0, next(csv.reader([text], delimiter=separator, strict=True)))
    if encoding != "utf-8" and not line.isascii():
        ways.append(line.rstrip(b"\r").decode("ascii", "surrogateescape").split(separator))
    return ways


def _last(columns: list[int | str | None]) -> int:
    return max(column for column in columns if isinstance(column, int))


def _is_header(row: list[str], columns: list[int | str | None]) -> bool:
    """Names stand where a record has a time and an address."""
    judged = [row[column] for name in (m.START, m.END, m.HOST, m.URL) if isinstance(column := columns[name], int)]
    return all(value.strip() and not re.search(r"\d{4}|[./]", value) for value in judged)


def _positions(layout: Layout, header: list[str]) -> list[int | str | None] | None:
    names = [name.strip().casefold() for name in header]
    try:
        return [
            None if column is None else column - 1 if isinstance(column, int) else names.index(column.casefold())
            for column in layout.kernel_columns
        ]
    except ValueError:
        return None


def _missing(layout: Layout, header: list[str]) -> str:
    return ", ".join(column for column in layout.kernel_columns if isinstance(column, str) and column not in header)


def _hint(lines: list[bytes], separator: str) -> str:
    text = b"\n".join(lines).decode(errors="replace")
    if text.startswith(("{", "#separator")):
        return "; it looks like a Zeek or JSON log"
    likely = max("|\t,;\x01", key=text.count)
    return f"; its separator looks like {likely!r}" if likely != separator and likely in text else ""
