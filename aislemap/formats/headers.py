"""Finds a table's header, and gives its columns the names that a command knows them by."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.times import fitting_formats

_LIKE_DATA = re.compile(r"^\W*\d|\d{4}|@|://|:\w*:")


def column_name(text: str) -> str:
    """`Item ID`, `itemId` and ` item-id ` all name the column item_id."""
    text = re.sub(r"^\s*(\*\s*$|\^)", "_", text.lstrip("\ufeff"))  # Polars would read these as patterns
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text.strip())).lower()


class Wanted:
    """The columns that a command reads from one file, and the headers that may stand for each."""

    def __init__(
        self,
        origin: object,
        required: Sequence[str],
        optional: Sequence[str],
        aliases: Mapping[str, Sequence[str]],
        named: Mapping[str, str],
        telling: Sequence[str] = (),
    ) -> None:
        self.origin, self.required, self._optional, self._telling = origin, required, optional, set(telling)
        self._named = {column_name(name): column_name(header) for name, header in named.items()}
        known = dict.fromkeys([*required, *optional, *aliases])
        if required and (unknown := [name for name in self._named if name not in known]):
            raise BadInputError(f"--column names {unknown[0]}, which is none of {', '.join(known)}")
        taken = set(self._named.values())
        self._headers = {name: [h for h in (name, *aliases.get(name, ())) if h not in taken] for name in known}
        self._headers.update({name: [header] if header else [] for name, header in self._named.items()})

    def found_in(self, cells: Sequence[str]) -> dict[str, str]:
        """For each known column that these cells name, its header."""
        present = set(map(column_name, cells))
        return {
            name: found[0]
            for name, headers in self._headers.items()
            if (found := [header for header in headers if header in present])
        }

    def count_known(self, cells: Sequence[str]) -> int:
        return len(self._telling.intersection(map(column_name, cells)).union(self.found_in(cells)))

    def header_among(self, lines: Sequence[Sequence[str]]) -> int:
        """The first line with the required columns, else with most known ones, else as wide as the table."""
        found = [self.found_in(cells) for cells in lines]
        whole = [at for at, names in enumerate(found) if self.required and names.keys() >= set(self.required)]
        if whole:
            return whole[0]
        known = list(map(self.count_known, lines))
        if any(known):
            return known.index(max(known))
        filled = [[at for at, cell in enumerate(cells, 1) if cell.strip()] for cells in lines]
        widths = sorted(positions[-1] for positions in filled if positions) or [0]
        width = widths[len(widths) * 3 // 4]
        fitting = (at for at, cells in enumerate(filled) if cells and cells[-1] >= width and 2 * len(cells) >= width)
        at = next(fitting, 0)
        return at + 1 if at + 2 < len(lines) and _names_groups(*lines[at : at + 3]) else at

    def names_for(self, header: Sequence[str]) -> list[str]:
        """A distinct name for each cell of the header."""
        spelled = [column_name(cell) or f"column_{position}" for position, cell in enumerate(header, 1)]
        found = self.found_in(spelled)
        needed = [*self.required, *(name for name, header in self._named.items() if header)]
        if missing := [name for name in dict.fromkeys(needed) if name not in found]:
            if not found and any(map(_LIKE_DATA.search, header)):  # which may be personal, and so is not quoted
                raise BadInputError(f"{self.origin} starts with no header: add a line that names {', '.join(needed)}")
            raise BadInputError(
                f"{self.origin} lacks the column {', '.join(self._named.get(name) or name for name in missing)}; "
                f"it has {_listed(header)}. Say which is which, as in --column {missing[0]}=HEADER"
            )
        if repeated := [header for header in found.values() if spelled.count(header) > 1]:
            raise BadInputError(f"{self.origin} has two columns of the same name, {repeated[0]}")
        ours = {header: name for name, header in found.items()}
        names: dict[str, None] = {}
        for position, header_name in enumerate(spelled, 1):
            name = ours.get(header_name) or (f"own_{header_name}" if header_name in self._headers else header_name)
            names[f"{name}_{position}" if name in names else name] = None
        return list(names)

    def check_unused(self, rows: pl.DataFrame, times: Sequence[str]) -> None:
        """Where an optional column is missing, an unused one may be it under another name."""
        missing = [name for name in self._optional if name not in rows.columns and name not in self._named]
        unused = [cells.drop_nulls() for cells in rows if cells.name not in self._headers]
        unused = [cells for cells in unused if len(cells) and cells.name != "column_1"]  # a data frame's index
        if not (missing and unused):
            return

        def advice(name: str, headers: Sequence[str]) -> str:
            return (
                f"{self.origin} has no column {name}, and does not use {_listed(headers)}: "
                f"say --column {name}={headers[0] if len(headers) == 1 else 'HEADER'}, or --column {name}= for none"
            )

        lacked_times = [name for name in missing if name in times]
        if lacked_times and (dated := [cells.name for cells in unused if fitting_formats(cells.head(100))]):
            raise BadInputError(advice(lacked_times[0], dated))
        for name in missing:
            logging.getLogger("aislemap").warning("%s.", advice(name, [cells.name for cells in unused]))


def _names_groups(upper: Sequence[str], lower: Sequence[str], row: Sequence[str]) -> bool:
    """Whether the header has two rows: merged cells, which leave gaps or repeat, above distinct names.

    Where the next row is text like those names, one gap among many cells is rather a column with no name.
    """
    groups, names = ([cell.strip() for cell in cells] for cells in (upper, lower))
    merged = sum(right in ("", left) for left, right in pairwise(groups[: len(names)]))
    are_names = all(names[1:]) and len(set(names)) == len(names) and not any(map(_LIKE_DATA.search, names))
    return are_names and merged > 0 and (3 * merged >= max(len(names), 4) or any(map(_LIKE_DATA.search, row[1:])))


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(header.strip()[:40] for header in headers[:60] if header.strip()) or "none"
