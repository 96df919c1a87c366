"""`aislemap extract`."""

import sys
from collections.abc import Iterator

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_table

_BATCH_BYTES = 8 << 20


@click.command()
@click.argument("urls", nargs=-1)
def command(urls: tuple[str, ...]) -> None:
    """Find the store and item IDs of URLS, or of the URLs on standard input, one a line.

    The store is empty where a URL names no item.
    """
    print_table(("url", "store", "item_ids"), _rows(urls))


def _rows(given: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    from aislemap_app.wiring.extractor import open_extractor

    extractor = open_extractor(Settings())
    for urls in [list(given)] if given else _input_batches():
        found = extractor.extract(urls)
        yield from zip(urls, found["store"].to_list(), found["item_ids"].list.join(",").to_list(), strict=True)


def _input_batches() -> Iterator[list[str]]:
    while lines := sys.stdin.buffer.readlines(1 if sys.stdin.isatty() else _BATCH_BYTES):
        text = b"".join(lines).decode("utf-8-sig", "replace")
        yield [url for line in text.split("\n") if (url := line.strip())]
