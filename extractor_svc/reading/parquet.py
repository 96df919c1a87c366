"""Parquet files as logs. The rows that may matter go through the kernel as lines, so that both read alike."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.times import in_zone
from aislemap.storage import filesystem
from extractor_svc.distinct import Decisions
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading import names
from extractor_svc.reading.pieces import Fit
from extractor_svc.reading.plans import VALUE_SEPARATOR, Format, Key

_BATCH_ROWS = 1 << 18
_MOST_DOMAINS_SEARCHED = 2000
_REMEMBERED_HOSTS = 500_000


def parquet_fit(path: Path, layout: Layout) -> Fit:
    with _scanned(path) as table:
        found = names.in_schema(layout, _paths(table))
        url, times = found.columns[m.URL], found.columns[m.START] or found.columns[m.END]
        is_complete = found.columns[m.SUBSCRIBER] and times and (url or any(found.columns[m.HOST :]))
        # As in JSON itself, a table need not have the keys of every type of record.
        if not is_complete or (found.missing and not layout.columns.server_name):
            lacking, present = ", ".join(found.missing) or "a host or a URL", table.collect_schema().names()
            raise BadInputError(f"{path} has no column {lacking}; its columns are {', '.join(present[:50])}")
        is_typed = [_column(table, part)[1].base_type() for part in times] == [pl.Datetime]
    time_format = "unix_us" if is_typed else layout.time_format if "%" in layout.time_format else ""
    return Fit(names.layout_format(layout, m.JSON, found, escapes=0), time_format, parquet=True)


def row_count(path: Path) -> int:
    with _scanned(path) as table:
        return int(table.select(pl.len()).collect().item())


def value_lines(
    path: Path, form: Format, timezone: str, domains: Sequence[str] | None, rows: int
) -> Iterator[pl.DataFrame]:
    """The first rows in batches: `row`, from 1, and `values`, as `Format.of_values` reads them.

    `domains` spares most other rows.
    """
    with _scanned(path) as table:
        parts = dict.fromkeys(part for column in form.columns for part in column)
        name_of = {part: str(number) for number, part in enumerate(parts)}
        table = table.select(_column(table, part)[0].alias(name) for part, name in name_of.items())
        texts = {name: _text(pl.col(name), kind, timezone) for name, kind in table.collect_schema().items()}
        columns = [[texts[name_of[part]].fill_null("") for part in column] for column in form.columns]
        joined = [pl.concat_str(column, separator=" ") if column else pl.lit("") for column in columns]
        values = pl.concat_str(joined, separator=VALUE_SEPARATOR)
        urls, hosts = (
            [name_of[part] for column in which for part in column]
            for which in ([form.columns[m.URL]], form.columns[m.HOST :])
        )
        is_searched = domains is not None and len(domains) <= _MOST_DOMAINS_SEARCHED and not form.default_host
        search = _Search(domains or (), urls, hosts) if is_searched else None
        # Polars' own batches run ahead without bound, and a filter in its scan would search every row's text.
        for done in range(0, rows, _BATCH_ROWS):
            batch = table.slice(done, min(_BATCH_ROWS, rows - done)).collect(engine="in-memory")
            numbers = np.arange(done, done + batch.height) + 1
            if search:
                may_matter = search.may_matter(batch)
                batch, numbers = batch.filter(may_matter).rechunk(), numbers.compress(may_matter)
            if batch.height:
                yield batch.select(values=values).with_columns(row=numbers)


class _Search:
    """Finds the rows with a domain's name in a host or a URL's authority. The kernel then decides exactly."""

    def __init__(self, domains: Sequence[str], urls: list[str], hosts: list[str]) -> None:
        self._in_authority = f"(?i-u:^(?:[\\w%: ]*//)?[ -.0-~]*(?:{'|'.join(map(re.escape, domains))}))"
        self._urls, self._hosts = urls, hosts
        self._searched = Decisions(lambda hosts: pl.DataFrame({"found": self._in(hosts)}), _REMEMBERED_HOSTS)

    def may_matter(self, batch: pl.DataFrame) -> np.ndarray:
        found = np.zeros(batch.height, bool)
        for hosts in (batch[name].cast(pl.String) for name in self._hosts):
            searched, rows = self._searched.of(hosts)
            found |= searched["found"].to_numpy().take(rows)
        for urls in (batch[name].cast(pl.String) for name in self._urls):
            if (is_no_path := ~urls.str.starts_with("/") | urls.str.starts_with("//")).any():
                found[is_no_path.fill_null(False).to_numpy()] |= self._in(urls.filter(is_no_path))
        return found

    def _in(self, texts: pl.Series) -> np.ndarray:
        return texts.str.contains(self._in_authority).fill_null(False).to_numpy()


@contextmanager
def _scanned(path: Path) -> Iterator[pl.LazyFrame]:
    try:
        with _on_disk(path) as source:
            yield pl.scan_parquet(source, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        # Polars may quote a value, which would be a subscriber's.
        raise BadInputError(f"{path} is corrupt, or a column's type is not usable ({type(error).__name__})") from None


@contextmanager
def _on_disk(path: Path) -> Iterator[Path | IO[bytes]]:
    """Polars would hold a remote file whole in memory. The copy has no name, so that no kill leaves it behind."""
    if filesystem.is_local(path):
        yield path
        return
    with tempfile.TemporaryFile() as copy:
        with path.open("rb") as remote:
            shutil.copyfileobj(remote, copy)
        copy.seek(0)
        yield copy


def _nested(kind: Any) -> object:
    kind = kind.inner if isinstance(kind, pl.List) else kind
    return {field.name: _nested(field.dtype) for field in kind.fields} if isinstance(kind, pl.Struct) else None


def _paths(table: pl.LazyFrame) -> list[names.KeyPath]:
    return list(names.key_paths(_nested(pl.Struct(table.collect_schema()))))


def _column(table: pl.LazyFrame, part: int | Key) -> tuple[pl.Expr, pl.DataType]:
    """A list stands for its first element, and a key that several structs have for the first that is set."""
    assert isinstance(part, Key)
    found = []
    for path in [part.path] if part.exact else [path for path in _paths(table) if path[-1:] == part.path]:
        column = pl.col(path[0])
        for name in (*path[1:], None):
            if isinstance(_type(table, column), pl.List):
                column = column.list.first()
            column = column if name is None else column.struct.field(name)
        found.append(column)
    column = found[0] if len(found) == 1 else pl.coalesce(found)
    return column, _type(table, column)


def _type(table: pl.LazyFrame, column: pl.Expr) -> pl.DataType:
    return table.select(column).collect_schema().dtypes()[0]


def _text(column: pl.Expr, kind: pl.DataType, timezone: str) -> pl.Expr:
    if isinstance(kind, pl.Datetime):
        column = (column if kind.time_zone else in_zone(column, timezone)).dt.epoch("us")
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if kind.is_float() else text  # a table with gaps holds IDs and sizes so
