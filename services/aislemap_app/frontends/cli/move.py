"""`aislemap move`."""

from pathlib import Path

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, say
from aislemap_app.wiring import state


@click.command("move")
@click.argument("home", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--old-root", default="", metavar="FOLDER|URL", help="Its [data] root, if its config.toml does not say.")
@click.option(
    "--crawler-database",
    default="",
    metavar="URL",
    envvar="AISLEMAP_CRAWLER_DATABASE_URL",
    show_envvar=True,
    help="Where the crawls go, if the crawler has a database of its own, as in Kubernetes.",
)
@click.option("--replace", is_flag=True, help="Overwrite what the new stores hold.")
def command(home: Path, old_root: str, crawler_database: str, replace: bool) -> None:
    """Copy HOME, of this release or the first, to the database, data root and HBase that the settings name."""
    print_json(state.move(Settings(), home, old_root, crawler_database, replace))
    say(f"Keep the pseudonym key, and delete the rest of {home}: no purge reaches it now.")
