"""`aislemap audience`: define, size and export audiences."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import click
import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import compression, tables
from aislemap.formats.table_options import TableOptions
from aislemap.ports.exports import ID_COLUMNS, ExportFormat, ExportOptions, ExportSummary, Platform
from aislemap.ports.profile import Audiences, Rule, age_in_days
from aislemap.settings import Settings, checked, read_toml
from aislemap.storage import filesystem
from aislemap_app.frontends.cli.output import print_json, say
from aislemap_app.frontends.cli.profile import print_sheet
from aislemap_app.frontends.cli.table_options import table_options
from aislemap_app.wiring.profile import open_audiences

MAX_RULE_BYTES = 1 << 20
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FORMATS: dict[str, ExportFormat] = {".parquet": "parquet", ".jsonl": "openrtb", ".ndjson": "openrtb"}
_ID_HEADERS = {
    "subscriber": ("subscriber_id", "user", "user_id", "customer_id"),
    "partner_id": ("partner", "external_id", "extern_id"),
    "email": ("e_mail", "email_address", "e_mail_address", "mail"),
    "phone": ("phone_number", "telephone", "mobile", "mobile_number"),
}


@click.group("audience")
def command() -> None:
    """Define, size and export audiences.

    \b
    A rule is a TOML or JSON file:
        all = [
          { category = "Phones > Smartphones", min_views = 2, within_days = 14 },
          { not = { category = "Phones", kind = "purchase", within_days = 90 } },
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
@click.argument("new_name")
def rename(name: str, new_name: str) -> None:
    """Rename an audience. The rules that name it, and the record of its exports, follow."""
    _audiences().rename(name, new_name)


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
@click.argument("subscriber")
def memberships(subscriber: str) -> None:
    """List the audiences that a subscriber, by the operator's own ID, is in."""
    print_sheet(["name"], [pl.Series(_audiences().memberships(subscriber), dtype=pl.String).to_frame("name")])


@command.command()
@click.argument("name")
@click.option("--recipient", required=True, help="Who gets the file. Each name has pseudonyms of its own.")
@click.option(
    "--format", "file_format", type=click.Choice(get_args(ExportFormat)), help="[default: by --output, or csv]"
)
@click.option("--output", "-o", help="A file or storage URL. [default: standard output]")
@click.option("--changes", is_flag=True, help="Who to add and who to remove since the last export to the recipient.")
@click.option("--ids", type=_FILE, help="Your table of subscriber and partner_id, email or phone. It is not stored.")
@click.option(
    "--platform",
    type=click.Choice(get_args(Platform)),
    help="Whose rules normalise e-mail and phone for hashing.  [default: by the recipient's name, or standard]",
)
@click.option("--country", default="", metavar="CODE", help="The country of phone numbers that name none, such as DE.")
@click.option("--segment", "segments", multiple=True, metavar="ID", help="For OpenRTB: an IAB segment of the members.")
@click.option("--segtax", type=int, default=0, help="The segments' taxonomy.  [default: 4, IAB Audience Taxonomy 1.1]")
@table_options
def export(
    name: str,
    recipient: str,
    file_format: ExportFormat | None,
    output: str | None,
    ids: Path | None,
    table: TableOptions,
    **options: Any,
) -> None:
    """Write the members under the recipient's own pseudonyms, or under your IDs. Under 100 members are refused."""
    path = filesystem.location(output) if output else None
    file_format = file_format or _FORMATS.get(path.suffix.lower() if path else "", "csv")
    known = _read_ids(ids, table) if ids else None
    with filesystem.writing(path) if path else nullcontext(sys.stdout.buffer) as file:
        exported = _audiences().export(name, recipient, file_format, known, ExportOptions(**options))
        file.writelines(exported.chunks)
        file.flush()
    exported.confirm()
    for line in _told(exported.summary, options["changes"]):
        say(line)


def _told(summary: ExportSummary, changes: bool) -> Iterator[str]:
    rows = f"{summary.added:,} to add and {summary.removed:,} to remove" if changes else f"{summary.added:,} rows"
    hashes = f", hashed by the {summary.platform} rules" if summary.platform else ""
    days = age_in_days(summary.as_of)
    yield f"{rows}{hashes}. The data is as of {summary.as_of}, {days} day{'s' * (days != 1)} old."
    if summary.ended:
        yield f"Everyone is removed: {summary.ended}."
    if summary.without_id:
        yield f"The table has no usable ID for {summary.without_id:,} of the members."
    if summary.unnamed:
        yield (
            f"{summary.unnamed:,} removals are missing, as the table no longer has the IDs that were sent. To be rid "
            "of them, export the whole audience and have the recipient replace its list."
        )


def _read_ids(path: Path, options: TableOptions) -> pl.DataFrame:
    table = tables.read_table(path, tables.Columns(["subscriber"], aliases=_ID_HEADERS), options).drop(tables.ROW)
    if set(table.columns) == {"subscriber", "id"}:
        return table.rename({"id": "partner_id"})
    if not set(table.columns) & set(ID_COLUMNS):
        raise BadInputError(
            f"{path} has none of the columns {', '.join(ID_COLUMNS)}; it has {', '.join(table.columns)}. "
            "Name one, such as --column partner_id=HEADER"
        )
    return table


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
