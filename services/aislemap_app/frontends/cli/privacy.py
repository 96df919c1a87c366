"""`aislemap privacy`: consent, export, erasure, retention and the audit log."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import islice

import click
import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.privacy import ConsentSource, Grant, Privacy
from aislemap.privacy.consent_lists import Answers, dated, read_answers, refuse_opt_outs
from aislemap.privacy.identifiers import checked_id
from aislemap.settings import Settings
from aislemap_app.frontends.cli.consent_options import consent_options, read_time
from aislemap_app.frontends.cli.output import print_json, progress_bar, say
from aislemap_app.frontends.cli.profile import print_sheet
from aislemap_app.wiring.profile import open_privacy

_subscribers = click.argument("subscribers", nargs=-1)
_list = partial(consent_options, "--file", metavar="FILE", help="An ID a line, or a table.")


@click.group("privacy")
def command() -> None:
    """Consent, export, erasure, retention and the audit log.

    SUBSCRIBER is the operator's own ID, or session:ID.
    """


@command.command()
@_subscribers
@click.option("--renew", is_flag=True, help="Lift one subscriber's withdrawal, because they opted in again.")
@click.option("--until", callback=read_time, help="When consent ends, where no column says.")
@_list()
def grant(subscribers: Sequence[str], consent: ConsentSource, renew: bool, until: datetime | None) -> None:
    """Record that subscribers opted in, from now on. Those for whom a table says no are withdrawn."""
    if consent.path:
        refuse_opt_outs(consent)
    (yes, no, _), privacy = _answers(subscribers, consent), _privacy()
    if len(no):
        privacy.withdraw(no, count_data=False)
        say(f"{no.n_unique():,} say no, and are withdrawn.")
    yes = dated(yes.filter(~pl.col("subscriber").is_in(no.implode())), None)
    periods = yes.select("subscriber", pl.col("since", "until").cast(pl.Datetime("us", "UTC")))
    consents = privacy.grant([Grant(*row) for row in periods.iter_rows()], renew, consent.since, until)
    print_json({name: count for name, count in msgspec.structs.asdict(consents).items() if count is not None})
    if consents.refused:
        say(f"{consents.refused:,} withdrew or were erased, and stay so. If one opted in again, use --renew.")


@command.command()
@_subscribers
@_list(is_dated=False)
def withdraw(subscribers: Sequence[str], consent: ConsentSource) -> None:
    """Hide subscribers at once, whatever a later consent list says. The next purge removes their data."""
    consents = _privacy().withdraw(_everyone(subscribers, consent))
    print_json(consents)
    _say_who_had_data(consents.with_data or 0, consents.changed + consents.unchanged)


@command.command()
@click.argument("subscriber")
def export(subscriber: str) -> None:
    """Print all that is held about one subscriber, as JSON."""
    print_json(_privacy().export_subscriber(subscriber))


@command.command()
@_subscribers
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@_list(is_dated=False)
def erase(subscribers: Sequence[str], consent: ConsentSource) -> None:
    """Hide subscribers at once and for good, and print receipts. The next purge removes their data."""
    erased = _privacy().erase_many(_everyone(subscribers, consent))
    is_one = len(subscribers) == 1
    print_json(msgspec.structs.asdict(erased.receipts[0]) | {"with_data": erased.with_data} if is_one else erased)
    _say_who_had_data(erased.with_data, len({one.receipt for one in erased.receipts}))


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
@click.option("--since", callback=read_time, help="A date or time, in UTC unless it names a zone.")
@click.option("--subscriber", default="", help="Only the entries about this subscriber.")
def audit(since: datetime | None, subscriber: str) -> None:
    """List the audit log, oldest first."""
    header = ("time", "actor", "action", "subscriber", "details")
    rows = (
        (
            entry.time.isoformat(),
            entry.actor,
            entry.action,
            entry.subscriber,
            msgspec.json.encode(entry.details).decode(),
        )
        for entry in _privacy().audit(since, subscriber)
    )
    pages = iter(lambda: list(islice(rows, 10_000)), [])
    print_sheet(header, (pl.DataFrame(page, header, orient="row") for page in pages))


def _privacy() -> Privacy:
    return open_privacy(Settings())


def _answers(subscribers: Sequence[str], source: ConsentSource) -> Answers:
    if bool(subscribers) == bool(source.path):
        raise BadInputError("either name subscribers, or give a list with --file")
    named = pl.Series("subscriber", [checked_id(one) for one in subscribers], pl.String)
    batches = [Answers(named.to_frame(), named.clear(), named.clear()), *(read_answers(source) if source.path else ())]
    yes, no, silent = zip(*batches, strict=True)
    return Answers(pl.concat(yes, how="diagonal"), pl.concat(no), pl.concat(silent))


def _everyone(subscribers: Sequence[str], source: ConsentSource) -> list[str]:
    yes, no, silent = _answers(subscribers, source)
    if yes.height and len(no) + len(silent):
        raise BadInputError(f"in {source.path} some consent and some do not: list only those whom this is for")
    return [*yes["subscriber"], *no, *silent]


def _say_who_had_data(with_data: int, named: int) -> None:
    advice = "" if with_data else " Check that the IDs are the ones that the logs hold."
    say(f"{with_data:,} of {named:,} had any data.{advice}")
