"""`aislemap search`: index documents, and query them or the catalogue."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from aislemap.errors import BadInputError
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.ports.recommender import FILE, SearchMethod, SearchOptions
from aislemap_app.frontends.cli.output import print_table
from aislemap_app.frontends.cli.recommending import (
    FILE_PATH,
    choice_option,
    filter_options,
    print_scores,
    recommender,
    say_stored,
    subscriber_option,
    top_option,
)
from aislemap_app.frontends.cli.table_options import table_options

_TEXTS = ("body", "content", "contents", "abstract", "description")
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
@table_options
def index(file: Path, name: str, replace: bool, table: TableOptions) -> None:
    """Add or update the documents in FILE: JSON Lines or a table, with id, title, text and optionally category."""
    from aislemap.formats.tables import Columns, read_batches

    columns = Columns(["id"], ["title", "text"], {"id": ("doc_id", "_id", "docno"), "text": _TEXTS, "category": ()})
    say_stored(recommender().index(read_batches(file, columns, table), name, replace), "documents")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@_index_name
def remove(ids: tuple[str, ...], name: str) -> None:
    """Remove documents from an index."""
    say_stored(recommender().unindex(ids, name), "documents")


@command.command()
@click.argument("words", nargs=-1)
@top_option
@choice_option(
    "--method",
    SearchMethod,
    "BM25 with feedback, plain BM25, or the paper's vector-space model.",
    SearchOptions().method,
)
@_searched_index
@subscriber_option
@click.option("--explain", is_flag=True, help="Add the columns title and why, as a query in WORDS always does.")
@filter_options
@table_options
def query(words: tuple[str, ...], explain: bool, table: TableOptions, **options: Any) -> None:
    """Search for WORDS, or for each query on standard input (JSON Lines or a table, with id and text)."""
    queries = [("1", " ".join(words))] if words else _read_queries(table)
    found = recommender().search([text for _, text in queries], SearchOptions(**options))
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
@table_options
def evaluate(queries: Path, judgements: Path, top: int, index: str, table: TableOptions) -> None:
    """Score every method on QUERIES (id, text) against JUDGEMENTS (query, doc, and optionally rel)."""
    from aislemap.formats.tables import Columns, read_table

    def options(*names: str) -> TableOptions:
        return TableOptions(table.encoding, {name: table.columns[name] for name in names if name in table.columns})

    asked = read_table(queries, ["id", "text"], options("id", "text"))
    aliases = {"query": ("query_id",), "doc": ("doc_id", "corpus_id"), "rel": ("relevance", "score")}
    judged = read_table(judgements, Columns(["query", "doc"], ["rel"], aliases), options("query", "doc", "rel"))
    print_scores(recommender().evaluate_search(asked, judged, SearchOptions(index, top)))


class _Query(msgspec.Struct):
    id: str | int
    text: str


def _read_queries(options: TableOptions) -> Sequence[tuple[str, str]]:
    """Tidy JSON Lines are read at once; loading the reader of every other kind of table takes longer than searching."""
    content = sys.stdin.buffer.read()
    if options == AS_IS:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return [(str(query.id), query.text) for query in msgspec.json.Decoder(_Query).decode_lines(content)]
    import tempfile

    from aislemap.formats.tables import ROW, read_table

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "queries").write_bytes(content)
        try:
            table = read_table(path, ["id", "text"], options)
        except BadInputError as error:
            raise BadInputError(str(error).replace(str(path), "standard input")) from error
    if table["id"].has_nulls():
        raise BadInputError(f"line {table.filter(table['id'].is_null())[ROW][0]} of standard input has no id")
    return table.select("id", "text").fill_null("").rows()
