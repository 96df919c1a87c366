"""`aislemap next`: learn from sessions, and predict their next item, category or page."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast, get_args

import click
import msgspec

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.table_options import TableOptions
from aislemap.ports.recommender import USUAL_PATHS, ItemFilter, Level, NextMethod, NextOptions, NextSource
from aislemap_app.frontends.cli import recommending
from aislemap_app.frontends.cli.output import print_table, progress_bar, say
from aislemap_app.frontends.cli.recommending import FILE_PATH, choice_option, read_views, recommender, top_option
from aislemap_app.frontends.cli.table_options import table_options

_MAX_LINE_BYTES = 16 << 20
_SESSION = msgspec.json.Decoder(list[str | int])
_level = choice_option("--of", Level, "Without FILE: what to learn from the events.", "items")


@click.group()
def command() -> None:
    """Predict the next item, category or page."""


@command.command()
@click.argument("file", type=FILE_PATH, required=False)
@_level
@click.option("--if-any", is_flag=True, help="Succeed even if the events hold no views yet, as for a daily job.")
@table_options
def train(file: Path | None, of: Level, if_any: bool, table: TableOptions) -> None:
    """Learn from FILE, or from the events.

    FILE is a table with session and item, and optionally user, time, dwell (seconds), save, print and favourite.
    """
    with progress_bar("Learning", "steps") as progress:
        trained = recommender().train_next(read_views(file, table), of, progress)
    if not (trained.views or if_any):
        raise BadInputError("the events hold no views to learn from: give a FILE, or label some logs")
    blend = f"learned from {trained.learned_from:,} steps" if trained.learned_from else "fixed, for want of steps"
    say(f"{trained.views:,} views of {trained.items:,} items in {trained.sessions:,} sessions; the blend is {blend}.")
    if trained.withheld:
        say(f"{trained.withheld:,} views were withheld: sensitive, or of subscribers who withdrew or were erased.")


@command.command()
@top_option
@choice_option(
    "--method", NextMethod, "The learned blend, one of its parts, or the paper's method.", NextOptions().method
)
@click.option(
    "--of",
    type=click.Choice(get_args(NextSource)),
    help="The model. Default: that of a file if one was trained on, else items.",
)
@recommending.subscriber_option
@click.option("--explain", is_flag=True, help="Give objects with id, score and why, not bare items.")
@recommending.filter_options
def predict(
    top: int, method: NextMethod, of: NextSource | None, subscriber: str, explain: bool, only: ItemFilter
) -> None:
    """For each JSON array of items on standard input, print a JSON array of the likeliest next ones."""
    service, options = recommender(), NextOptions(of, top, method, subscriber, only)
    for sessions in _arriving_sessions():
        found = service.predict_next(sessions, options)
        rows = found if explain else [[answer.id for answer in answers] for answers in found]
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))
        sys.stdout.buffer.flush()


@command.command()
@choice_option("--of", Level, "What the steps are.", USUAL_PATHS.level)
@click.option("--length", default=USUAL_PATHS.length, show_default=True, help="Steps in a path.")
@click.option("--top", default=USUAL_PATHS.top, show_default=True, help="How many paths to give.")
def paths(of: Level, length: int, top: int) -> None:
    """List the commonest paths in the events that 10 subscribers or more took."""
    found = recommender().common_paths(of, length, top)
    rows = ((" → ".join(path.steps), path.count, path.subscribers, f"{path.share:.4f}") for path in found)
    print_table(("path", "count", "subscribers", "share"), rows)


@command.command()
@click.argument("file", type=FILE_PATH, required=False)
@_level
@top_option
@table_options
def evaluate(file: Path | None, of: Level, top: int, table: TableOptions) -> None:
    """Train on the earlier four fifths of FILE or of the events, and score every method on the rest."""
    recommending.print_scores(recommender().evaluate_next(NextOptions(of, top), read_views(file, table)))


def _arriving_sessions() -> Iterator[list[list[str]]]:
    """All the whole lines that have come: a file is answered in bulk, and a caller who waits is answered at once."""
    rest, number, ended = b"", 0, False
    while not ended:
        block = cast(io.BufferedReader, sys.stdin.buffer).read1(1 << 20)
        ended = not block
        *lines, rest = (rest + (block or b"\n")).split(b"\n")
        if len(rest) > _MAX_LINE_BYTES:
            raise LimitError(f"a line of standard input is longer than {_MAX_LINE_BYTES >> 20} MiB")
        sessions = []
        for line in lines:
            number += 1
            try:
                if content := line.removeprefix(b"\xef\xbb\xbf").strip():
                    sessions.append([str(item).strip() for item in _SESSION.decode(content)])
            except (msgspec.DecodeError, UnicodeError) as error:
                raise BadInputError(f"line {number} of standard input is not a JSON array of items: {error}") from error
        if sessions:
            yield sessions
