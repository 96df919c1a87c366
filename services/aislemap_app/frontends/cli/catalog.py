"""`aislemap catalog`."""

import sys
from typing import Any

import click

from aislemap.errors import NotFoundError
from aislemap.formats.table_options import TableOptions
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.frontends.cli.output import print_csv, print_json, print_table, progress_bar, say
from aislemap_app.frontends.cli.table_options import table_options


@click.group()
def command() -> None:
    """Import, look up and remove items and their categories."""


@command.command("import")
@click.argument("files", nargs=-1, required=True)
@click.option("--store", default="", metavar="NAME|HOST", help="The store of all the items. A new host becomes one.")
@click.option("--replace", is_flag=True, help="Remove the items of these stores that FILES do not name.")
@click.option("--levels", default="", metavar="SEPARATOR", help="What parts a category's levels.")
@click.option("--several", default="", metavar="SEPARATOR", help="What parts several categories in one cell.")
@click.option("--base", default="", help="The store whose tree starts an empty standard tree. Default: the largest.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@table_options
def import_items(files: tuple[str, ...], as_json: bool, table: TableOptions, **options: Any) -> None:
    """Import a Google Merchant feed, Shopify's or WooCommerce's export, or any table of items.

    A table (CSV, TSV, JSON Lines, Parquet, Excel) has item_id and category, and store unless --store names it. Other
    columns, such as title, link, price and availability, are kept as attributes.
    """
    from aislemap.formats.feeds import read_feed
    from aislemap.ports.labeler import ImportOptions
    from aislemap_app.wiring import catalog

    batches = (batch for file in files for batch in read_feed(filesystem.location(file), table))
    with progress_bar("importing", " items") as progress:
        summary = catalog.import_items(Settings(), batches, ImportOptions(**options), progress)
    if as_json:
        print_json(summary)
    else:
        names = ("rows", "added", "changed", "unchanged", "skipped", "paths", "events_added", "removed", "inferred")
        print_table(names, [[getattr(summary, name) for name in names]])
    for note in summary.notes:
        say(note)


@command.command()
@click.argument("store")
@click.argument("item_ids", nargs=-1)
def get(store: str, item_ids: tuple[str, ...]) -> None:
    """Look up ITEM_IDS, or the IDs on standard input. An unknown item has empty cells."""
    from aislemap.ports.labeler import LABEL_SCHEMA
    from aislemap_app.wiring.labeler import open_labeler

    wanted = item_ids or sys.stdin.read().split()
    found = open_labeler(Settings()).look_up(_named(store), wanted).select(LABEL_SCHEMA.names())
    print_table(
        ["item_id", *LABEL_SCHEMA], ((item_id, *row) for item_id, row in zip(wanted, found.rows(), strict=True))
    )


@command.command()
@click.argument("store")
@click.argument("item_ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Remove every item of the store.")
def remove(store: str, item_ids: tuple[str, ...], everything: bool) -> None:
    """Remove ITEM_IDS, or the IDs on standard input. Their events stay; nothing recommends them any more."""
    from aislemap_app.wiring.labeler import open_labeler

    labeler, store = open_labeler(Settings()), _named(store)
    if everything and item_ids:
        raise click.UsageError("give IDs or --all, not both")
    if everything:
        wanted = [item_id for items in labeler.items(store) for item_id in items["item_id"]]
    else:
        wanted = list(dict.fromkeys(item_ids or sys.stdin.read().split()))
    if not (removed := labeler.remove(store, wanted)):
        raise NotFoundError(f"the catalogue of {store} has no such item; `aislemap catalog export` lists them")
    print_table(["removed", "unknown"], [[removed, len(wanted) - removed]])


@command.command()
@click.argument("stores", nargs=-1)
def export(stores: tuple[str, ...]) -> None:
    """Print the items of STORES, or of all, as CSV."""
    import polars as pl

    from aislemap.ports.labeler import ITEM_SCHEMA
    from aislemap_app.wiring.labeler import open_labeler

    labeler = open_labeler(Settings())
    batches = (
        items.select(pl.lit(store).alias("store"), pl.all())
        for store in list(map(_named, stores)) or labeler.stores()
        for items in labeler.items(store)
    )
    print_csv(["store", *ITEM_SCHEMA], batches)


def _named(store: str) -> str:
    return store.lower().removeprefix("www.")
