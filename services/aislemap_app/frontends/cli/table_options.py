"""The options of every command that reads a user's table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from aislemap.formats.table_options import AS_IS, TableOptions


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --column and --encoding, and hands them to the command as `table`."""

    @click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="NAME=HEADER",
        help="Read the file's column HEADER as NAME. NAME= says that the file has no such column.",
    )
    @click.option("--encoding", default=AS_IS.encoding, show_default=True, help="The file's encoding, such as gbk.")
    @wraps(command)
    def with_table(*arguments: Any, columns: tuple[str, ...], encoding: str, **others: Any) -> None:
        if wrong := [pair for pair in columns if "=" not in pair]:
            raise click.BadParameter(f"write {wrong[0]!r} as NAME=HEADER", param_hint="--column")
        command(*arguments, table=TableOptions(encoding, dict(pair.split("=", 1) for pair in columns)), **others)

    return with_table
