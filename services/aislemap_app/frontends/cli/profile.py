"""`aislemap profile`: show and edit subscribers' interests."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.spreadsheets import as_text_cells
from aislemap.formats.table_options import TableOptions
from aislemap.formats.times import read_times
from aislemap.ports.profile import (
    ACTION_SCHEMA,
    CATEGORY,
    INTEREST_SCHEMA,
    PREDICTIONS,
    TREND_DAYS,
    TREND_PERIODS,
    Feedback,
    LiveAction,
    Profiles,
    UnknownCategory,
)
from aislemap.settings import Settings
from aislemap_app.engines.engine import ENGINES
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar, say
from aislemap_app.frontends.cli.table_options import table_options
from aislemap_app.wiring.profile import open_profiles

_attribute = click.option("--attribute", default=CATEGORY, help="For a feature outside the tree, such as brand.")
_NEEDED = ("action", "time")
_SHOWN = ("attribute", "label_id", "value", "weight", "views", "dwell_seconds", "last_seen", "source")


@click.group("profile")
def command() -> None:
    """Show and edit subscribers' interests.

    SUBSCRIBER is the operator's own ID, or session:ID. A category is a label ID or a whole path.
    """


@command.command()
@click.argument("subscriber")
@click.option("--json", "as_json", is_flag=True, help="Print the profile as JSON.")
def show(subscriber: str, as_json: bool) -> None:
    """Print a subscriber's interests on every level of the tree, strongest first."""
    profile = _profiles().profile(subscriber)
    if as_json:
        print_json(profile)
        return
    rows = [(CATEGORY, *msgspec.structs.astuple(interest)) for interest in profile.interests]
    rows += [(one.attribute, None, one.value, one.weight, None, None, None, one.source) for one in profile.features]
    print_sheet(_SHOWN, [pl.DataFrame(rows, _SHOWN, orient="row", infer_schema_length=None)])
    say(f"As of {profile.as_of}.")


@command.command()
@click.argument("subscriber")
@click.option("--top", type=int, default=PREDICTIONS, show_default=True, help="How many categories.")
def predict(subscriber: str, top: int) -> None:
    """List the categories that a subscriber is most likely to turn to next."""
    header = ("label_id", "label", "score")
    rows = [msgspec.structs.astuple(prediction) for prediction in _profiles().predict(subscriber, top)]
    print_sheet(header, [pl.DataFrame(rows, header, orient="row")])


@command.command()
@click.argument("subscriber")
@click.argument("value")
@click.option("--weight", type=float, default=1.0, show_default=True, help="From 0, which hides the interest, to 1.")
@click.option("--clear", is_flag=True, help="Go back to what is observed.")
@_attribute
def declare(subscriber: str, value: str, weight: float, clear: bool, attribute: str) -> None:
    """Set the weight of a category, or of a feature, by hand."""
    _profiles().declare(subscriber, value, None if clear else weight, attribute)


@command.command()
@click.argument("subscriber")
@click.argument("value")
@click.option("--strength", type=float, default=1.0, show_default=True, help="From -1 (dislikes) to 1 (likes).")
@_attribute
def feedback(subscriber: str, value: str, strength: float, attribute: str) -> None:
    """Raise or lower an interest. Unlike a declared weight, this fades."""
    _profiles().feedback(subscriber, [Feedback(value, strength, attribute)])


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@table_options
def collect(file: Path, table: TableOptions) -> None:
    """Take live actions from a table with the columns action and time, and user or session."""
    print_json(collected := _profiles().collect(_read_actions(file, table)))
    if collected.unknown_category:
        say("Some categories name no label: `aislemap profile unknown-categories` lists them.")


@command.command("unknown-categories")
def unknown_categories() -> None:
    """List the categories that live actions named in the last 30 days, and that are no label."""
    header, rows = UnknownCategory.__struct_fields__, map(msgspec.structs.astuple, _profiles().unknown_categories())
    print_sheet(header, [pl.DataFrame(list(rows), header, orient="row", infer_schema_length=None)])


@command.command()
@click.argument("subscriber", default="")
def actions(subscriber: str) -> None:
    """List one subscriber's live actions, or everyone's."""
    print_sheet(ACTION_SCHEMA.names(), _profiles().actions(subscriber))


@command.command()
def export() -> None:
    """List everyone's interests, by pseudonym. For a third party, export an audience."""
    print_sheet(INTEREST_SCHEMA.names(), _profiles().interests())


@command.command()
@click.option("--days", type=int, default=TREND_DAYS, show_default=True, help="The length of a period.")
@click.option("--periods", type=int, default=TREND_PERIODS, show_default=True, help="How many periods.")
def trends(days: int, periods: int) -> None:
    """Count each category's subscribers in the last few periods, in tens, with the change between whole ones."""
    counts = _profiles().trends(days, periods)
    print_sheet(counts.columns, [counts])


@command.command()
@click.option("--rebuild", is_flag=True, help="Fold all events afresh.")
@click.option("--engine", type=click.Choice(ENGINES), default="local", show_default=True, help="Where the tasks run.")
def fold(rebuild: bool, engine: str) -> None:
    """Take in new events now, so that the next read need not."""
    with progress_bar("Folding") as progress:
        folded = _profiles().fold(rebuild, progress, engine)
    say(f"Folded {folded.events:,} events of {folded.days:,} days." if folded.days else "Profiles are up to date.")


def print_sheet(header: Sequence[str], frames: Iterable[pl.DataFrame]) -> None:
    """A table that is safe to open in a spreadsheet."""
    print_table(header, (row for frame in frames for row in as_text_cells(frame).iter_rows()))


def _profiles() -> Profiles:
    return open_profiles(Settings())


def _read_actions(file: Path, options: TableOptions) -> Iterator[LiveAction]:
    others = [name for name in LiveAction.__struct_fields__ if name not in _NEEDED]
    for batch in tables.read_batches(file, tables.Columns(_NEEDED, others), options):
        batch = batch.with_columns(
            read_times(batch["time"], str(file)).alias("time"), pl.col("action").str.to_lowercase()
        )
        for row in batch.iter_rows(named=True):
            fields = {name: row[name] for name in LiveAction.__struct_fields__ if row.get(name) is not None}
            try:
                yield msgspec.convert(fields, LiveAction, strict=False)
            except msgspec.ValidationError as error:
                raise BadInputError(f"{file}, line {row[tables.ROW]}: {error}") from error
