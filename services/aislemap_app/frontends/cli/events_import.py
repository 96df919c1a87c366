"""`aislemap events import`."""

from typing import TYPE_CHECKING, Any

import click

from aislemap.formats.table_options import TableOptions
from aislemap.settings import Settings
from aislemap_app.frontends.cli.run_options import people_options, report, require_consent
from aislemap_app.frontends.cli.table_options import table_options

if TYPE_CHECKING:
    from aislemap.ports.extractor import LabelOptions


@click.command("import")
@click.argument("paths", nargs=-1, required=True)
@click.option("--store", default="", metavar="NAME|HOST", help="The store of events that name none.")
@click.option(
    "--kind", type=click.Choice(["view", "list", "cart", "purchase"]), help="Of a table's rows that name none."
)
@click.option("--timezone", default="", metavar="ZONE", help="Of a table's times that name none. Default: UTC.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@people_options
@table_options
def import_command(
    paths: tuple[str, ...],
    options: "LabelOptions",
    store: str,
    kind: Any,
    timezone: str,
    table: TableOptions,
    as_json: bool,
) -> None:
    """Import GA4's BigQuery export, Snowplow's enriched events, or a table with subscriber, time and item_id."""
    require_consent(options)
    from aislemap.ports.event_import import EventImport
    from aislemap_app.wiring.event_import import import_files

    asked = EventImport(options, store, kind or "", timezone, table.encoding, table.columns)
    report(import_files(Settings(), paths, asked), as_json)
