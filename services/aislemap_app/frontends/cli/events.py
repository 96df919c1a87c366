"""`aislemap events`."""

from datetime import datetime

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.events_import import import_command
from aislemap_app.frontends.cli.output import print_csv, print_table, say

_COLUMNS = ["subscriber", "start", "store", "item_id", "label_id", "label"]
_DAY = click.DateTime(["%Y-%m-%d"])


@click.group()
def command() -> None:
    """Import and export events, take a run back, and list runs, rejects and missing items."""


command.add_command(import_command)


@command.command()
@click.option("--since", type=_DAY, help="The first UTC day.")
@click.option("--until", type=_DAY, help="The last UTC day.")
@click.option("--recipient", help="Use pseudonyms of this third party's own, which link to no others.")
@click.option("--all-columns", is_flag=True, help="Add end, kind, labelled_at, taxonomy_version, order_id and run.")
def export(since: datetime | None, until: datetime | None, recipient: str | None, all_columns: bool) -> None:
    """Print the events as CSV, a day at a time."""
    from aislemap.storage.events import EVENT_SCHEMA
    from aislemap_app.wiring.runs import open_runs

    columns = _COLUMNS + [name for name in EVENT_SCHEMA if all_columns and name not in _COLUMNS]
    print_csv(columns, open_runs(Settings()).export_events(since and since.date(), until and until.date(), recipient))


@command.command()
@click.argument("run")
def revert(run: str) -> None:
    """Take back the events of RUN, so that its logs can be labelled again."""
    from aislemap_app.wiring.runs import open_runs

    say(f"{open_runs(Settings()).revert(run):,} events were taken back. The run's logs can be labelled again.")


@command.command()
def runs() -> None:
    """List the runs of `label` and `events import`, oldest first."""
    from aislemap_app.wiring.runs import open_runs
    from extractor_svc.outcomes import OUTCOME_NAMES

    rows = [
        (run.run, run.files, run.records, run.events_added, run.miss_rate, *run.outcomes.values(), run.reverted)
        for run in open_runs(Settings()).summaries()
    ]
    print_table(("run", "files", "records", "events_added", "miss_rate", *OUTCOME_NAMES, "reverted"), rows)


@command.command()
@click.argument("run", default="")
def rejects(run: str) -> None:
    """List the malformed records of RUN, or of the latest run."""
    from aislemap_app.wiring.runs import open_runs

    print_table(("file", "line", "reason"), [(r.file, r.line, r.reason) for r in open_runs(Settings()).rejects(run)])


@command.command()
@click.option("--top", type=click.IntRange(1), default=100, show_default=True, help="How many items to list.")
def missing(top: int) -> None:
    """List the items that records wait for, the most wanted first."""
    from aislemap_app.wiring.runs import open_runs

    print_table(("store", "item_id"), open_runs(Settings()).missing_items(top).select("store", "item_id").rows())
