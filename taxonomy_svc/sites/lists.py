"""Reads lists of domains: one a line, hosts files, ad-block rules, or a table with a category for each."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.compression import open_text
from aislemap.formats.headers import column_name
from aislemap.formats.spreadsheets import from_text_cells
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.formats.tables import ROW, read_table
from aislemap.ports.sites import LIST_SCHEMA
from taxonomy_svc.sites.domains import domains_of

MAX_LIST_CHARACTERS = 1 << 30
_LIST_SUFFIXES = {".txt", ".list", ".hosts", ".domains", ".gz", ".zst"}
_NAMED_BY_FOLDER = ("domains", "hosts")  # as in the UT1 and squidGuard collections
_OWN_NAMES = ["localhost", "localhost.localdomain", "local", "broadcasthost", "0.0.0.0"]


class DomainList(NamedTuple):
    path: Path
    rows: pl.DataFrame  # LIST_SCHEMA
    skipped: list[int]  # the lines that name something other than a whole domain


def read_lists(path: Path, category: str = "", table: TableOptions = AS_IS) -> Iterator[DomainList]:
    """A file, or the lists in a folder, where each has the category that its file or its own folder is named for."""
    if not path.is_dir():
        named = path.absolute().parent.name if _stem(path) in _NAMED_BY_FOLDER[:1] and not path.suffix else ""
        yield _read(path, category or named, table)
        return
    files = [file for file in sorted(path.rglob("[!.]*")) if file.is_file() and _is_list(file)]
    if not files:
        raise BadInputError(f"{path} holds no lists, such as gambling.txt or gambling/domains")
    for file in files:
        named = file.absolute().parent.name if _stem(file) in _NAMED_BY_FOLDER else _stem(file)
        yield _read(file, category or named, table)


def entries(path: Path, encoding: str) -> pl.DataFrame:
    """ROW and `entry` for each line that is neither empty nor a comment."""
    with open_text(path, encoding) as file:
        text = file.read(MAX_LIST_CHARACTERS + 1)
    if len(text) > MAX_LIST_CHARACTERS:
        raise LimitError(f"{path} is over {MAX_LIST_CHARACTERS >> 30} GiB: split it")
    lines = pl.Series("entry", [text.replace("\r\n", "\n").replace("\r", "\n")]).str.split("\n").explode()
    entry = (
        pl.col("entry").str.replace(r"^[\s\ufeff]*(?:[#!;\[].*|//\s.*)|\s#.*", "").str.strip_chars(' \t\xa0\ufeff",;')
    )
    return lines.to_frame().with_row_index(ROW, 1).with_columns(entry).filter(pl.col("entry") != "")


def _stem(path: Path) -> str:
    while path.suffix.lower() in _LIST_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def _is_list(path: Path) -> bool:
    stem = _stem(path).lower()
    return stem in _NAMED_BY_FOLDER or (stem != path.name.lower() and stem not in ("readme", "license", "urls"))


def _read(path: Path, category: str, options: TableOptions) -> DomainList:
    if (
        path.suffix.lower() in (".parquet", ".xlsx", ".ods", ".jsonl")
        or options.columns
        or _has_header(path, options.encoding)
    ):
        table = from_text_cells(read_table(path, ["domain"] if category else ["domain", "category"], options))
        if "subscribers" in table.columns and not category:  # the table of `sites unknown`, partly filled in
            table = table.drop_nulls("category")
        found = table.select(ROW, entry="domain", category=pl.lit(category) if category else "category")
    elif category:
        found = _listed(entries(path, options.encoding)).with_columns(category=pl.lit(category))
    else:
        raise BadInputError(f"say what {path} is a list of, with --category; or give a table of domain and category")
    # The category of one page says little about the rest of its site.
    is_page = pl.col("entry").str.contains(r"[^/:]/+[^/]")
    found = found.with_columns(domain=domains_of(found["entry"]))
    usable = pl.col("domain").is_not_null() & pl.col("category").is_not_null() & ~is_page
    rows, skipped = found.filter(usable), found.filter(~usable)
    if skipped.height > rows.height:
        raise BadInputError(f"{path} is not a list of domains: most lines, from line {skipped[ROW][0]} on, name none")
    return DomainList(path, rows.select(LIST_SCHEMA.names()), skipped[ROW].unique().sort().to_list())


def _has_header(path: Path, encoding: str) -> bool:
    with open_text(path, encoding) as file:
        head = file.read(4096).splitlines()[:10]
    lines = (line.translate(str.maketrans("\t;|:{", ",,,,,")) for line in head if not line.startswith(("#", "!")))
    return any(column_name(cell.strip(' "')) == "domain" for line in lines for cell in line.split(","))


def _listed(lines: pl.DataFrame) -> pl.DataFrame:
    """Unwraps `0.0.0.0 a.example b.example` and `||a.example^`."""
    hosts_line = pl.col("entry").str.contains(r"^[0-9a-fA-F.:]+(?:%\w+)?\s")
    hosts = lines.filter(hosts_line).with_columns(pl.col("entry").str.extract_all(r"\S+").list.slice(1))
    hosts = hosts.explode("entry").filter(~pl.col("entry").is_in(_OWN_NAMES) & ~pl.col("entry").str.starts_with("ip6-"))
    rules = pl.col("entry").str.strip_prefix("||").str.strip_suffix("^")
    return pl.concat([lines.filter(~hosts_line).with_columns(rules), hosts])
