"""Trees with no header: a path a line, with or without an ID before it; outlines; and bare level columns."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.compression import open_text
from taxonomy_svc.names import MAX_PATHS
from taxonomy_svc.tree_files.rows import Entry, Row, level_rows, unknown_form

_MAX_LINES = 10 * MAX_PATHS
_MAX_LINE_CHARACTERS = 100_000
_COMMENT = re.compile(r"\s*(#(?!\d)|```|sep=.$)")  # "#2 Pencils" is a name
_ID = r"[A-Za-z_.+-]*[0-9][0-9A-Za-z_.+-]*|\w+://\S+"
_WITH_ID = re.compile(rf"({_ID})(?:\s+[-–:]\s|\t)\s*(.+)")  # as Google and Shopify write them

Lines = list[tuple[int, str]]


def read_lines(file: Path, encoding: str) -> Lines:
    """Less comments, and lines that hold only separators."""
    lines = []
    with open_text(file, encoding) as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise BadInputError(f"{file} is not {encoding} text: save it as UTF-8, or name its encoding")
            if number > _MAX_LINES or len(line) > _MAX_LINE_CHARACTERS:
                raise LimitError(f"{file} has over {_MAX_LINES:,} lines, or one of {_MAX_LINE_CHARACTERS:,} characters")
            if (line := line.lstrip("\ufeff").rstrip("\r\n ")).strip('\t ,;"\x1a') and not _COMMENT.match(line):
                lines.append((number, line))
    return lines


def line_rows(file: Path, lines: Lines) -> Iterable[Row]:
    if _starts_with_title(lines):
        raise BadInputError(f"{file}, line {lines[0][0]}, looks like a title: start it with #, or remove the gap below")
    indents = [len(line) - len(line.lstrip(" ")) for _, line in lines]
    step = math.gcd(*indents)
    if step > 1 and not indents[0] and not any(">" in line for _, line in lines):  # an outline, indented by spaces
        lines = [(n, "\t" * (indent // step) + line[indent:]) for (n, line), indent in zip(lines, indents, strict=True)]
    if separator := _separator(file, lines):
        return _column_rows(file, lines, separator)
    return listed_rows(file, lines)


def _starts_with_title(lines: Lines) -> bool:
    """A name that stands apart, above the only gap, and that no other line starts with."""
    if len(lines) < 3 or lines[0][0] + 1 == lines[1][0] or lines[-1][0] - lines[1][0] != len(lines) - 2:
        return False
    first = lines[0][1].strip("\t ,;")
    is_one_name = not re.search(r"[>\t,;]", first) and not _WITH_ID.match(first)
    return is_one_name and not any(line.startswith((first, " ", "\t")) for _, line in lines[1:])


def listed_rows(file: Path, lines: Lines) -> list[Row]:
    is_quoted = all(re.fullmatch(r'"([^"]|"")*"|[^"].*', line.strip()) for _, line in lines)
    texts = [_unquoted(line.strip()) if is_quoted else line.strip() for _, line in lines]
    matches = list(map(_WITH_ID.fullmatch, texts))
    if not _has_ids(file, lines, [match[1] if match else "" for match in matches]):
        return [(number, Entry(text)) for (number, _), text in zip(lines, texts, strict=True)]
    return [(line[0], Entry(match[2], match[1])) for line, match in zip(lines, matches, strict=True) if match]


def _has_ids(file: Path, lines: Lines, ids: list[str]) -> bool:
    """`ids` has what looks like each line's ID. A name such as 3D Printers starts many lines; an ID starts one."""
    if 2 * len(set(ids) - {""}) <= len({line for _, line in lines}):
        return False
    if "" in ids:
        raise BadInputError(f"{file}, line {lines[ids.index('')][0]}, has no ID before its path, as the others do")
    return True


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if text.startswith('"') else text


def _separator(file: Path, lines: Lines) -> str:
    """Names hold commas too, so outside CSV a separator counts only if every line has as many of it."""
    has_paths = any(">" in line for _, line in lines)
    if any("\t" in (line.strip() if has_paths else line) for _, line in lines):
        return "\t"
    for separator in ";|" if has_paths else ";|,":
        counts = Counter(line.count(separator) for _, line in lines)
        if len(lines) > 1 and len(counts) == 1 and not counts[0] and not (has_paths and ">" in lines[0][1]):
            return separator
    if ".csv" in map(str.lower, file.suffixes):
        return ";" if 2 * sum(";" in line for _, line in lines) > len(lines) else ","
    return "\t" * (".tsv" in map(str.lower, file.suffixes))


def _column_rows(file: Path, lines: Lines, separator: str) -> Iterable[Row]:
    table = [_cells(file, number, line, separator) for number, line in lines]
    widest = max(table[:10], key=lambda cells: sum(map(bool, cells)), default=[])
    ids = [cells[0] if any(cells[1:]) and re.fullmatch(_ID, cells[0]) else "" for cells in table]
    if len(ids) > 1 and not ids[0] and all(ids[1:]):
        raise unknown_form(file, widest)
    has_ids = _has_ids(file, lines, ids)
    levels = [cells[has_ids:] for cells in table]
    if _is_unlike_levels(levels) or (not has_ids and _may_have_header(levels)):
        raise unknown_form(file, widest)
    rows = zip(lines, table, levels, strict=True)
    return level_rows(file, ((line[0], cells[0] * has_ids, row) for line, cells, row in rows))


def _cells(file: Path, number: int, line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=separator != "\t", skipinitialspace=True))
    except csv.Error as error:
        raise BadInputError(f"{file}, line {number}, has a stray quote or a cell of several lines: {error}") from error
    return [cell.strip() for cell in cells]


def _is_unlike_levels(table: list[list[str]]) -> bool:
    """Whether a column holds numbers, or a row has a gap, or a path after its first cell."""
    if any(any(column) and all(cell.isdecimal() for cell in column if cell) for column in zip(*table, strict=False)):
        return True
    shapes = ("".join("x" if cell else " " for cell in cells).strip() for cells in table)
    return any(" " in shape for shape in shapes) or any(">" in cell for cells in table for cell in cells[1:])


def _may_have_header(table: list[list[str]]) -> bool:
    """Whether a title, or column names that we do not know, may stand above the rows."""
    if len(table) < 2:
        return False
    filled, starts = [sum(map(bool, cells)) for cells in table], [cells[0] for cells in table]
    if len(table[0]) == 1 < min(map(len, table[1:])) and starts[1] and starts.count(starts[0]) == 1:
        return True
    if max(filled) == 1:  # an outline, or one column of paths under what may be its header
        roots = Counter(cells[0].partition(">")[0].strip() for cells in table)
        return roots[table[0][0]] == 1 and all(">" in cells[0] or roots[cells[0]] > 1 for cells in table[1:])
    # A header fills every column, and no other row shares or continues its first cell.
    at = filled.index(max(filled))
    is_continued = not table[at][0] or (at + 1 < len(table) and not table[at + 1][0])
    is_lone = not any(cells[0] == starts[at] for cells in table if cells != table[at])
    return is_lone and not is_continued and all(count < 2 for count in filled[:at])
