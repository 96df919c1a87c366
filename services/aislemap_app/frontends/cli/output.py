"""Results go to standard output; messages and progress go to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
import msgspec

from aislemap.progress import Progress, unwatched

if TYPE_CHECKING:
    import polars as pl

_BREAKS = re.compile(r"[\t\r\n]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """TSV with a header. A tab or line break inside a cell becomes a space."""
    output = sys.stdout.buffer
    output.write("\t".join(header).encode() + b"\n")
    for row in rows:
        cells = ["" if cell is None else str(cell) for cell in row]
        line = "\t".join(cells)
        if line.count("\t") >= len(cells) or "\n" in line or "\r" in line:
            line = "\t".join(_BREAKS.sub(" ", cell) for cell in cells)
        output.write(line.encode() + b"\n")
    output.flush()


def print_text_tables(header: Sequence[str], batches: "Iterable[pl.DataFrame]") -> None:
    """The same for many rows of text."""
    import polars as pl

    print_table(header, ())
    for batch in batches:
        cells = batch.select(pl.col(header).str.replace_all(_BREAKS.pattern, " "))
        sys.stdout.buffer.write(cells.write_csv(include_header=False, separator="\t", quote_style="never").encode())
        sys.stdout.buffer.flush()


def print_csv(columns: Sequence[str], batches: "Iterable[pl.DataFrame]") -> None:
    """CSV with a header, in which no cell is a formula. Times are ISO 8601 in UTC."""
    from aislemap.formats.spreadsheets import as_text_cells

    sys.stdout.buffer.write(",".join(columns).encode() + b"\n")
    for batch in batches:
        cells = as_text_cells(batch.select(columns))
        sys.stdout.buffer.write(cells.write_csv(include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode())


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def say(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress_bar(description: str, unit: str = "it") -> Iterator[Progress]:
    """A bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=unit, unit_scale=True, leave=False) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total or None
            bar.update(done - bar.n)

        yield advance
