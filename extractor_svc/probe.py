"""Fits a layout to one file by its first lines, and says what is wrong when it does not fit."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import msgspec

from aislemap import compression
from aislemap.errors import BadInputError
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
    return len("\n".encode(layout.encoding)) > 1 or len(layout.separator.encode(layout.encoding)) > 1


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
        splittable = not is_recoded(layout) and not compression.is_unpacked(file)
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or sample.count(0, 0, 4096) * 4 > len(
        sample[:4096]
    ):
        raise BadInputError(f"{path} is UTF-16 or binary, not {layout.encoding}: set the layout's `encoding`")
    lines = sample.split(b"\n", HEADER_SEARCH_LINES + _SAMPLE_LINES)[: HEADER_SEARCH_LINES + _SAMPLE_LINES]
    if len(lines) <= 2 and lines[0].count(b"\r") > 1:
        raise BadInputError(f"{path} ends its lines with CR alone: convert them to LF")
    clean = [line.removeprefix(codecs.BOM_UTF8).strip(b"\r ") for line in lines]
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
    time_format = layout.time_format
    if layout.syntax == "zeek" and is_json and b'"ts":"' in records[0].replace(b" ", b""):
        time_format = "iso"  # Zeek's JSON::TS_ISO8601
    skipped_bytes = sum(len(line) + 1 for line in lines[:skipped])
    return Fit(form, time_format, skipped_bytes, skipped, splittable), records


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
    spaced = layout.syntax == "spaced"
    separator = " " if spaced else _UNIT_SEPARATOR if is_recoded(layout) else layout.separator
    texts = [line.decode(text_encoding(layout), "replace") for line in lines]
    rows = [text.split() if spaced else split_fields(text, separator) for text in texts]
    skipped, columns = 0, _positions(layout, [])
    while columns is None:
        if skipped == min(len(rows), HEADER_SEARCH_LINES):
            raise BadInputError(f"{path} has no header line that names {_missing(layout, [])}{_hint(texts, separator)}")
        columns = _positions(layout, rows[skipped])
        skipped += 1
    filled = [row for row in rows[max(skipped - 1, 0) :] if "".join(row).strip()]
    counts = Counter(map(len, filled))
    usual = len(rows[skipped - 1]) if skipped else counts.most_common(1)[0][0] if counts else 0
    fields = layout.fields or usual
    if not counts[fields] and sum(len(row) == fields + 1 and not row[-1] for row in filled) * 2 > len(filled):
        fields += 1  # a separator ends each line
    needed = max(column for column in columns if isinstance(column, int)) + 1
    # A few lines may all hold a separator of their own; many may not.
    plausible = counts[fields] or (len(filled) < 10 and max(counts, default=fields) > fields)
    if not plausible or fields < needed:
        raise BadInputError(
            f"{path} does not fit the layout: its lines have {usual} fields split by {layout.separator or 'spaces'!r},"
            f" where the layout needs {max(fields, needed)}{_hint(texts, separator)}"
        )
    return Format(
        m.SPACED if spaced else m.DELIMITED, separator.encode(text_encoding(layout))[0], fields, columns
    ), skipped


def split_fields(line: str, separator: str) -> list[str]:
    """Quotes count only where they wrap whole fields, so that a stray one is text."""
    if line.startswith('"') or f'{separator}"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, strict=True))
        except csv.Error:
            pass
    return line.split(separator)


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


def _hint(lines: list[str], separator: str) -> str:
    if any(line.startswith(("{", "#separator")) for line in lines[:1]):
        return "; it looks like a Zeek or JSON log"
    likely = max("|\t,;\x01", key=lambda other: sum(line.count(other) for line in lines))
    return f"; its separator looks like {likely!r}" if likely != separator and likely in "".join(lines) else ""
