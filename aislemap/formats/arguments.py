"""Callers' plain lists as Polars. One string is refused where many are wanted: it would be read as its characters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Union

from aislemap.batching import grouped
from aislemap.errors import BadInputError

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
Table: TypeAlias = Union["pl.DataFrame", Iterable[Mapping[str, object]]]
"""A frame, or its rows as dicts."""

_BATCH_ROWS = 100_000


def many(values: Iterable[T], name: str) -> list[T]:
    if isinstance(values, str | bytes):
        raise BadInputError(f"{name} is a list, not one string: put the string in a list")
    return list(values)


def text_column(values: pl.Series | Iterable[object], name: str) -> pl.Series:
    import polars as pl

    if isinstance(values, pl.Series):
        return values.cast(pl.String)
    return pl.Series(name, [None if value is None else str(value) for value in many(values, name)], pl.String)


def as_table(table: Table, name: str) -> pl.DataFrame:
    """A frame stays as it is; the cells of dicts become text."""
    import polars as pl

    if isinstance(table, pl.DataFrame):
        return table
    rows = many(table, name)
    if not all(isinstance(row, Mapping) for row in rows):
        raise BadInputError(f"{name} is a table, or a list with a dict for each row")
    columns = dict.fromkeys(chain.from_iterable(rows))
    return pl.DataFrame([text_column((row.get(column) for row in rows), column) for column in columns])


def as_tables(tables: Table | Iterable[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
    """From one table, or from its batches."""
    import polars as pl

    parts = [tables] if isinstance(tables, pl.DataFrame | str | bytes) else tables
    for group in grouped(parts, lambda part: 1 if isinstance(part, Mapping) else _BATCH_ROWS, _BATCH_ROWS):
        yield as_table(group if isinstance(group[0], Mapping) else group[0], name)  # type: ignore[arg-type]
