"""`aislemap demo`."""

import os
import tempfile
from pathlib import Path

import click

from aislemap.errors import BadInputError


@click.command("demo")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="A new or empty folder for the scratch home.  [default: a temporary one]",
)
@click.option("--model", is_flag=True, help="Merge the trees with the default matcher, which downloads its model once.")
def command(folder: Path | None, model: bool) -> None:
    """Run the whole pipeline on a generated sample, in a scratch home. $AISLEMAP_HOME is left alone."""
    from aislemap_app.frontends.demo.tour import Tour

    home = folder or Path(tempfile.mkdtemp(prefix="aislemap-demo-"))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(home.iterdir()):
        raise BadInputError(f"{home} is not empty: the demo needs a new or empty folder")
    # The crawler runs in a child process, which would inherit the user's settings.
    for name in [name for name in os.environ if name.startswith("AISLEMAP_")]:
        del os.environ[name]
    for line in Tour(home, model).lines():
        click.secho(line, bold=line[:1].isdigit())
