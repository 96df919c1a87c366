"""`aislemap backup`."""

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json
from aislemap_app.wiring import state


@click.command("backup")
@click.argument("folder")
def command(folder: str) -> None:
    """Copy all state, as it is at one moment, to a new FOLDER or URL. A run may go on meanwhile."""
    print_json(state.backup(Settings(), folder))
