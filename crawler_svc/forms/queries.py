"""A form's fields, the queries that they allow, and the answers."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import msgspec

from crawler_svc.pages.numbers import read_number

Cells = dict[str, str]


class Span(NamedTuple):
    """Both ends are included. None leaves an end open."""

    low: Decimal | None = None
    high: Decimal | None = None

    def holds(self, value: Decimal) -> bool:
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)

    def meets(self, other: "Span") -> bool:
        ends = ((self.low, other.high), (other.low, self.high))
        return all(low is None or high is None or low <= high for low, high in ends)


@dataclass(eq=False)
class Choice:
    """A list of options, of which a query names one."""

    name: str
    options: Mapping[str, str]  # the value sent, and the text shown
    required: bool = False  # it has no option for "any"
    label: str = ""
    _spellings: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        shown = {re.sub(r"\s*\(\d+\)$", "", text): value for value, text in self.options.items()}
        self._spellings = {" ".join(text.split()): value for text, value in shown.items()}
        self._spellings |= {" ".join(value.split()): value for value in self.options if value not in self._spellings}

    def read(self, cell: str) -> str | None:
        return self._spellings.get(cell)


@dataclass(eq=False)
class Range:
    """A pair of inputs for the least and the greatest value. Dates count as their day numbers."""

    name: str
    step: Decimal = Decimal(1)
    limits: Span = field(default_factory=Span)
    dates: bool = False
    label: str = ""

    def read(self, cell: str) -> Decimal | None:
        if not self.dates:
            return read_number(cell)
        try:
            return Decimal(date.fromisoformat(cell[:10].replace("/", "-")).toordinal())
        except ValueError:
            return None

    def write(self, value: Decimal | None) -> str:
        if value is None:
            return ""
        return date.fromordinal(int(value)).isoformat() if self.dates else f"{value.normalize():f}"


Field = Choice | Range
Query = Mapping[Field, str | Span]


class Answer(msgspec.Struct, frozen=True):
    rows: list[Cells]
    more: bool | None = None  # whether rows were held back, where that is certain
    hint: bool = False  # the page has words that may mean so
    total: int | None = None  # how many match, if the page says


Ask = Callable[[Query], Awaitable[Answer]]


def describe(query: Query) -> str:
    """Names a query, the same way whatever the order of its fields."""
    terms = sorted(f"{one.name}={_term(one, value)}" for one, value in query.items())
    return ", ".join(terms) or "everything"


def _term(one: Field, value: str | Span) -> str:
    if isinstance(one, Range) and isinstance(value, Span):
        return f"{one.write(value.low)}..{one.write(value.high)}"
    return str(value)


def column_of(one: Field, rows: Sequence[Cells]) -> str | None:
    """The column of the results that shows a field: one of the same name, or the one that holds its options."""
    columns = list(dict.fromkeys(name for row in rows for name in row))

    def readable(column: str) -> float:
        cells = [cell for row in rows if (cell := row.get(column))]
        return sum(one.read(cell) is not None for cell in cells) / len(cells) if cells else 0.5

    names = [_plain(name) for name in (one.name, one.label) if _plain(name)]
    same = [column for column in columns if _plain(column) in names]
    alike = [column for column in columns if any(name in _plain(column) for name in names if len(name) > 2)]
    by_content = [column for column in columns if isinstance(one, Choice) and readable(column) > 0.9]
    for candidates in (same, alike, by_content):
        if len(candidates) == 1 and readable(candidates[0]) >= 0.5:
            return candidates[0]
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
