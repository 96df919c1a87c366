"""`aislemap sensitive`: what is never tied to a person, and why."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from aislemap.ports.sensitive import Kind, SensitiveRules, Subject
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.wiring.sensitive import open_sensitive_rules

_Command = TypeVar("_Command", bound=Callable[..., None])
_KINDS: dict[Kind, str] = {"path": "A category path.", "text": "A title or a search term.", "host": "A host."}


def _subject_options(function: _Command) -> _Command:
    for kind, meaning in reversed(_KINDS.items()):
        function = click.option(f"--{kind}", multiple=True, help=f"{meaning} `-` reads one a line.")(function)
    return function


@click.group()
def command() -> None:
    """Explain what is withheld as sensitive, clear false alarms, and add rules."""


@command.command()
@_subject_options
@click.option("--item", nargs=2, metavar="STORE ID", help="A stored item: its path, label and title.")
def explain(item: tuple[str, str] | None, **given: tuple[str, ...]) -> None:
    """Say whether something is withheld, and why."""
    rules = _rules()
    findings = rules.explain_item(*item) if item else rules.explain(_subjects(given))
    rows = (
        (each.subject.kind, each.subject.text, "yes" if each.topic else "no", each.topic, each.reason)
        for each in findings
    )
    print_table(("kind", "subject", "sensitive", "topic", "reason"), rows)


@command.command()
@_subject_options
@click.option("--undo", is_flag=True, help="Withhold it again.")
def clear(undo: bool, **given: tuple[str, ...]) -> None:
    """Mark a false alarm as harmless. For admins; audited.

    Below a cleared path, only the further levels are judged. A cleared host covers its subdomains.
    """
    say(f"The verdict changed for {_rules().clear(_subjects(given), undo):,} items.")


@command.command()
def cleared() -> None:
    """List the false alarms that were cleared."""
    print_table(("kind", "subject"), ((each.kind, each.text) for each in _rules().cleared()))


@command.command("set")
@click.argument("file", type=click.Path(path_type=Path))
def set_rules(file: Path) -> None:
    """Replace your own rules with those of a TOML file, for every replica. For admins; audited."""
    from aislemap.formats.compression import open_text

    with open_text(file, "utf-8") as text:
        written = text.read()
    if not written.strip():
        raise click.UsageError(f"{file} is empty. To remove all your rules, give a file with only the line [topics].")
    say(f"The verdict changed for {_rules().set_rules(written):,} items.")


@command.command()
def rules() -> None:
    """Print the rules that were set."""
    click.echo(_rules().rules(), nl=False)


def _rules() -> SensitiveRules:
    return open_sensitive_rules(Settings())


def _subjects(given: dict[str, tuple[str, ...]]) -> list[Subject]:
    subjects = [
        Subject(kind, text)
        for kind in _KINDS
        for value in given[kind]
        for text in (filter(None, map(str.strip, sys.stdin)) if value == "-" else [value])
    ]
    if not any(given.values()):
        raise click.UsageError("Give a --path, a --text or a --host.")
    return subjects
