"""`aislemap privacy`: consent, export, erasure, retention and the audit log."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

import click
import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.times import read_times
from aislemap.ports.privacy import Privacy
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, progress_bar, say
from aislemap_app.frontends.cli.profile import print_sheet
from aislemap_app.wiring.profile import open_privacy

_subscribers = click.argument("subscribers", nargs=-1)
_file = click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A list of IDs.")


@click.group("privacy")
def command() -> None:
    """Consent, export, erasure, retention and the audit log.

    SUBSCRIBER is the operator's own ID, or session:ID.
    """


@command.command()
@_subscribers
@_file
@click.option("--renew", is_flag=True, help="Lift one subscriber's withdrawal, because they opted in again.")
def grant(subscribers: Sequence[str], file: Path | None, renew: bool) -> None:
    """Record that subscribers opted in."""
    yes, no = _answers(subscribers, file)
    consents = _privacy().grant([one for one in yes if one not in no], renew)
    print_json(consents)
    if consents.refused:
        say(f"{consents.refused:,} withdrew or were erased, and stay so. If one opted in again, use --renew.")


@command.command()
@_subscribers
@_file
def withdraw(subscribers: Sequence[str], file: Path | None) -> None:
    """Hide subscribers at once, whatever a later consent list says. The next purge removes their data."""
    yes, no = _answers(subscribers, file)
    if yes and no:
        raise BadInputError(f"in {file} some consent and some do not: list only those who withdraw")
    print_json(_privacy().withdraw([*yes, *no]))


@command.command()
@click.argument("subscriber")
def export(subscriber: str) -> None:
    """Print all that is held about one subscriber, as JSON."""
    print_json(_privacy().export_subscriber(subscriber))


@command.command()
@click.argument("subscriber")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def erase(subscriber: str) -> None:
    """Hide a subscriber at once and for good, and print a receipt. The next purge removes their data."""
    print_json(_privacy().erase(subscriber))


@command.command()
@click.argument("number")
def receipt(number: str) -> None:
    """Print an erasure's receipt, with the time of the purge that completed it."""
    print_json(_privacy().receipt(number))


@command.command()
def purge() -> None:
    """Remove the data of who withdrew or was erased, what is past retention, and what has become sensitive."""
    with progress_bar("Purging") as progress:
        purged = _privacy().purge(progress)
    print_json(purged)


@command.command()
@click.option("--since", help="A date or time, in UTC unless it names a zone.")
@click.option("--subscriber", default="", help="Only the entries about this subscriber.")
def audit(since: str | None, subscriber: str) -> None:
    """List the audit log, oldest first."""
    earliest: datetime | None = read_times(pl.Series([since]), "--since")[0] if since else None
    header = ("time", "actor", "action", "subscriber", "details")
    rows = (
        (
            entry.time.isoformat(),
            entry.actor,
            entry.action,
            entry.subscriber,
            msgspec.json.encode(entry.details).decode(),
        )
        for entry in _privacy().audit(earliest, subscriber)
    )
    pages = iter(lambda: list(islice(rows, 10_000)), [])
    print_sheet(header, (pl.DataFrame(page, header, orient="row") for page in pages))


def _privacy() -> Privacy:
    return open_privacy(Settings())


def _answers(subscribers: Sequence[str], file: Path | None) -> tuple[list[str], set[str]]:
    """The IDs that are listed, and those that a table's consent column says no for."""
    from extractor_svc.consent_list import answers

    if bool(subscribers) == bool(file):
        raise BadInputError("either name subscribers, or give a list with --file")
    yes, no = list(subscribers), set[str]()
    for agreed, declined in answers(file) if file else ():
        yes += agreed.to_list()
        no.update(declined)
    return yes, no
