"""`aislemap audience`: define, size and export audiences."""

import sys
from pathlib import Path
from typing import get_args

import click
import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import compression
from aislemap.ports.profile import Audiences, ExportFormat, Rule
from aislemap.settings import Settings, checked, read_toml
from aislemap.storage import filesystem
from aislemap_app.frontends.cli.output import print_json, say
from aislemap_app.frontends.cli.profile import print_sheet
from aislemap_app.wiring.profile import open_audiences

MAX_RULE_BYTES = 1 << 20
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FORMATS: dict[str, ExportFormat] = {".parquet": "parquet", ".jsonl": "openrtb", ".ndjson": "openrtb"}


@click.group("audience")
def command() -> None:
    """Define, size and export audiences.

    \b
    A rule is a TOML or JSON file:
        all = [
          { category = "Phones > Smartphones", min_views = 2, within_days = 14 },
          { not = { audience = "recent buyers" } },
        ]
    """


@command.command()
@click.argument("name")
@click.argument("file", type=_FILE)
def save(name: str, file: Path) -> None:
    """Save the rule in FILE under a name."""
    say(f"Saved {_audiences().save(name, _read_rule(file)).name!r}.")


@command.command("list")
def list_audiences() -> None:
    """List the saved audiences."""
    header = ("name", "saved", "rule")
    rows = [
        (one.name, one.saved.isoformat(timespec="seconds"), one.rule and msgspec.json.encode(one.rule).decode())
        for one in _audiences().audiences()
    ]
    print_sheet(header, [pl.DataFrame(rows, dict.fromkeys(header, pl.String), orient="row")])


@command.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a saved audience."""
    _audiences().delete(name)


@command.command()
@click.argument("name", default="")
@click.option("--file", type=_FILE, help="A rule that is not saved.")
@click.option("--category", default="", help="All who are interested in this category.")
def size(name: str, file: Path | None, category: str) -> None:
    """Estimate an audience's size. `members` is null if there are too few to show."""
    if sum(map(bool, (name, file, category))) != 1:
        raise BadInputError("give one of an audience's name, --file and --category")
    print_json(_audiences().size(_read_rule(file) if file else Rule(audience=name, category=category)))


@command.command()
@click.argument("name")
@click.argument("subscriber")
@click.option("--recipient", default="", help="Also give a member's ID in this recipient's exports.")
def check(name: str, subscriber: str, recipient: str) -> None:
    """Tell whether a subscriber, by the operator's own ID, is a member."""
    print_json(_audiences().check(name, subscriber, recipient))


@command.command()
@click.argument("name")
@click.option("--recipient", required=True, help="Who gets the file. Each name has pseudonyms of its own.")
@click.option(
    "--format", "file_format", type=click.Choice(get_args(ExportFormat)), help="[default: by --output, or csv]"
)
@click.option("--output", "-o", help="A file or storage URL. [default: standard output]")
def export(name: str, recipient: str, file_format: ExportFormat | None, output: str | None) -> None:
    """Write the members under the recipient's own pseudonyms. An audience of under 100 is refused."""
    path = filesystem.location(output) if output else None
    file_format = file_format or _FORMATS.get(path.suffix.lower() if path else "", "csv")
    if path:
        with filesystem.writing(path) as file:
            file.writelines(_audiences().export(name, recipient, file_format))
    else:
        sys.stdout.buffer.writelines(_audiences().export(name, recipient, file_format))


def _audiences() -> Audiences:
    return open_audiences(Settings())


def _read_rule(path: Path) -> Rule:
    if path.stat().st_size > MAX_RULE_BYTES:
        raise LimitError(f"{path} is over {MAX_RULE_BYTES >> 20} MiB, which is too large for a rule")
    with compression.open_text(path) as file:
        text = file.read(MAX_RULE_BYTES)
    try:
        if text.lstrip().startswith("{"):
            return checked(msgspec.json.decode(text), Rule, str(path))
        return read_toml(path, Rule)
    except msgspec.DecodeError as error:
        raise BadInputError(f"{path} is not JSON: {error}") from error
    except RecursionError:
        raise LimitError(f"the rule in {path} is nested too deeply") from None
