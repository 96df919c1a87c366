"""`aislemap collect`."""

import click

from aislemap_app.frontends.cli.listening import listen, listening_options, settings_with


@click.command("collect")
@click.option("--origin", "origins", multiple=True, metavar="URL", help="A site whose pages may send actions.")
@listening_options(7081)
@click.option("--print-secret", is_flag=True, help="Print the secret with which the site signs its users, and exit.")
def command(origins: tuple[str, ...], tls: str | None, print_secret: bool, **flags: object) -> None:
    """Serve the browser script, and take in what it sends. Prints its URL; Ctrl-C stops it."""
    from aislemap.privacy.audit import AuditLog
    from aislemap_app.frontends.collector.app import Collector, CollectSettings
    from aislemap_app.frontends.collector.tokens import signing_secret

    settings = settings_with("collect", tls, origins=",".join(origins), **flags)
    if print_secret:
        AuditLog(settings).record("collector secret")
        click.echo(signing_secret(settings))
    else:
        options = settings.section("collect", CollectSettings)
        listen(settings, options, Collector(settings, options))
