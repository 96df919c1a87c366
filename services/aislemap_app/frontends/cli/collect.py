"""`aislemap collect`."""

import click

from aislemap_app.frontends.cli.listening import listen, listening_options, settings_with


@click.command("collect")
@click.option("--origin", "origins", multiple=True, metavar="URL", help="A site whose pages may send actions.")
@click.option(
    "--proxy-user",
    "proxy_users",
    multiple=True,
    metavar="ACCOUNT",
    help="The web server's account, which may connect without TLS.  [default: www-data, nginx, apache, caddy]",
)
@listening_options(7081)
@click.option("--print-secret", is_flag=True, help="Print the secret with which the site signs its users, and exit.")
def command(
    origins: tuple[str, ...], proxy_users: tuple[str, ...], tls: str | None, print_secret: bool, **flags: object
) -> None:
    """Serve the browser script, and take in what it sends. Prints its URL; Ctrl-C stops it."""
    from aislemap_app.frontends.collector.app import Collector, CollectSettings
    from aislemap_app.wiring.profile import open_profiles

    settings = settings_with("collect", tls, origins=",".join(origins), proxy_users=",".join(proxy_users), **flags)
    if print_secret:
        click.echo(open_profiles(settings).collector_secret())
    else:
        options = settings.section("collect", CollectSettings)
        listen(settings, options, Collector(settings, options))
