"""Splits CSV and its kin into rows of cells, and refuses a quote that would swallow rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import median_high
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.headers import Wanted

MAX_CELL_CHARACTERS = 32 << 20
BATCH_ROWS, BATCH_CHARACTERS = 100_000, 32 << 20
_BATCH_CELLS, _BLOCK_BYTES, _FIRST_LINES = 500_000, 4 << 20, 1000
_SEPARATORS = "\t,;|"
_QUOTED_TEXT = r'(?:[^"\t]|"")*+'
_WRAPPED, _OPENS, _GOES_ON, _CLOSES = (
    re.compile(pattern.format(_QUOTED_TEXT)) for pattern in ('"{}"', '(?:^|\t)"{}$', "{}$", '{}"(?:\t|\r?\n?$)')
)
_TELLING_WIDTH = 4
_STEP = 1 << 17  # what is made from so many bytes or characters stays in the cache

csv.field_size_limit(MAX_CELL_CHARACTERS)


class Cells(NamedTuple):
    """A batch of a table, as its file has it."""

    header: Sequence[str]
    columns: Sequence[pl.Series]
    lines: Sequence[int] | pl.Series
    is_trimmed: bool = False  # it is known that no cell has a blank at an end, and that empty ones are null
    above: Sequence[Sequence[str]] = ()  # the rows before the header


def batches(head: list[str], rest: IO[str], wanted: Wanted) -> Iterator[Cells]:
    """At least one. The header lies in `head`."""
    separator, done = _header_line(head, wanted)
    header, lines = _cells(head[done - 1], separator), _Lines(head[done:], rest)
    most = max(1, min(BATCH_ROWS, _BATCH_CELLS // max(len(header), 1)))
    # An empty row leads each block. It sets the width for Polars, and is not the mark of a packed file.
    lead = separator * (len(header) - 1) + "\n"
    block = "".join([lead, *islice(iter(lines.one, ""), min(most, _FIRST_LINES))]).encode()
    headed = partial(Cells, header, above=[_cells(line, separator) for line in head[: done - 1]])
    if len(block) == len(lead):
        yield headed([pl.Series(dtype=pl.String)] * len(header), [])
    while len(block) > len(lead):
        if unquoted := _unquoted(block, separator, len(header)):
            cells, is_trimmed = unquoted
            for rows in cells.iter_slices(most):
                yield headed(rows.get_columns(), range(done + 1, done + 1 + rows.height), is_trimmed)
                done += rows.height
        else:
            lines.put_back(split := io.StringIO(block.decode(), newline="").readlines()[1:])
            last = done + len(split)
            while done < last:
                try:
                    columns, numbers, done = _parsed(lines, separator, len(header), done, min(last, done + most))
                except csv.Error as error:
                    raise BadInputError(f"{wanted.origin}, {error}") from error
                yield headed(columns, numbers)
        block = lines.block(lead)


class _Lines:
    def __init__(self, ahead: list[str], text: IO[str]) -> None:
        self._ahead, self._text = deque(ahead), text
        self._buffer = io.BytesIO()  # serves each block, as fresh memory costs more than a copy

    def one(self) -> str:
        """Empty at the end."""
        return self._ahead.popleft() if self._ahead else self._text.readline()

    def block(self, lead: str) -> bytes:
        """Many whole lines after `lead`, in UTF-8 and with no Python object for each."""
        buffer = self._buffer
        buffer.seek(0)
        buffer.write("".join([lead, *self._ahead]).encode())
        self._ahead.clear()
        while buffer.tell() < _BLOCK_BYTES and (text := self._text.read(min(_STEP, _BLOCK_BYTES))):
            buffer.write(text.encode())
        buffer.write(self._text.readline().encode())
        return bytes(buffer.getbuffer()[: buffer.tell()])

    def put_back(self, lines: list[str]) -> None:
        self._ahead.extendleft(reversed(lines))


def _header_line(head: list[str], wanted: Wanted) -> tuple[str, int]:
    """The separator that fits best, and the number of the header's line."""

    def fit(separator: str) -> tuple[bool, int, int, int]:
        lines = [_cells(line, separator) for line in head]
        at = wanted.header_among(lines)
        is_whole = wanted.found_in(lines[at]).keys() >= set(wanted.required)
        usual_width = median_high(len(cells) for cells in lines[at:] if cells) if any(lines[at:]) else 0
        return is_whole, wanted.count_known(lines[at]), min(len(lines[at]), usual_width), -at

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    return separator, 1 - fits[separator][-1]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _unquoted(block: bytes, separator: str, width: int) -> tuple[pl.DataFrame, bool] | None:
    """The cells, and whether they are trimmed.

    Lines with no quote and the right number of cells mean the same to Polars as to the careful parser.
    """
    if b'"' in block or (b"\r" in block and b"\r" in (block := block.replace(b"\r\n", b"\n"))):
        return None
    block = block if block.endswith(b"\n") else block + b"\n"
    lines, separators, is_trimmed = _surveyed(block, separator)
    if separators != lines * (width - 1):
        return None
    try:
        cells = pl.read_csv(block, has_header=False, separator=separator, quote_char=None, infer_schema=False)
    except pl.exceptions.PolarsError:  # a line has too many cells
        return None
    return (cells.slice(1), is_trimmed) if cells.shape == (lines, width) else None


def _surveyed(block: bytes, separator: str) -> tuple[int, int, bool]:
    """The numbers of lines and separators, and whether all cells begin and end in ASCII that is not blank."""
    signed, lines, separators, is_trimmed = np.frombuffer(block, np.int8), 0, 0, True
    for start in range(0, len(block), _STEP):
        chunk = signed[start : start + _STEP + 1]  # with the next one's first byte
        is_line_end, is_separator = chunk == ord("\n"), chunk == ord(separator)
        lines += int(np.count_nonzero(is_line_end[:_STEP]))
        separators += int(np.count_nonzero(is_separator[:_STEP]))
        if is_trimmed:
            is_edge = is_line_end | is_separator
            is_doubtful = (chunk <= ord(" ")) > is_edge
            is_trimmed = not ((is_doubtful[1:] & is_edge[:-1]).any() or (is_doubtful[:-1] & is_edge[1:]).any())
    return lines, separators, is_trimmed


def _parsed(lines: _Lines, separator: str, width: int, done: int, last: int) -> tuple[list[pl.Series], list[int], int]:
    """The rows that begin by the line `last`, the line of each, and how many lines are then done."""
    source = _literal_quotes(lines) if separator == "\t" else iter(lines.one, "")
    reader = csv.reader(source, delimiter=separator, strict=True, skipinitialspace=True)
    cells: list[str] = []
    numbers, before = [], done
    try:
        for row in reader:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise csv.Error(f"{len(row)} cells under a header of {width}; quote a cell with {separator!r}")
                row = (row + [""] * width)[:width]
            end = before + reader.line_num
            if end > done + 1 and _swallows_rows(row, separator):
                raise csv.Error(f"a quote is closed only on line {end}, and would merge these rows: double it")
            cells += row
            numbers.append(done + 1)
            if (done := end) >= last:
                break
    except csv.Error as error:
        raise csv.Error(f"line {done + 1}: {error}") from error
    return [pl.Series(cells[position::width], dtype=pl.String) for position in range(width)], numbers, done


def _swallows_rows(row: Sequence[str], separator: str) -> bool:
    """Whether one cell's lines would each be a whole row, were its quotes taken as text."""
    for position, cell in enumerate(row):
        first, *others = [line.split(separator) for line in cell.splitlines() if line] or [[]]
        if not others:
            continue
        rows = [[*row[:position], *first], *others[:-1], [*others[-1], *row[position + 1 :]]]
        # In a narrow table prose can fit by chance, so the rows must also begin alike.
        starts = {re.sub(r"[^\d ]+", "a", re.sub(r"\d+", "0", cells[0])) for cells in rows}
        if len(row) > 1 and {len(cells) for cells in rows} == {len(row)}:
            return len(row) >= _TELLING_WIDTH or len(starts) == 1
    return False


def _literal_quotes(lines: _Lines) -> Iterator[str]:
    """In TSV a quote is text, unless it wraps a whole cell as spreadsheets write it; a stray one merges no rows."""
    while line := lines.one():
        if '"' not in line:
            yield line
            continue
        while _OPENS.search(line):
            following = [lines.one()]
            while following[-1] and _GOES_ON.match(following[-1]):
                following.append(lines.one())
            if not _CLOSES.match(following[-1]):
                lines.put_back(list(filter(None, following)))
                break
            line += "".join(following)
        cells = line.rstrip("\r\n").split("\t")
        quoted = (cell if _WRAPPED.fullmatch(cell) else '"' + cell.replace('"', '""') + '"' for cell in cells)
        yield from re.split("(?<=\n)", "\t".join(quoted))
