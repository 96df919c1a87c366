"""Reads a category tree in the forms that people have: tables with a header, and lists and outlines with none."""

from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.categories import split_path
from aislemap.formats.feeds.category_cells import CategoryCells, unescaped
from aislemap.formats.table_options import AS_IS, TableOptions
from taxonomy_svc.names import levels_of
from taxonomy_svc.tree_files import headed, headless
from taxonomy_svc.tree_files.rows import Entry as Entry
from taxonomy_svc.tree_files.rows import Row

_TABLE_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson", ".json"}


def read_tree(file: Path, options: TableOptions = AS_IS) -> list[Entry]:
    """The file's distinct paths, in its order."""
    if _TABLE_SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes):
        rows = headed.table_rows(file, headed.header_in_table(file, options), options)
    elif header := headed.header_in_lines(lines := headless.read_lines(file, options.encoding), options):
        # Under a lone header, a comma is part of the name.
        rows = headed.table_rows(file, header, options) if len(header) > 1 else headless.listed_rows(file, lines[1:])
    else:
        rows = headless.line_rows(file, lines)
    entries: dict[str, Entry] = {}
    for number, entry in _tidied(list(rows)):
        try:
            levels_of(entry.path)
        except BadInputError as error:
            raise type(error)(f"{file}, line {number}: {error}") from error
        entries.setdefault(entry.path, entry)
    if not entries:
        raise BadInputError(f"{file} has no categories")
    return list(entries.values())


def _tidied(rows: list[Row]) -> list[Row]:
    """As in feeds, entities are text, and a tree that seems to have one level may part its levels in another way."""
    paths = unescaped(pl.Series([entry.path for _, entry in rows], dtype=pl.String)).to_list()
    if not any(len(split_path(path)) > 1 for path in paths):
        cells = CategoryCells(paths, several="\n")
        paths = [next(iter(cells.paths(path)), path) for path in paths]
    return [(number, entry._replace(path=path)) for (number, entry), path in zip(rows, paths, strict=True)]
