"""The options and the start-up that `console` and `collect` share."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import click

from aislemap.settings import Settings

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from aislemap_app.frontends.web import Listening

Command = TypeVar("Command", bound=Callable[..., None])


def listening_options(port: int) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in (
            click.option("--tls", metavar="FOLDER", help="The folder of ca.crt, tls.crt and tls.key."),
            click.option("--health-port", type=int, help="A plain HTTP port for /healthz and /metrics."),
            click.option("--port", type=int, help=f"0 takes a free one.  [default: {port}]"),
            click.option(
                "--host", help="The address to listen on. Any but loopback needs --tls.  [default: 127.0.0.1]"
            ),
        ):
            command = option(command)
        return command

    return decorate


def settings_with(section: str, tls: str | None, **flags: object) -> Settings:
    """The settings, overridden by the flags that were given."""
    named = {f"AISLEMAP_{section}_{name}".upper(): value for name, value in flags.items()}
    given = {
        name: str(value) for name, value in {**named, "AISLEMAP_TLS_FOLDER": tls}.items() if value not in (None, "")
    }
    return Settings(environment={**os.environ, **given})


def listen(settings: Settings, where: "Listening", app: "ASGIApp") -> None:
    from aislemap.rpc.telemetry import log_as_json
    from aislemap_app.frontends.web import serve

    log_as_json("info")
    with suppress(KeyboardInterrupt):
        serve(settings, where, app, click.echo)
