"""Reads users' tables, as people really save them: CSV and its kin, JSON Lines, Parquet and Excel.

Every cell comes back as trimmed text, null if empty, since type inference corrupts long IDs and leading zeros.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any, NamedTuple

import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import compression, delimited
from aislemap.formats.delimited import BATCH_CHARACTERS, BATCH_ROWS, Cells
from aislemap.formats.headers import Wanted, column_name
from aislemap.formats.table_options import AS_IS, TableOptions

ROW = "_row"
"""The column that holds each row's line (or row) number in its file, for messages."""

ROUNDED_ID = r"^\d([.,]\d+)?[Ee]\+\d+$"
HEADER_SEARCH_LINES = 30
MAX_FIELDS = 2000
_BATCH_RECORDS = 50_000
_FOOTER = re.compile(r"```|(?:grand )?totals?:?|sum|summe|gesamt|合计|总计", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]\D{1,12}[)\]]|[$€£¥元%]|USD|EUR|GBP|CNY|kg|[cmk]m|min|sec")
_JSON_OBJECT = msgspec.json.Decoder(dict[str, Any], float_hook=str)


class Columns(NamedTuple):
    """What a command reads. A table's other columns come back too."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()  # if one is missing, the user is told of the columns that go unused
    aliases: Mapping[str, Sequence[str]] = MappingProxyType({})  # other headers of a column, best first
    times: Sequence[str] = ()  # if such an optional column is missing, an unused column of times is refused
    telling: Sequence[str] = ()  # names that only mark the header, for a command that picks its own columns


class Record(NamedTuple):
    line: int
    fields: Mapping[str, Any]
    size: int  # roughly, in the file


def read_table(path: Path, columns: Columns | Sequence[str] = (), options: TableOptions = AS_IS) -> pl.DataFrame:
    return pl.concat(read_batches(path, columns, options), how="diagonal")


def read_batches(
    path: Path, columns: Columns | Sequence[str] = (), options: TableOptions = AS_IS
) -> Iterator[pl.DataFrame]:
    """At least one batch, each with ROW and the required columns. Empty rows, units, repeated headers and sums go."""
    columns = columns if isinstance(columns, Columns) else Columns(columns)
    return named_batches(path, partial(_raw_batches, path, options.encoding), columns, options)


def read_frame(frame: pl.DataFrame, columns: Columns, options: TableOptions = AS_IS) -> pl.DataFrame:
    """The same for a table that a caller sent."""
    lines = frame[ROW].cast(pl.UInt32) if ROW in frame.columns else range(1, frame.height + 1)
    frame = frame.drop(ROW, strict=False)
    cells = Cells(frame.columns, list(map(_as_text, frame)), lines)
    return next(named_batches("the table", lambda _: [cells], columns, options))


def whole_ids(ids: pl.Series) -> pl.Series:
    """pandas writes a column of IDs that has gaps as 1.0, 2.0."""
    return ids.str.strip_suffix(".0") if ids.str.contains(r"^\d+\.0$").all() else ids


def header_of(path: Path, known: Sequence[str], encoding: str) -> list[str]:
    """For a command that takes several forms: the names in the line that has most of the `known` ones."""
    return list(map(column_name, next(_raw_batches(path, encoding, Wanted(path, (), known, {}, {}))).header))


def top_rows(path: Path, telling: Sequence[str], encoding: str) -> list[Sequence[str]]:
    """The rows that are read as no record. The last is the header."""
    cells = next(_raw_batches(path, encoding, Wanted(path, (), (), {}, {}, telling)))
    return [*cells.above, cells.header]


def named_batches(
    origin: object, read: Callable[[Wanted], Iterable[Cells]], columns: Columns, options: TableOptions
) -> Iterator[pl.DataFrame]:
    wanted = Wanted(origin, columns.required, columns.optional, columns.aliases, options.columns, columns.telling)
    names_for = cache(wanted.names_for)
    for number, cells in enumerate(read(wanted)):
        batch = _cleaned(cells, names_for(tuple(cells.header)))
        if not number:
            batch = batch.slice(1) if batch.height > 1 and _is_units(batch.row(0)[1:]) else batch
            wanted.check_unused(batch.drop(ROW), columns.times)
        yield batch


def _cleaned(cells: Cells, names: Sequence[str]) -> pl.DataFrame:
    kept, headers = [], dict[str, str]()
    trimmed = cells.columns if cells.is_trimmed else _trimmed(cells.columns)
    for header, name, texts in zip(map(str.strip, cells.header), names, trimmed, strict=True):
        if name != ROW and (header or texts.count()):  # trailing separators leave columns with neither
            kept.append(texts.alias(name))
            headers |= {name: header} if header else {}
    batch = pl.DataFrame([pl.Series(ROW, cells.lines, pl.UInt32), *kept])
    if not headers:
        return batch
    if all(texts.has_nulls() for texts in kept) or all((batch[name] == text).any() for name, text in headers.items()):
        repeats_header = pl.all_horizontal(pl.col(name).eq_missing(text) for name, text in headers.items())
        batch = batch.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()) & ~repeats_header)
    return batch.head(-1) if batch.height and _is_footer(batch.row(-1)[1:]) else batch


def _trimmed(columns: Sequence[pl.Series]) -> list[pl.Series]:
    unmarked = (each.str.strip_prefix("\ufeff") if each.str.starts_with("\ufeff").any() else each for each in columns)
    return pl.select(
        pl.lit(column).str.strip_chars().replace("", None).alias(str(position))
        for position, column in enumerate(unmarked)
    ).get_columns()


def _is_units(cells: Sequence[str | None]) -> bool:
    """A row below the header that gives some columns' units."""
    return None in cells and all(map(_UNIT.fullmatch, filter(None, cells)))


def _is_footer(cells: Sequence[str | None]) -> bool:
    """A last row of sums, or the fence that closes a table which was pasted from Markdown."""
    first, *others = filter(None, cells)
    return bool(_FOOTER.fullmatch(first)) and not any(map(str.isalpha, "".join(others)))


def _raw_batches(path: Path, encoding: str, wanted: Wanted) -> Iterator[Cells]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        yield _sheet(path, wanted)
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
        if re.match(r"<[?!a-zA-Z][^,;|\t]*>", first):
            raise BadInputError(f"{path} is XML or HTML, not a table")
        if first.startswith("{"):
            yield from record_batches(_json_records(path, chain(head, text)))
        else:
            yield from delimited.batches(head, text, wanted)


def _parquet_batches(path: Path, file: IO[bytes]) -> Iterator[Cells]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    line = 1
    try:
        source = pq.ParquetFile(file)
        batches = source.iter_batches(BATCH_ROWS) if source.metadata.num_rows else [source.schema_arrow.empty_table()]
        for batch in batches:
            frame = pl.DataFrame(batch)
            yield Cells(frame.columns, [_as_text(column) for column in frame], range(line, line + frame.height))
            line += frame.height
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


def _json_records(path: Path, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            if not line.isspace():
                yield Record(number, _JSON_OBJECT.decode(line.lstrip("\ufeff")), len(line))
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInputError(f"{path}, line {number}, is not a JSON object: {error}") from error


def record_batches(records: Iterable[Record]) -> Iterator[Cells]:
    """A batch has every column that it or an earlier one names."""
    rows: list[Mapping[str, Any]] = []
    numbers: list[int] = []
    spellings: dict[str, str] = {}
    size = 0

    def batch() -> Cells:
        columns: dict[str, pl.Series] = {}
        for key in dict.fromkeys(chain.from_iterable(rows)):
            name = spellings.setdefault(column_name(key), key)
            if len(spellings) > MAX_FIELDS:
                raise LimitError(f"by line {numbers[-1]}, the records have over {MAX_FIELDS:,} fields between them")
            cells = [row.get(key) for row in rows]
            is_text = {str, type(None)}.issuperset(map(type, cells))
            values = pl.Series(cells if is_text else map(_json_text, cells), dtype=pl.String)
            columns[name] = columns[name].fill_null(values) if name in columns else values
        absent = pl.Series(dtype=pl.String).clear(len(rows))
        return Cells(list(spellings.values()), [columns.get(name, absent) for name in spellings.values()], numbers)

    for record in records:
        if len(rows) == _BATCH_RECORDS or size > BATCH_CHARACTERS:
            yield batch()
            rows, numbers, size = [], [], 0
        rows.append(record.fields)
        numbers.append(record.line)
        size += record.size
    yield batch()


def _sheet(path: Path, wanted: Wanted) -> Cells:
    import fastexcel

    try:
        sheet = fastexcel.read_excel(path.read_bytes()).load_sheet(0, header_row=None, skip_rows=0, dtypes="string")
    except (OSError, fastexcel.FastExcelError) as error:
        raise BadInputError(f"cannot read {path} as a spreadsheet: {error}") from error
    cells = pl.DataFrame(sheet)
    head = [[cell or "" for cell in row] for row in cells.head(HEADER_SEARCH_LINES).rows()]
    if not head:
        raise BadInputError(f"{path} is empty")
    at = wanted.header_among(head)
    return Cells(head[at], cells.slice(at + 1).get_columns(), range(at + 2, cells.height + 1), above=head[:at])
