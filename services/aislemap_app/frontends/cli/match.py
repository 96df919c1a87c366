"""`aislemap match`: records for a subscriber, and subscribers for a record."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from aislemap.formats.table_options import TableOptions
from aislemap.ports.recommender import CATALOG, MIN_SCORE, Answer, MatchMethod, MatchOptions
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.frontends.cli.recommending import (
    FILE_PATH,
    choice_option,
    filter_options,
    print_scores,
    read_views,
    recommender,
    say_stored,
    subscriber_option,
    top_option,
)
from aislemap_app.frontends.cli.table_options import table_options

_COLUMNS = ("rank", "id", "score", "title", "why")
_records = click.option("--records", default=CATALOG, show_default=True, help="The name of the records.")
_method = choice_option(
    "--method", MatchMethod, "The paper's similarity, or the same with rare interests stressed.", MatchOptions().method
)


@click.group()
def command() -> None:
    """Match subscribers' interests with records."""


@command.command("import")
@click.argument("file", type=FILE_PATH, required=False)
@click.option("--crawl", default="", help="Take the rows of this form crawl, in place of a file.")
@click.option("--records", required=True, help="The name to keep them under.")
@click.option("--replace", is_flag=True, help="Drop the records that are not among these.")
@table_options
def import_records(file: Path | None, crawl: str, records: str, replace: bool, table: TableOptions) -> None:
    """Add or update records from a table with an id column; every other column is an attribute."""
    import polars as pl

    from aislemap.formats.tables import Columns, read_table

    if bool(file) == bool(crawl):
        raise click.UsageError("Give either FILE or --crawl.")
    if file:
        rows = read_table(file, Columns(aliases={"id": ()}), table)
    else:
        from aislemap_app.wiring.crawler import open_crawler

        rows = pl.concat([pl.DataFrame(), *open_crawler(Settings()).rows(crawl)], how="diagonal")
    say_stored(recommender().import_records(records, rows, replace), "records")


@command.command()
@click.argument("query", nargs=-1)
@subscriber_option
@_records
@top_option
@_method
@filter_options
def find(query: tuple[str, ...], subscriber: str, **options: Any) -> None:
    """List unseen records that fit a subscriber's interests and meet a QUERY.

    Each part of QUERY is words, attribute=words, attribute=VALUE or attribute=LOW..HIGH.
    """
    print_table(_COLUMNS, _rows(recommender().match(subscriber, MatchOptions(**options), query)))


@command.command()
@click.argument("file", required=False)
@click.option("--subscriber", "subscribers", multiple=True, help="An ID, in place of FILE or beside it.")
@_records
@top_option
@_method
@click.option("--peek", is_flag=True, help="Do not count the records as seen.")
@click.option("--output", default="", help="A folder or URL in which to write a dated file, or a name ending in .tsv.")
@filter_options
@table_options
def digest(
    file: str | None, subscribers: tuple[str, ...], peek: bool, output: str, table: TableOptions, **options: Any
) -> None:
    """List what is new and fitting since each subscriber's last digest. FILE lists the operator's IDs."""
    if file:
        from aislemap.ports.privacy import ConsentSource
        from aislemap.privacy.consent_lists import read_answers

        for answers in read_answers(ConsentSource(file, columns=table.columns, encoding=table.encoding)):
            subscribers += tuple(answers.yes["subscriber"])
    elif not subscribers:
        raise click.UsageError("Give FILE or --subscriber.")
    with _printing_to(output):  # opened first, since a digest that could not be written would still count as seen
        digests = recommender().digest(subscribers, MatchOptions(**options), peek)
        print_table(
            ("subscriber", *_COLUMNS), ((one.subscriber, *row) for one in digests for row in _rows(one.answers))
        )


@command.command()
@click.argument("record")
@click.option("--save", "name", required=True, help="The name of the audience.")
@_records
@click.option("--min-score", default=MIN_SCORE, show_default=True, help="The least similarity of a member.")
@_method
def audience(record: str, name: str, records: str, min_score: float, method: MatchMethod) -> None:
    """Save the subscribers whom RECORD fits, and who have not seen it, as an audience."""
    saved = recommender().match_audience(record, name, MatchOptions(records, method=method), min_score)
    size = "under 10" if saved.size is None else saved.size
    print_table(("audience", "size", "why"), [(saved.name, size, "; ".join(saved.why))])


@command.command()
@click.argument("subscriber")
@click.argument("record")
@click.argument("verdict", type=click.Choice(["liked", "disliked", "seen"]))
@_records
def feedback(subscriber: str, record: str, verdict: str, records: str) -> None:
    """Note that SUBSCRIBER saw RECORD, and move their interests toward it or away."""
    recommender().feedback(subscriber, record, {"liked": True, "disliked": False}.get(verdict), records)
    say("Noted.")


@command.command()
@click.argument("file", type=FILE_PATH, required=False)
@_records
@top_option
@table_options
def evaluate(file: Path | None, records: str, top: int, table: TableOptions) -> None:
    """Learn interests from the earlier views in FILE (user, item, time) or the events, and score on the later."""
    print_scores(recommender().evaluate_match(MatchOptions(records, top), read_views(file, table)))


@contextmanager
def _printing_to(output: str) -> Iterator[None]:
    if not output:
        yield
        return
    path = filesystem.location(output)
    path = path if path.suffix == ".tsv" else path / f"digest-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tsv"
    with filesystem.writing(path) as file, redirect_stdout(io.TextIOWrapper(printed := io.BytesIO())):
        yield
        file.write(printed.getvalue())
    say(f"Wrote {path}.")


def _rows(answers: Iterable[Answer]) -> Iterator[tuple[object, ...]]:
    return ((rank, one.id, f"{one.score:.4f}", one.title, one.why) for rank, one in enumerate(answers, 1))
