"""`aislemap match`: records for a subscriber, and subscribers for a record."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from aislemap.ports.recommender import CATALOG, Answer, MatchMethod, MatchOptions
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.frontends.cli.recommending import (
    FILE_PATH,
    choice_option,
    encoding_option,
    print_scores,
    recommender,
    say_stored,
    subscriber_option,
    top_option,
)

_COLUMNS = ("rank", "id", "score", "title", "why")
_records = click.option("--records", default=CATALOG, show_default=True, help="The name of the records.")
_method = choice_option("--method", MatchMethod, "The paper's similarity, or the same with rare interests stressed.")


@click.group()
def command() -> None:
    """Match subscribers' interests with records."""


@command.command("import")
@click.argument("file", type=FILE_PATH, required=False)
@click.option("--crawl", default="", help="Take the rows of this form crawl, in place of a file.")
@click.option("--records", required=True, help="The name to keep them under.")
@click.option("--replace", is_flag=True, help="Drop the records that are not among these.")
@encoding_option
def import_records(file: Path | None, crawl: str, records: str, replace: bool, encoding: str) -> None:
    """Add or update records from a table with an id column; every other column is an attribute."""
    import polars as pl

    from aislemap.formats.tables import read_table

    if bool(file) == bool(crawl):
        raise click.UsageError("Give either FILE or --crawl.")
    if file:
        table = read_table(file, encoding=encoding)
    else:
        from aislemap_app.wiring.crawler import open_crawler

        table = pl.concat([pl.DataFrame(), *open_crawler(Settings()).rows(crawl)], how="diagonal")
    say_stored(recommender().import_records(records, table, replace), "records")


@command.command()
@click.argument("query", nargs=-1)
@subscriber_option
@_records
@top_option
@_method
def find(query: tuple[str, ...], subscriber: str, records: str, top: int, method: MatchMethod) -> None:
    """List unseen records that fit a subscriber's interests and meet a QUERY.

    Each part of QUERY is words, attribute=words, attribute=VALUE or attribute=LOW..HIGH.
    """
    print_table(_COLUMNS, _rows(recommender().match(subscriber, MatchOptions(records, top, method), query)))


@command.command()
@click.argument("file", type=FILE_PATH, required=False)
@click.option("--subscriber", "subscribers", multiple=True, help="An ID, in place of FILE or beside it.")
@_records
@top_option
@_method
@click.option("--peek", is_flag=True, help="Do not count the records as seen.")
def digest(
    file: Path | None, subscribers: tuple[str, ...], records: str, top: int, method: MatchMethod, peek: bool
) -> None:
    """List what is new and fitting since each subscriber's last digest. FILE has the operator's IDs, one a line."""
    from aislemap.formats.compression import open_text

    if file:
        with open_text(file) as lines:
            subscribers += tuple(filter(None, map(str.strip, lines)))
    elif not subscribers:
        raise click.UsageError("Give FILE or --subscriber.")
    digests = recommender().digest(subscribers, MatchOptions(records, top, method), peek)
    print_table(("subscriber", *_COLUMNS), ((one.subscriber, *row) for one in digests for row in _rows(one.answers)))


@command.command()
@click.argument("record")
@click.option("--save", "name", required=True, help="The name of the audience.")
@_records
@click.option("--min-score", default=0.1, show_default=True, help="The least similarity of a member.")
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
@encoding_option
def evaluate(file: Path | None, records: str, top: int, encoding: str) -> None:
    """Learn interests from the earlier views in FILE (user, item, time) or the events, and score on the later."""
    from aislemap.formats.tables import read_table

    views = read_table(file, ["user", "item"], encoding) if file else None
    print_scores(recommender().evaluate_match(MatchOptions(records, top), views))


def _rows(answers: Iterable[Answer]) -> Iterator[tuple[object, ...]]:
    return ((rank, one.id, f"{one.score:.4f}", one.title, one.why) for rank, one in enumerate(answers, 1))
