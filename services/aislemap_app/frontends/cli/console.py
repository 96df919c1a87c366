"""`aislemap console`."""

import click

from aislemap_app.frontends.cli.listening import listen, listening_options, settings_with


@click.command("console")
@listening_options(7080)
def command(tls: str | None, **flags: object) -> None:
    """Serve the analyst's console, and print its URL. Ctrl-C stops it."""
    from aislemap_app.frontends.console.app import Console, ConsoleSettings

    settings = settings_with("console", tls, **flags)
    listen(settings, settings.section("console", ConsoleSettings), Console(settings))
