"""Reads users' tables, as people really save them: CSV and its kin, JSON Lines, Parquet and Excel.

Every cell comes back as trimmed text, null if empty, since type inference corrupts long IDs and leading zeros.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import compression

ROW = "_row"
"""The column that holds each row's line (or row) number in its file, for messages."""

BATCH_ROWS = 100_000
HEADER_SEARCH_LINES = 30
MAX_CELL_CHARACTERS = 32 << 20
_SEPARATORS = "\t,;|"
_JSON_OBJECT = msgspec.json.Decoder(dict[str, Any], float_hook=str)

csv.field_size_limit(MAX_CELL_CHARACTERS)


def column_name(text: str) -> str:
    """`Item ID`, `itemId` and ` item-id ` all name the column item_id."""
    text = re.sub(r"^\s*(\*\s*$|\^)", "_", text)  # Polars would read these as patterns
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text.strip())).lower()


def read_table(path: Path, required: Sequence[str] = (), encoding: str = "utf-8") -> pl.DataFrame:
    return pl.concat(read_batches(path, required, encoding), how="diagonal")


def read_batches(path: Path, required: Sequence[str] = (), encoding: str = "utf-8") -> Iterator[pl.DataFrame]:
    """At least one batch, each with ROW and the required columns. Empty rows and repeated headers are dropped."""
    for batch in _raw_batches(path, required, encoding):
        names = {name: column_name(name) for name in batch.columns if name != ROW}
        if len(set(names.values())) < len(names):
            raise BadInputError(f"{path} has two columns of the same name among {', '.join(names)}")
        batch = batch.rename(names)
        if missing := [name for name in required if name not in batch.columns]:
            raise BadInputError(f"{path} lacks the column {', '.join(missing)}; it has {', '.join(names) or 'none'}")
        cells = pl.exclude(ROW)
        trimmed = cells.str.strip_prefix("\ufeff").str.strip_chars()
        batch = batch.with_columns(pl.when(trimmed != "").then(trimmed).name.keep())
        repeats_header = pl.all_horizontal(pl.col(new).eq_missing(old.strip()) for old, new in names.items())
        yield batch.filter(pl.any_horizontal(cells.is_not_null()) & ~repeats_header) if names else batch


def _raw_batches(path: Path, required: Sequence[str], encoding: str) -> Iterator[pl.DataFrame]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        yield from _sheet_batches(path, required)
        return
    with compression.opened(path) as file:
        if file.read(4) == b"PAR1":
            yield from _parquet_batches(path, file)
            return
    with compression.open_text(path, encoding) as text:
        head = list(islice(text, HEADER_SEARCH_LINES))
        first = next((line.lstrip() for line in head if line.strip()), "")
        if not first:
            raise BadInputError(f"{path} is empty")
        if re.match(r"\[\s*(\{|$)|\{\s*$", first):
            raise BadInputError(f"{path} is one JSON document: write it as JSON Lines, an object a line")
        if first.startswith("{"):
            yield from _json_batches(path, chain(head, text), required)
        else:
            yield from _delimited_batches(path, head, text, required)


def _parquet_batches(path: Path, file: IO[bytes]) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    done = 0
    try:
        source = pq.ParquetFile(file)
        batches = source.iter_batches(BATCH_ROWS) if source.metadata.num_rows else [source.schema_arrow.empty_table()]
        for batch in batches:
            frame = pl.DataFrame(batch)
            yield pl.DataFrame([_as_text(column) for column in frame]).with_row_index(ROW, done + 1)
            done += frame.height
    except pa.ArrowException as error:
        raise BadInputError(f"{path} is not a whole Parquet file: {error}") from error


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, map(_json_text, column.to_list()), pl.String)
    # pandas stores an integer column that has gaps as floats.
    if column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all():
        column = column.cast(pl.Int64)
    return column.cast(pl.String)


def _json_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _json_batches(path: Path, lines: Iterable[str], required: Sequence[str]) -> Iterator[pl.DataFrame]:
    rows: list[Mapping[str, Any]] = []
    numbers: list[int] = []
    spellings: dict[str, str] = {}
    size = 0

    def batch() -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        for key in dict.fromkeys(chain.from_iterable(rows)):
            name = spellings.setdefault(column_name(key), key)
            values = pl.Series([_json_text(row.get(key)) for row in rows], dtype=pl.String)
            columns[name] = columns[name].fill_null(values) if name in columns else values
        absent = {name: pl.lit(None, pl.String) for name in spellings.values() if name not in columns}
        return pl.DataFrame({ROW: pl.Series(numbers, dtype=pl.UInt32), **columns}).with_columns(**absent)

    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        if len(rows) == BATCH_ROWS or size > 2 * MAX_CELL_CHARACTERS:
            yield batch()
            rows, numbers, size = [], [], 0
        try:
            rows.append(_JSON_OBJECT.decode(line.lstrip("\ufeff")))
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInputError(f"{path}, line {number}, is not a JSON object: {error}") from error
        numbers.append(number)
        size += len(line)
    yield batch()


def _sheet_batches(path: Path, required: Sequence[str]) -> Iterator[pl.DataFrame]:
    import fastexcel

    try:
        sheet = fastexcel.read_excel(path.read_bytes()).load_sheet(0, header_row=None, skip_rows=0, dtypes="string")
    except (OSError, fastexcel.FastExcelError) as error:
        raise BadInputError(f"cannot read {path} as a spreadsheet: {error}") from error
    cells = pl.DataFrame(sheet)
    head = [[cell or "" for cell in row] for row in cells.head(HEADER_SEARCH_LINES).rows()]
    if not head:
        raise BadInputError(f"{path} is empty")
    at = max(range(len(head)), key=lambda row: _header_score(head[row], required))
    yield _named(cells.slice(at + 1), head[at]).with_row_index(ROW, at + 2)


def _header_score(cells: Sequence[str], required: Sequence[str]) -> tuple[int, int]:
    names = {column_name(cell) for cell in cells} - {""}
    found = len(names.intersection(required))
    return found, 0 if required and found == len(required) else len(names)


def _named(cells: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Drops the columns with no name and no content that trailing separators leave."""
    names = [name.strip() or f"column_{position}" for position, name in enumerate(header, 1)]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise BadInputError(f"the header names the column {', '.join(sorted(repeated))} twice")
    kept = zip(cells, names, header, strict=True)
    return pl.DataFrame([cell.alias(name) for cell, name, given in kept if given.strip() or (cell != "").any()])


def _delimited_batches(
    path: Path, head: list[str], rest: Iterable[str], required: Sequence[str]
) -> Iterator[pl.DataFrame]:
    candidates = [
        (at, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for at, line in enumerate(head)
        for separator in _SEPARATORS
    ]
    at, separator, header = max(candidates, key=lambda candidate: _header_score(candidate[2], required))
    if len(header) == 1 and any(line.count(separator) for line in head[at + 1 :]):
        separator = "\t"
    lines = chain(head[at + 1 :], rest)
    reader = csv.reader(map(_literal_quotes, lines) if separator == "\t" else lines, delimiter=separator, strict=True,
                        skipinitialspace=True)  # fmt: skip
    width = len(header)
    while True:
        rows, numbers = [], []
        try:
            for row in islice(reader, BATCH_ROWS):
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise csv.Error(f"{len(row)} cells under a header of {width}; quote a cell with {separator!r}")
                    row = (row + [""] * width)[:width]
                rows.append(row)
                numbers.append(reader.line_num)
        except csv.Error as error:
            raise BadInputError(f"{path}, line {reader.line_num + at + 1}: {error}") from error
        cells = pl.DataFrame([pl.Series(str(n), [row[n] for row in rows], pl.String) for n in range(width)])
        yield _named(cells, header).with_columns(pl.Series(ROW, numbers, pl.UInt32) + (at + 1))
        if len(rows) < BATCH_ROWS:
            return


def _literal_quotes(line: str) -> str:
    """In TSV a quote is text, unless it wraps a whole cell as spreadsheets write it; a stray one merges no lines."""
    if '"' not in line:
        return line
    cells = line.rstrip("\r\n").split("\t")
    wrapped = re.compile(r'"(?:[^"]|"")*"').fullmatch
    return "\t".join(cell if wrapped(cell) else '"' + cell.replace('"', '""') + '"' for cell in cells)
