"""Reads a category tree in the forms that people have: paths, `id - path`, level columns, and parent-ID tables."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.categories import join_path
from aislemap.formats.compression import open_text
from aislemap.formats.tables import HEADER_SEARCH_LINES, ROW, column_name, read_table
from taxonomy_svc.names import MAX_LEVELS, MAX_PATHS, levels_of

_ID = re.compile(r"((unique|category|cat|node|label)_?)?id|cid|code|(类目|分类)?(id|编号|编码)")
_PARENT = re.compile(
    r"parent(_?(category|cat|node))?(_?(id|cid|code))?|pid|(父|上级)(级|类目|分类|节点)?(id|编号|编码)?"
)
_NAME = re.compile(r"((category|cat|node)_?)?name|title|label|category|(类目|分类)?名称")
_PATH = re.compile(r"((category|full)_)?path|category|label|(类目|分类)?路径|类目|分类")
_LEVEL = re.compile(
    r"(?:(?:category_?)?(?:level|tier)|l|lv|category|cat)_?(\d+)(?:_name)?|([一二三四五六七八九])级(?:类目|分类|品类)?(?:名称)?"
)
_NUMBERED_LINE = re.compile(r"([\w.-]*\d[\w.-]*)(?: - |\t)(.+)")
_COMMENT = re.compile(r"\s*(#(?!\d)|```)")  # "#2 Pencils" is a name
_NO_PARENT = (None, "0", "-1", "null", "NULL", "None", "\\N")
_TABLE_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson", ".json"}
_MAX_LINES = 10 * MAX_PATHS


class Entry(NamedTuple):
    path: str
    node_id: str = ""  # the file's own ID for it


Row = tuple[int, Entry]


def read_tree(file: Path, encoding: str = "utf-8") -> list[Entry]:
    """The file's distinct paths, in its order."""
    entries: dict[str, Entry] = {}
    for number, entry in _rows(file, encoding):
        try:
            levels_of(entry.path)
        except BadInputError as error:
            raise type(error)(f"{file}, line {number}: {error}") from error
        entries.setdefault(entry.path, entry)
    if not entries:
        raise BadInputError(f"{file} has no categories")
    return list(entries.values())


def _rows(file: Path, encoding: str) -> Iterable[Row]:
    if _TABLE_SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes):
        return _table_rows(file, (), encoding)
    lines = []
    with open_text(file, encoding) as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise BadInputError(f"{file} is not {encoding} text: save it as UTF-8, or name its encoding")
            if number > _MAX_LINES:
                raise LimitError(f"{file} has more than {_MAX_LINES:,} lines")
            if (line := line.lstrip("\ufeff").rstrip()) and not _COMMENT.match(line):
                lines.append((number, line))
    for at, (_, line) in enumerate(lines[:HEADER_SEARCH_LINES]):
        if ">" in line:
            break
        header = [column_name(cell.strip('" ')) for cell in re.split(r"[\t,;|]", line)]
        if _column(header, _ID) and _column(header, _PARENT) and not _tree_columns(header):
            return _table_rows(file, (), encoding)
        if (wanted := _tree_columns(header)) and (len(header) > 1 or at == 0):
            return _table_rows(file, wanted, encoding) if len(header) > 1 else _plain_rows(file, lines[1:])
    return _plain_rows(file, lines)


def _plain_rows(file: Path, lines: list[tuple[int, str]]) -> Iterable[Row]:
    """A file with no header."""
    indents = [len(line) - len(line.lstrip(" ")) for _, line in lines]
    step = math.gcd(*indents)
    if step > 1 and not indents[0] and not any(">" in line for _, line in lines):  # an outline, indented by spaces
        lines = [(n, "\t" * (indent // step) + line[indent:]) for (n, line), indent in zip(lines, indents, strict=True)]
    is_csv = ".csv" in map(str.lower, file.suffixes)
    if is_csv or any("\t" in line for _, line in lines):
        table = [next(csv.reader([line], delimiter="," if is_csv else "\t")) for _, line in lines]
        numbered = all(len(cells) > 1 and cells[0].strip().isdecimal() for cells in table)
        if not any(">" in cell for cells in table for cell in cells[numbered + 1 :]):
            rows = zip(lines, table, strict=True)
            return _level_rows(file, ((line[0], cells[0].strip() * numbered, cells[numbered:]) for line, cells in rows))
        if not all(line[0].isspace() or "\t" not in line for _, line in lines):
            raise BadInputError(f"{file} has several columns of paths: name the one to read `path` in a header")
    matches = [_NUMBERED_LINE.fullmatch(line.strip()) for _, line in lines]
    if all(matches):
        return [
            (line[0], Entry(match[2].strip(), match[1])) for line, match in zip(lines, matches, strict=True) if match
        ]
    return [(number, Entry(line.strip())) for number, line in lines]


def _tree_columns(header: Sequence[str]) -> list[str]:
    """The level columns in order; or ID, parent and name; or the path; or none."""
    numbers = {
        name: match[1] or " 一二三四五六七八九".index(match[2]) for name in header if (match := _LEVEL.fullmatch(name))
    }
    if {0, 1} & set(map(int, numbers.values())):
        return sorted(numbers, key=lambda name: int(numbers[name]))
    linked = [_column(header, pattern) for pattern in (_ID, _PARENT, _NAME)]
    return linked if all(linked) else list(filter(None, [_column(header, _PATH)]))


def _column(header: Sequence[str], pattern: re.Pattern[str]) -> str:
    return next(filter(pattern.fullmatch, header), "")


def _table_rows(file: Path, required: Sequence[str], encoding: str) -> Iterable[Row]:
    table = read_table(file, required, encoding)
    header = [name for name in table.columns if name != ROW]
    if not (columns := _tree_columns(header)):
        raise BadInputError(
            f"{file} needs the column `path`, or `level 1`, `level 2` and so on, or `id`, `parent_id` and `name`; "
            f"it has {', '.join(header)}"
        )
    if _PARENT.fullmatch(columns[len(columns) // 2]):
        # pandas writes a column of IDs that has gaps as 1.0, 2.0.
        whole = pl.col(columns[:2]).str.replace(r"^(\d+)\.0$", "$1")
        return _linked_rows(file, table.select(ROW, whole, columns[2]).rows())
    ids = table[name].fill_null("").to_list() if (name := _column(header, _ID)) else [""] * table.height
    return _level_rows(file, zip(table[ROW], ids, table.select(columns).fill_null("").rows(), strict=True))


def _level_rows(file: Path, rows: Iterable[tuple[int, str, Sequence[str]]]) -> Iterator[Row]:
    """Empty cells on the left repeat the row above, as merged cells and outlines leave them."""
    above: list[str] = []
    for number, node_id, cells in rows:
        if filled := [at for at, cell in enumerate(cells) if cell.strip()]:
            if filled[0] > len(above):
                raise BadInputError(f"{file}, line {number}: {cells[filled[0]].strip()} has no level above it")
            above = above[: filled[0]] + [cells[at].strip() for at in filled]
            yield number, Entry(join_path(above), node_id)


def _linked_rows(file: Path, rows: list[tuple[int, str | None, str | None, str | None]]) -> Iterator[Row]:
    nodes: dict[str, tuple[str | None, str]] = {}
    for number, node_id, parent, name in rows:
        if node_id is None or name is None:
            raise BadInputError(f"{file}, line {number}, has no {'ID' if name else 'name'}")
        if nodes.setdefault(node_id, (parent, name)) != (parent, name):
            raise BadInputError(f"{file}, line {number}: {nodes[node_id][1]} and {name} have the same ID, {node_id}")
    for number, node_id, _, _ in rows:
        chain = [str(node_id)]
        while (parent := nodes[chain[-1]][0]) in nodes:
            if parent in chain:
                cycle = " > ".join(f"{nodes[each][1]} (ID {each})" for each in reversed(chain[chain.index(parent) :]))
                raise BadInputError(f"{file} has a cycle of parents: {cycle}")
            if len(chain) > 100 * MAX_LEVELS:
                raise LimitError(f"{file}, line {number}: {nodes[chain[0]][1]} is more than {MAX_LEVELS} levels deep")
            chain.append(str(parent))
        if parent not in _NO_PARENT:
            orphan = f"{nodes[chain[-1]][1]} (ID {chain[-1]})"
            raise BadInputError(f"{file} has an orphan: the parent of {orphan} is {parent}, and no row has that ID")
        yield number, Entry(join_path(nodes[each][1] for each in reversed(chain)), chain[0])
