"""What the recommender's commands share: their options, and how they print scores and changes."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from aislemap.formats.table_options import TableOptions
from aislemap.ports.recommender import TOP, ItemFilter, Recommender, Score, Stored
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.wiring.recommender import open_recommender

if TYPE_CHECKING:
    import polars as pl

Command = TypeVar("Command", bound=Callable[..., Any])
FILE_PATH = click.Path(dir_okay=False, path_type=Path)

top_option = click.option("--top", default=TOP, show_default=True, help="How many answers to give.")
subscriber_option = click.option("--subscriber", default="", help="The operator's own ID of whom the answers are for.")


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that narrow the answers, and hands them to the command as `only`."""

    @click.option("--category", "categories", multiple=True, metavar="PATH", help="Only items at or under this.")
    @click.option("--store", "stores", multiple=True, help="Only this store's items.")
    @click.option("--min-price", type=float, help="Only items that cost this or more.")
    @click.option("--max-price", type=float, help="Only items that cost this or less.")
    @click.option("--exclude", multiple=True, metavar="ID", help="Never this one.")
    @wraps(command)
    def with_filter(**given: Any) -> None:
        only = ItemFilter(**{name: given.pop(name) for name in ItemFilter.__struct_fields__})
        command(only=only, **given)

    return with_filter


def choice_option(name: str, words: object, explained: str, default: str) -> Callable[[Command], Command]:
    """An option that takes one of a Literal's words."""
    choices = get_args(words)
    return click.option(name, type=click.Choice(choices), default=default, show_default=True, help=explained)


def recommender() -> Recommender:
    return open_recommender(Settings())


def read_views(file: Path | None, table: TableOptions) -> "pl.DataFrame | None":
    from aislemap.formats import views

    return views.read_views(file, table) if file else None


def print_scores(scores: Iterable[Score]) -> None:
    rows = ((score.method, score.measure, f"{score.value:.4f}", score.cases) for score in scores)
    print_table(("method", "measure", "value", "cases"), rows)


def say_stored(stored: Stored, things: str) -> None:
    counts = {name: getattr(stored, name) for name in ("added", "replaced", "removed")}
    changes = [
        f"{count:,} {name}" for name, count in {**counts, "withheld as sensitive": stored.withheld}.items() if count
    ]
    say(f"{stored.total:,} {things}: {', '.join(changes) or 'no change'}.")
