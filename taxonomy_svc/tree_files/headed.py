"""Tree tables whose header says which column is what."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.formats.headers import column_name
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import HEADER_SEARCH_LINES, ROW, header_of, read_table
from taxonomy_svc.tree_files.rows import Row, depth_rows, level_rows, linked_rows, unknown_form

_PATTERNS = {
    "id": r"((unique|category|cat|node|label|iab)_?)?(id|code)|cid|(类目|分类)?(id|编号|编码)",
    "parent_id": r"(category_)?parent(_?(category|cat|node))?(_?(id|cid|code))?|pid"
    r"|(父|上级)(级|类目|分类|节点)?(id|编号|编码)?",
    "name": r"((category|cat|node)_?)?name|title|label|(iab_)?category|(类目|分类)?名称",
    "depth": r"((category|cat)_?)?(depth|tier|level)|层级|级别",
    "path": r"((category|full)_)?path|(google_product_)?category|categories|label|taxonomy|breadcrumbs?|product_type"
    r"|(类目|分类)?路径|类目|分类",
}
_LEVEL = re.compile(
    r"(?:(?:category_?)?(?:level|tier)|l|lv|category|cat)_?(\d+)(?:_name)?|([一二三四五六七八九])级(?:类目|分类|品类)?(?:名称)?"
)
_SUBCATEGORY = re.compile(r"((?:sub_?)+)categor(?:y|ies)")
_USUAL_HEADERS = ("path", "category", "id", "parent_id", "name", "tier", "level_1", "level1", "tier_1", "一级类目")


def header_in_table(file: Path, options: TableOptions) -> list[str]:
    return header_of(file, [*_USUAL_HEADERS, *map(column_name, options.columns.values())], options.encoding)


def header_in_lines(lines: Sequence[tuple[int, str]], options: TableOptions) -> list[str]:
    """The first line that names the columns of some form, or a tree's ID and parent; else nothing."""
    for at, (_, line) in enumerate(lines[:HEADER_SEARCH_LINES]):
        if ">" in line:
            break
        header = [column_name(cell.strip('" ')) for cell in re.split(r"[\t,;|]", line)]
        columns = _columns(header, options)
        if (_form(columns) or {"id", "parent_id"} <= columns.keys()) and (len(header) > 1 or at == 0):
            return header
    return []


def table_rows(file: Path, header: list[str], options: TableOptions) -> Iterable[Row]:
    columns = _columns(header, options)
    if not (form := _form(columns)):
        raise unknown_form(file, header)
    names = list(dict.fromkeys([*form, *columns.keys() & {"id"}]))
    table = read_table(file, names, replace(options, columns={name: columns[name] for name in names}))
    table = table.filter(~pl.any_horizontal(pl.col(names).eq_missing("```")))  # the end of a pasted block
    # pandas writes a column of IDs that has gaps as 1.0, 2.0.
    table = table.with_columns(pl.col({"id", "parent_id"} & {*names}).str.replace(r"^(\d+)\.0$", "$1"))
    if "parent_id" in form:
        return linked_rows(file, table.select(ROW, *form).rows())
    ids = table["id"].fill_null("").to_list() if "id" in names else [""] * table.height
    rows = zip(table[ROW], ids, table.select(form).fill_null("").rows(), strict=True)
    # Beside a depth, whole paths need none.
    if "depth" in form and not table["name"].str.contains(">").any():
        return depth_rows(file, [(number, node_id, depth, name) for number, node_id, (depth, name) in rows])
    return level_rows(file, ((number, node_id, cells["depth" in form :]) for number, node_id, cells in rows))


def _columns(header: Sequence[str], options: TableOptions) -> dict[str, str]:
    """Our names for the header's cells. What the user names counts only in a file that has it, as there may be two."""
    named = {column_name(ours): column_name(theirs) for ours, theirs in options.columns.items()}
    if unknown := [ours for ours in named if ours not in _PATTERNS and not re.fullmatch(r"level_\d+", ours)]:
        raise BadInputError(f"--column names {unknown[0]}, which is none of {', '.join(_PATTERNS)}, level_1, level_2…")
    chosen = {ours: theirs for ours, theirs in named.items() if theirs and theirs in header}
    if _form(chosen):
        return {
            name: cell for name, cell in _known(header).items() if name == "id" and cell not in chosen.values()
        } | chosen
    found = _known([cell for cell in header if cell not in chosen.values()])
    return {ours: theirs for ours, theirs in found.items() if named.get(ours) != ""} | chosen


def _known(header: Sequence[str]) -> dict[str, str]:
    found = {ours: cell for ours, pattern in _PATTERNS.items() for cell in header[::-1] if re.fullmatch(pattern, cell)}
    for cell in header:
        if level := _LEVEL.fullmatch(cell):
            found[f"level_{int(level[1] or ' 一二三四五六七八九'.index(level[2]))}"] = cell
        elif (sub := _SUBCATEGORY.fullmatch(cell)) and "category" in header:
            found |= {"level_1": "category", f"level_{sub[1].count('sub') + 1}": cell}
    return found


def _form(columns: dict[str, str]) -> list[str]:
    """The columns to read: the levels in order; ID, parent and name; the path; depth and name; or none."""
    levels = sorted((name for name in columns if name.startswith("level_")), key=lambda name: int(name[6:]))
    if {"level_0", "level_1"}.intersection(levels):
        return levels
    forms = [["id", "parent_id", "name"], ["path"], ["depth", "name"]]
    if columns.get("path") == columns.get("name"):  # `category` is a name, and no path, beside a parent or a depth
        forms = forms[:1] if "parent_id" in columns else [forms[2], forms[1]]
    return next((form for form in forms if columns.keys() >= set(form)), [])
