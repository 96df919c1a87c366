"""Turns the rows of each form of tree table into paths."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.categories import join_path
from taxonomy_svc.names import MAX_LEVELS

_NO_PARENT = (None, "0", "-1", "null", "NULL", "None", "\\N")


class Entry(NamedTuple):
    path: str
    node_id: str = ""  # the file's own ID for it


Row = tuple[int, Entry]
"""A line's number, and what it holds."""


def unknown_form(file: Path, header: Sequence[str]) -> BadInputError:
    return BadInputError(
        f"{file} has the columns {', '.join(filter(None, header))[:300]}, and a tree needs the column `path`; or "
        "`level 1`, `level 2` and so on; or `id`, `parent_id` and `name`; or `depth` and `name`. Say which is which, "
        "as in --column path=HEADER or --column level_1=HEADER, or add such a header"
    )


def level_rows(file: Path, rows: Iterable[tuple[int, str, Sequence[str]]]) -> Iterator[Row]:
    """Empty cells on the left repeat the row above, as merged cells and outlines leave them."""
    above: list[str] = []
    for number, node_id, cells in rows:
        if filled := [at for at, cell in enumerate(cells) if cell.strip()]:
            if filled[0] > len(above):
                raise BadInputError(f"{file}, line {number}: {cells[filled[0]].strip()} has no level above it")
            above = above[: filled[0]] + [cells[at].strip() for at in filled]
            yield number, Entry(join_path(above), node_id)


def depth_rows(file: Path, rows: Sequence[tuple[int, str, str, str]]) -> Iterator[Row]:
    """An outline in which each row says how deep it is: `2`, or `Tier 2`. The top may be 0 or 1."""
    depths = []
    for number, _, depth, name in rows:
        if not (found := re.fullmatch(r"\D*(\d{1,2})(\.0)?\D*", depth)) or not name:
            raise BadInputError(f"{file}, line {number}, needs a name and its depth, such as 2 or Tier 2")
        depths.append(int(found[1]))
    top = min([1, *depths])
    if sorted(depths) == depths and depths.count(top) > 1 and depths[-1] > top and not _ids_show_parents(rows, depths):
        raise BadInputError(f"{file} is sorted by depth, so it does not say which row is whose parent: add parent_id")
    outline = zip(rows, depths, strict=True)
    return level_rows(file, ((row[0], row[1], [""] * (depth - top) + [row[3]]) for row, depth in outline))


def _ids_show_parents(rows: Sequence[tuple[int, str, str, str]], depths: list[int]) -> bool:
    """Whether the deeper rows' IDs start with the last top row's, as IAB2-1 does with IAB2."""
    last_top = depths.count(depths[0]) - 1
    return bool(rows[last_top][1]) and all(row[1].startswith(rows[last_top][1]) for row in rows[last_top:])


def linked_rows(file: Path, rows: list[tuple[int, str | None, str | None, str | None]]) -> Iterator[Row]:
    """A row that is its own parent is a root, as eBay marks them."""
    nodes: dict[str, tuple[str | None, str]] = {}
    for number, node_id, parent, name in rows:
        if node_id is None or name is None:
            raise BadInputError(f"{file}, line {number}, has no {'ID' if name else 'name'}")
        node = None if parent == node_id else parent, name
        if nodes.setdefault(node_id, node) != node:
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
