"""The options that say how a list of subscribers is read, shared by the commands that take one."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

import click

from aislemap.errors import BadInputError
from aislemap.ports.privacy import ConsentSource

Command = Callable[..., None]


def read_time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """An option's callback."""
    if not text:
        return None
    import polars as pl

    from aislemap.formats.times import read_times

    time: datetime = read_times(pl.Series([text]), option.opts[0])[0]
    return time


def consent_options(name: str, is_dated: bool = True, **own: Any) -> Callable[[Command], Command]:
    """The command gets `consent`: a ConsentSource, whose path is empty if the option `name` was not given."""
    options = [
        click.option(name, "consent_path", default="", **own),
        click.option("--consent-column", multiple=True, metavar="ROLE=NAME", help="What a column of the list means."),
        click.option("--consent-ignore", multiple=True, metavar="NAME", help="A column that says nothing of consent."),
        click.option("--consent-yes", multiple=True, metavar="WORD", help="A word for yes; all others mean no."),
        click.option("--consent-encoding", default="utf-8", help="The list's encoding, if it is not Unicode."),
    ]
    if is_dated:
        options.append(click.option("--since", callback=read_time, help="When consent began, where no column says."))

    def decorated(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            pairs = [pair.partition("=") for pair in given.pop("consent_column")]
            if not all(role and column for role, _, column in pairs):
                raise BadInputError("--consent-column takes ROLE=NAME, such as subscriber=customer")
            source = ConsentSource(
                path=given.pop("consent_path"),
                since=given.pop("since", None),
                columns={role: column for role, _, column in pairs},
                ignored=list(given.pop("consent_ignore")),
                yes=list(given.pop("consent_yes")),
                encoding=given.pop("consent_encoding"),
            )
            command(consent=source, **given)

        wrapped: Command = gathered
        for option in reversed(options):
            wrapped = option(wrapped)
        return wrapped

    return decorated
