"""`aislemap report`."""

import sys

import click

from aislemap.errors import AislemapError
from aislemap.ports.profile import TREND_DAYS
from aislemap.settings import Settings
from aislemap.storage import filesystem


@click.command("report")
@click.argument("file", default="aislemap-report.html", type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--days", type=click.IntRange(1, 365), default=TREND_DAYS, show_default=True, help="The length of a trend's period."
)
def command(file: str, days: int) -> None:
    """Write the console's read-only part to FILE (default: aislemap-report.html; - for standard output)."""
    from aislemap_app.frontends.console.pages import report
    from aislemap_app.frontends.console.services import Services

    page = report(Services(Settings()), days)
    if file == "-":
        sys.stdout.buffer.write(page.html.encode())
    else:
        with filesystem.writing(path := filesystem.location(file)) as output:
            output.write(page.html.encode())
        click.echo(path)
    if page.failures:
        raise AislemapError(f"parts of the report are missing: {'; '.join(page.failures)}")
