"""What the recommender's commands share: their options, and how they print scores and changes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from aislemap.ports.recommender import Recommender, Score, Stored
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.wiring.recommender import open_recommender

Command = TypeVar("Command", bound=Callable[..., Any])
FILE_PATH = click.Path(dir_okay=False, path_type=Path)

top_option = click.option("--top", default=10, show_default=True, help="How many answers to give.")
encoding_option = click.option("--encoding", default="utf-8", show_default=True, help="Of the file.")
subscriber_option = click.option("--subscriber", default="", help="The operator's own ID of whom the answers are for.")


def choice_option(name: str, words: object, explained: str, default: str = "") -> Callable[[Command], Command]:
    """An option that takes one of a Literal's words; by default the first."""
    choices = get_args(words)
    return click.option(
        name, type=click.Choice(choices), default=default or choices[0], show_default=True, help=explained
    )


def recommender() -> Recommender:
    return open_recommender(Settings())


def print_scores(scores: Iterable[Score]) -> None:
    rows = ((score.method, score.measure, f"{score.value:.4f}", score.cases) for score in scores)
    print_table(("method", "measure", "value", "cases"), rows)


def say_stored(stored: Stored, things: str) -> None:
    counts = {name: getattr(stored, name) for name in ("added", "replaced", "removed")}
    changes = [
        f"{count:,} {name}" for name, count in {**counts, "withheld as sensitive": stored.withheld}.items() if count
    ]
    say(f"{stored.total:,} {things}: {', '.join(changes) or 'no change'}.")
