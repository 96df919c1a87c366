"""`aislemap label`."""

from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from aislemap.settings import Settings
from aislemap_app.engines.engine import ENGINES
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar, say
from aislemap_app.frontends.cli.run_options import people_options, report, require_consent
from extractor_svc.layouts import load_layout, presets
from extractor_svc.log_formats import is_pasted

if TYPE_CHECKING:
    from aislemap.ports.extractor import LabelOptions


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--layout",
    required=True,
    metavar="NAME|FILE|FORMAT",
    help=f"{', '.join(presets())}, a TOML file, or the log format of nginx, Apache or Squid, pasted or"
    " as the server's configuration file.",
)
@click.option("--host", default="", help="The host of URLs that name none, as in a web server's own log.")
@click.option(
    "--user",
    default="",
    is_flag=False,
    flag_value="user",
    metavar="[COLUMN]",
    help="Take the log's user for the subscriber, or this column: a position, a name or a $variable.",
)
@click.option("--timezone", default="", metavar="ZONE", help="Of times that name none, such as Europe/Berlin.")
@people_options
@click.option("--sites", is_flag=True, help="Give visits to sites their site's label, as HTTPS logs need.")
@click.option("--dry-run", is_flag=True, help="Show how the first records are read, and store nothing.")
@click.option(
    "--engine", type=click.Choice(ENGINES), help="Default: grpc if the extractor has an endpoint, else local."
)
@click.option("--workers", type=click.IntRange(1, 10_000), help="Shards at once. Default: one a core, or a replica.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    paths: tuple[str, ...], layout: str, host: str, user: str, timezone: str, options: "LabelOptions", sites: bool,
    dry_run: bool, engine: str | None, workers: int | None, as_json: bool,
) -> None:  # fmt: skip
    """Turn the logs in PATHS (files, folders or URLs) into labelled events."""
    settings, columns = Settings(), load_layout(layout, host, user, timezone)
    not_logs = [] if is_pasted(layout) else [layout]
    if dry_run:
        from aislemap_app.wiring.dry_run import preview_logs

        records = preview_logs(settings, paths, columns, options, not_logs)
        print_json(records.to_dicts()) if as_json else print_table(records.columns, records.iter_rows())
        return
    require_consent(options)
    from aislemap_app.wiring.head_start import head_start

    is_local = engine == "local" or not (engine or settings.endpoint("extractor"))
    with head_start(settings, paths if is_local and not sites else [], columns) as started:
        from aislemap_app.wiring.runs import label_logs, runs_on_server
        from aislemap_app.workflows.label.run import LabelRequest

        request = LabelRequest(list(paths), columns, replace(options, sites=sites), not_logs)
        with progress_bar("labelling") as progress:
            summary = label_logs(settings, request, engine or "", workers or 0, progress, started)
    report(summary, as_json)
    if summary.stores_to_recrawl() and not runs_on_server(settings, engine or ""):
        from aislemap_app.wiring.recrawl import after_run

        with progress_bar("re-crawling", " pages") as progress:
            after_run(settings, summary, say, progress)
    if summary.failures:
        raise SystemExit(1)
