"""`aislemap stores`."""

from pathlib import Path

import click

from aislemap.errors import NotFoundError
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, print_table, say
from aislemap_app.wiring.extractor import open_stores


@click.group()
def command() -> None:
    """List and set the rules that find stores' items in URLs."""


@command.command("list")
def list_stores() -> None:
    """List the stores."""
    stores = open_stores(Settings()).all().values()
    rows = [(store.name, "link" if store.by_link else "rule", ",".join(store.domains)) for store in stores]
    print_table(("store", "found_by", "domains"), rows)


@command.command()
@click.argument("name")
def show(name: str) -> None:
    """Print a store as JSON."""
    if not (store := open_stores(Settings()).all().get(name)):
        raise NotFoundError(f"there is no store {name}; `aislemap stores list` names them")
    print_json(store)


@command.command("set")
@click.argument("file", type=click.Path(path_type=Path))
def set_store(file: Path) -> None:
    """Check the store in FILE, which is NAME.toml, and set it for every replica."""
    from extractor_svc.rules import read_store

    open_stores(Settings()).put(store := read_store(file))
    say(f"The store {store.name} is set.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take back a store that was set, or that an import made. Its items and events stay."""
    open_stores(Settings()).remove(name)
