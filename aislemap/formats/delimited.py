"""Splits CSV and its kin into rows of cells, and refuses a quote that would swallow rows."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from statistics import median_high

from aislemap.errors import BadInputError
from aislemap.formats.headers import Wanted

MAX_CELL_CHARACTERS = 32 << 20
_SEPARATORS = "\t,;|"
_QUOTED_TEXT = r'(?:[^"\t]|"")*+'
_WRAPPED, _OPENS, _GOES_ON, _CLOSES = (
    re.compile(pattern.format(_QUOTED_TEXT)) for pattern in ('"{}"', '(?:^|\t)"{}$', "{}$", '{}"(?:\t|\r?\n?$)')
)
_TELLING_WIDTH = 4

csv.field_size_limit(MAX_CELL_CHARACTERS)


def split(head: list[str], rest: Iterable[str], wanted: Wanted) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, which lies in `head`, and each later row with the number of its first line."""

    def fit(separator: str) -> tuple[bool, int, int, int]:
        lines = [_cells(line, separator) for line in head]
        at = wanted.header_among(lines)
        found = wanted.found_in(lines[at])
        usual_width = median_high(len(cells) for cells in lines[at:] if cells) if any(lines[at:]) else 0
        return found.keys() >= set(wanted.required), len(found), min(len(lines[at]), usual_width), -at

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    at = -fits[separator][-1]
    header = _cells(head[at], separator)
    return header, _rows(chain(head[at + 1 :], rest), separator, len(header), at + 1, wanted.origin)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rows(
    lines: Iterable[str], separator: str, width: int, skipped: int, origin: object
) -> Iterator[tuple[int, list[str]]]:
    lines = _literal_quotes(iter(lines)) if separator == "\t" else lines
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        for row in reader:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise csv.Error(f"{len(row)} cells under a header of {width}; quote a cell with {separator!r}")
                row = (row + [""] * width)[:width]
            last = reader.line_num + skipped
            if last > line and _swallows_rows(row, separator):
                raise csv.Error(f"a quote is closed only on line {last}, and would merge these rows: double it")
            yield line, row
            line = last + 1
    except csv.Error as error:
        raise BadInputError(f"{origin}, line {line}: {error}") from error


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


def _literal_quotes(lines: Iterator[str]) -> Iterator[str]:
    """In TSV a quote is text, unless it wraps a whole cell as spreadsheets write it; a stray one merges no rows."""
    ahead: deque[str] = deque()

    def take() -> str:
        return ahead.popleft() if ahead else next(lines, "")

    while line := take():
        if '"' not in line:
            yield line
            continue
        while _OPENS.search(line):
            following = [take()]
            while following[-1] and _GOES_ON.match(following[-1]):
                following.append(take())
            if not _CLOSES.match(following[-1]):
                ahead.extendleft(filter(None, reversed(following)))
                break
            line += "".join(following)
        cells = line.rstrip("\r\n").split("\t")
        quoted = (cell if _WRAPPED.fullmatch(cell) else '"' + cell.replace('"', '""') + '"' for cell in cells)
        yield from re.split("(?<=\n)", "\t".join(quoted))
