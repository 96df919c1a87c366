"""`aislemap label`."""

from typing import TYPE_CHECKING

import click

from aislemap.errors import RefusedError
from aislemap.settings import Settings
from aislemap_app.engines.engine import ENGINES
from aislemap_app.frontends.cli.output import print_json, progress_bar, say

if TYPE_CHECKING:
    from aislemap_app.workflows.label.summary import RunSummary


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--layout", required=True, metavar="NAME|FILE", help="zeek, eve, squid, or a TOML file.")
@click.option("--consent", metavar="FILE|all", help="Who opted in, an ID a line; `all` if the input holds no one else.")
@click.option("--sites", is_flag=True, help="Give records that show only a host their site's label.")
@click.option(
    "--engine", type=click.Choice(ENGINES), help="Default: grpc if the extractor has an endpoint, else local."
)
@click.option("--workers", type=click.IntRange(1, 10_000), help="Shards at once. Default: one a core, or a replica.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    paths: tuple[str, ...], layout: str, consent: str | None, sites: bool, engine: str | None, workers: int | None,
    as_json: bool,
) -> None:  # fmt: skip
    """Turn the logs in PATHS (files, folders or URLs) into labelled events."""
    if not consent:
        raise RefusedError(
            "label needs --consent: a file of the subscribers who opted in, or `all` if the input holds no one else"
        )
    from aislemap.ports.extractor import LabelOptions
    from aislemap.ports.privacy import ConsentSource
    from aislemap_app.wiring.runs import label_logs, runs_on_server
    from aislemap_app.workflows.label.run import LabelRequest
    from extractor_svc.layouts import load_layout

    settings, options = Settings(), LabelOptions(ConsentSource(consent), sites=sites)
    request = LabelRequest(list(paths), load_layout(layout), options, not_logs=[layout])
    with progress_bar("labelling") as progress:
        summary = label_logs(settings, request, engine or "", workers or 0, progress)
    if as_json:
        print_json(summary)
    else:
        click.echo(describe(summary))
    for message in summary.notes + [f"failed: {failure}" for failure in summary.failures]:
        say(message)
    if summary.stores_to_recrawl() and not runs_on_server(settings, engine or ""):
        from aislemap_app.wiring.recrawl import after_run

        with progress_bar("re-crawling", " pages") as progress:
            after_run(settings, summary, say, progress)
    if summary.failures:
        raise SystemExit(1)


def describe(summary: "RunSummary") -> str:
    lines = [
        f"{summary.records:,} records in {summary.files:,} files ({summary.bytes / 1e6:,.1f} MB) took"
        f" {summary.seconds:.2f} s, {summary.records_per_second:,} a second. {summary.events_added:,} new events.",
        "",
    ]
    if summary.events_removed:
        lines[0] += f" {summary.events_removed:,} stored events were replaced."
    lines[0] += f" The run is {summary.run}."
    lines += [f"  {name.replace('_', ' '):<16}{count:>14,}" for name, count in summary.outcomes.items()]
    if summary.stores:
        lines += ["", f"  {'store':<16}{'records':>14}{'host only':>12}{'items':>12}{'miss rate':>11}"]
        lines += [
            f"  {name:<16}{store.records:>14,}{store.host_only:>12,}{store.items:>12,}{store.miss_rate:>11.1%}"
            for name, store in summary.stores.items()
        ]
        lines += [f"  {'all':<54}{summary.miss_rate:>11.1%}"]
    return "\n".join(lines)
