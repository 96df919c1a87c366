"""`aislemap catalog`."""

import sys

import click

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.frontends.cli.output import print_csv, print_json, print_table, progress_bar, say


@click.group()
def command() -> None:
    """Import and look up items and their categories."""


@command.command("import")
@click.argument("files", nargs=-1, required=True)
@click.option("--base", default="", help="The store whose tree starts an empty standard tree. Default: the largest.")
@click.option("--encoding", default="utf-8", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def import_items(files: tuple[str, ...], base: str, encoding: str, as_json: bool) -> None:
    """Import tables (CSV, TSV, JSON Lines, Parquet, Excel) with store, item_id and category.

    A category's levels are joined by ` > `. Other columns, such as title and price, are kept as attributes.
    """
    from aislemap.formats.tables import read_batches
    from aislemap_app.wiring import labeler
    from aislemap_app.workflows.catalog import COLUMNS

    batches = (batch for file in files for batch in read_batches(filesystem.location(file), COLUMNS, encoding))
    with progress_bar("importing", " items") as progress:
        summary = labeler.import_items(Settings(), batches, base, progress)
    if as_json:
        print_json(summary)
    else:
        names = ("rows", "added", "changed", "unchanged", "skipped", "paths", "events_added")
        print_table(names, [[getattr(summary, name) for name in names]])
    for note in summary.notes:
        say(note)


@command.command()
@click.argument("store")
@click.argument("item_ids", nargs=-1)
def get(store: str, item_ids: tuple[str, ...]) -> None:
    """Look up ITEM_IDS, or the IDs on standard input. An unknown item has empty cells."""
    import polars as pl

    from aislemap_app.wiring.labeler import open_labeler

    wanted = pl.Series("item_id", item_ids or sys.stdin.read().split(), pl.String)
    found = wanted.to_frame().hstack(open_labeler(Settings()).look_up(store.lower(), wanted))
    print_table(found.columns, found.iter_rows())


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
        for store in stores or labeler.stores()
        for items in labeler.items(store)
    )
    print_csv(["store", *ITEM_SCHEMA], batches)
