"""Splits CSV and its kin into rows of cells, and refuses a quote that would swallow rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_high
from typing import IO, NamedTuple

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.headers import Wanted

MAX_CELL_CHARACTERS = 32 << 20
BATCH_ROWS, BATCH_CHARACTERS = 100_000, 32 << 20
_BATCH_CELLS, _BLOCK_CHARACTERS, _FIRST_LINES = 500_000, 4 << 20, 1000
_SEPARATORS = "\t,;|"
_QUOTED_TEXT = r'(?:[^"\t]|"")*+'
_WRAPPED, _OPENS, _GOES_ON, _CLOSES = (
    re.compile(pattern.format(_QUOTED_TEXT)) for pattern in ('"{}"', '(?:^|\t)"{}$', "{}$", '{}"(?:\t|\r?\n?$)')
)
_TELLING_WIDTH = 4

csv.field_size_limit(MAX_CELL_CHARACTERS)


class Cells(NamedTuple):
    """A batch of a table, as its file has it."""

    header: Sequence[str]
    columns: Sequence[pl.Series]
    lines: Sequence[int] | pl.Series


def batches(head: list[str], rest: IO[str], wanted: Wanted) -> Iterator[Cells]:
    """At least one. The header lies in `head`."""
    separator, done = _header_line(head, wanted)
    header, lines = _cells(head[done - 1], separator), _Lines(head[done:], rest)
    most = max(1, min(BATCH_ROWS, _BATCH_CELLS // max(len(header), 1)))
    block = "".join(islice(iter(lines.one, ""), min(most, _FIRST_LINES)))
    if not block:
        yield Cells(header, [pl.Series(dtype=pl.String)] * len(header), [])
    while block:
        if (cells := _unquoted(block, separator, len(header))) is not None:
            for rows in cells.iter_slices(most):
                yield Cells(header, rows.get_columns(), range(done + 1, done + 1 + rows.height))
                done += rows.height
        else:
            lines.put_back(split := io.StringIO(block, newline="").readlines())
            last = done + len(split)
            while done < last:
                try:
                    columns, numbers, done = _parsed(lines, separator, len(header), done, min(last, done + most))
                except csv.Error as error:
                    raise BadInputError(f"{wanted.origin}, {error}") from error
                yield Cells(header, columns, numbers)
        block = lines.block()


class _Lines:
    def __init__(self, ahead: list[str], text: IO[str]) -> None:
        self._ahead, self._text = deque(ahead), text

    def one(self) -> str:
        """Empty at the end."""
        return self._ahead.popleft() if self._ahead else self._text.readline()

    def block(self) -> str:
        """Many whole lines, with no Python object for each. Empty at the end."""
        ahead, self._ahead = self._ahead, deque()
        return "".join([*ahead, self._text.read(_BLOCK_CHARACTERS), self._text.readline()])

    def put_back(self, lines: list[str]) -> None:
        self._ahead.extendleft(reversed(lines))


def _header_line(head: list[str], wanted: Wanted) -> tuple[str, int]:
    """The separator that fits best, and the number of the header's line."""

    def fit(separator: str) -> tuple[bool, int, int, int]:
        lines = [_cells(line, separator) for line in head]
        at = wanted.header_among(lines)
        found = wanted.found_in(lines[at])
        usual_width = median_high(len(cells) for cells in lines[at:] if cells) if any(lines[at:]) else 0
        return found.keys() >= set(wanted.required), len(found), min(len(lines[at]), usual_width), -at

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    return separator, 1 - fits[separator][-1]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _unquoted(block: str, separator: str, width: int) -> pl.DataFrame | None:
    """Lines with no quote and the right number of cells mean the same to Polars as to the careful parser."""
    lines = block.count("\n") + (not block.endswith("\n"))
    has_lone_return = "\r" in block and block.count("\r") > block.count("\r\n")
    if '"' in block or has_lone_return or block.count(separator) != lines * (width - 1):
        return None
    try:
        cells = pl.read_csv(
            f"{separator * (width - 1)}\n{block}".encode(),  # sets the width, and is not the mark of a packed file
            has_header=False, separator=separator, quote_char=None, infer_schema=False,
        ).slice(1)  # fmt: skip
    except pl.exceptions.PolarsError:  # a line has too many cells
        return None
    return cells if cells.shape == (lines, width) else None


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
