"""`aislemap extract`."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_text_tables

if TYPE_CHECKING:
    import polars as pl

_BATCH_BYTES = 8 << 20


@click.command()
@click.argument("urls", nargs=-1)
def command(urls: tuple[str, ...]) -> None:
    """Find the store and item IDs of URLS, or of the URLs on standard input, one a line.

    The store is empty where a URL names no item.
    """
    print_text_tables(("url", "store", "item_ids"), _found(urls))


def _found(given: tuple[str, ...]) -> "Iterator[pl.DataFrame]":
    import polars as pl

    from aislemap_app.wiring.extractor import open_extractor

    extractor = open_extractor(Settings())
    # An argument's bytes may not be UTF-8.
    for urls in [[os.fsencode(url).decode(errors="replace") for url in given]] if given else _input_batches():
        yield extractor.extract(urls).with_columns(
            pl.col("item_ids").list.join(","), url=pl.Series(urls, dtype=pl.String)
        )


def _input_batches() -> Iterator[list[str]]:
    while lines := sys.stdin.buffer.readlines(1 if sys.stdin.isatty() else _BATCH_BYTES):
        text = b"".join(lines).decode("utf-8-sig", "replace")
        yield [url for line in text.split("\n") if (url := line.strip())]
