"""`aislemap restore`."""

import click

from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, say
from aislemap_app.wiring import state


@click.command("restore")
@click.argument("folder")
@click.option("--replace", is_flag=True, help="Overwrite what is stored here.")
def command(folder: str, replace: bool) -> None:
    """Bring back the backup in FOLDER. Whoever withdrew or was erased since stays so."""
    print_json(state.restore(Settings(), folder, replace))
    say("Restart any servers, then run `aislemap privacy purge`.")
