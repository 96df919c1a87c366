"""`aislemap serve`."""

import os

import click
import msgspec

from aislemap.errors import BadInputError
from aislemap.settings import Settings

SERVICES = ("extractor", "labeler", "taxonomy", "sites", "crawler", "profile", "recommender")


@click.command("serve")
@click.argument("services", nargs=-1, type=click.Choice([*SERVICES, "all"]))
@click.option("--host", help="The address to listen on. Any but loopback needs --tls.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The gRPC port; 0 takes a free one.  [default: 7070]")
@click.option("--health-port", type=int, help="The port for health probes.  [default: the port + 1000]")
@click.option("--metrics-port", type=int, help="The port for Prometheus.  [default: the port + 2000]")
@click.option("--root", "roots", multiple=True, help="A folder or URL that calls may name.  [default: HOME/inbox]")
@click.option("--tls", metavar="FOLDER", help="The folder of ca.crt, tls.crt and tls.key: see `aislemap certs`.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info", show_default=True)
def command(
    services: tuple[str, ...], roots: tuple[str, ...], tls: str | None, log_level: str, **server: object
) -> None:
    """Serve some gRPC services, or all. `taxonomy` brings `sites` with it.

    Prints its addresses as one line of JSON when it is ready, and logs JSON lines to standard error. SIGTERM or Ctrl-C
    lets open calls and jobs end, then stops it.
    """
    if any("," in root for root in roots):
        raise BadInputError("give each root its own --root; list a root that has a comma in config.toml")
    # Flags go into the environment, so that worker processes see them too.
    flags = {f"AISLEMAP_SERVER_{name.upper()}": value for name, value in {**server, "roots": ",".join(roots)}.items()}
    flags["AISLEMAP_TLS_FOLDER"] = tls
    os.environ.update({name: str(value) for name, value in flags.items() if value not in (None, "")})
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log is not JSON

    from aislemap.rpc.telemetry import log_as_json
    from aislemap_app.frontends.serving import serve

    named = {*services, *(["sites"] if "taxonomy" in services else [])}
    served = [name for name in SERVICES if name in named or "all" in named or not named]
    log_as_json(log_level)
    serve(Settings(), served, lambda addresses: click.echo(msgspec.json.encode(addresses._asdict())))
