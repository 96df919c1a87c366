"""`aislemap search`: index documents, and query them or the catalogue."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from aislemap.ports.recommender import FILE, SearchMethod, SearchOptions
from aislemap_app.frontends.cli.output import print_table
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

_index_name = click.option("--index", "name", default=FILE, show_default=True, help="The name of the index.")
_searched_index = click.option(
    "--index",
    default="",
    help="A named index, catalog or pages. Default: the indexed files if any, else the catalogue.",
)


@click.group()
def command() -> None:
    """Index and search items and pages."""


@command.command()
@click.argument("file", type=FILE_PATH)
@_index_name
@click.option("--replace", is_flag=True, help="Drop the documents that FILE lacks.")
@encoding_option
def index(file: Path, name: str, replace: bool, encoding: str) -> None:
    """Add or update the documents in FILE: JSON Lines or a table, with id, title, text and optionally category."""
    from aislemap.formats.tables import read_batches

    say_stored(recommender().index(read_batches(file, ["id"], encoding), name, replace), "documents")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@_index_name
def remove(ids: tuple[str, ...], name: str) -> None:
    """Remove documents from an index."""
    say_stored(recommender().unindex(ids, name), "documents")


@command.command()
@click.argument("words", nargs=-1)
@top_option
@choice_option("--method", SearchMethod, "BM25 with feedback, plain BM25, or the paper's vector-space model.")
@_searched_index
@subscriber_option
@click.option("--explain", is_flag=True, help="Add the columns title and why, as a query in WORDS always does.")
def query(words: tuple[str, ...], top: int, method: SearchMethod, index: str, subscriber: str, explain: bool) -> None:
    """Search for WORDS, or for each query on standard input (JSON Lines or a table, with id and text)."""
    queries = [("1", " ".join(words))] if words else _read_queries()
    found = recommender().search([text for _, text in queries], SearchOptions(index, top, method, subscriber))
    width = 6 if explain or words else 4
    rows = (
        (name, rank, answer.id, f"{answer.score:.6f}", answer.title, answer.why)[:width]
        for (name, _), answers in zip(queries, found, strict=True)
        for rank, answer in enumerate(answers, 1)
    )
    print_table(("query", "rank", "id", "score", "title", "why")[:width], rows)


@command.command()
@click.argument("queries", type=FILE_PATH)
@click.argument("judgements", type=FILE_PATH)
@top_option
@_searched_index
def evaluate(queries: Path, judgements: Path, top: int, index: str) -> None:
    """Score every method on QUERIES (id, text) against JUDGEMENTS (query, doc, and optionally rel)."""
    from aislemap.formats.tables import read_table

    asked, judged = read_table(queries, ["id", "text"]), read_table(judgements, ["query", "doc"])
    print_scores(recommender().evaluate_search(asked, judged, SearchOptions(index, top)))


class _Query(msgspec.Struct):
    id: str | int
    text: str


def _read_queries() -> Sequence[tuple[str, str]]:
    """Tidy JSON Lines are read at once; loading the reader of every other kind of table takes longer than searching."""
    content = sys.stdin.buffer.read()
    try:
        return [(str(query.id), query.text) for query in msgspec.json.Decoder(_Query).decode_lines(content)]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        import tempfile

        from aislemap.errors import BadInputError
        from aislemap.formats.tables import ROW, read_table

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "queries").write_bytes(content)
        try:
            table = read_table(path, ["id", "text"])
        except BadInputError as error:
            raise BadInputError(str(error).replace(str(path), "standard input")) from error
    if table["id"].has_nulls():
        raise BadInputError(f"line {table.filter(table['id'].is_null())[ROW][0]} of standard input has no id")
    return table.select("id", "text").fill_null("").rows()
