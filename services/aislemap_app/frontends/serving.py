"""Runs services in this process until it is told to stop."""

import importlib
import os
import signal
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from aislemap.errors import AislemapError
from aislemap.rpc import telemetry
from aislemap.rpc.monitoring import StatusServer
from aislemap.rpc.server import Addresses, Server
from aislemap.settings import Settings
from aislemap.storage.published import drop_stale_copies
from aislemap_app.wiring.status import own_status

_EXIT_SECONDS, _TIDY_SECONDS = 2, 60
_WIRING = {"labeler": "labeler_replica", "extractor": "extractor_replica"}
"""The module that builds a service's servicers, where it is not named after the service."""


class _ServingSettings(Settings):
    """Services in one process call each other directly, even where the settings name this server as their endpoint."""

    def __init__(self, settings: Settings, served: Collection[str]) -> None:
        super().__init__(settings.home, settings.environment)
        self._served = served

    def endpoint(self, service: str) -> str:
        return "" if service in self._served else super().endpoint(service)


def serve(settings: Settings, services: Collection[str], ready: Callable[[Addresses], None]) -> None:
    settings = _ServingSettings(settings, services)
    server = Server(settings)
    modules = (importlib.import_module(f"aislemap_app.wiring.{_WIRING.get(name, name)}") for name in services)
    servicers = [servicer for module in modules for servicer in module.servicers(settings, server.jobs)]
    servicers.append(StatusServer(lambda: own_status(settings, services), services))
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    addresses = server.start(servicers)
    telemetry.log("serving", services=list(services), **addresses._asdict())
    threading.Thread(target=_tidy, args=(settings, stop), daemon=True).start()
    ready(addresses)
    while not stop.wait(0.5):  # a signal that lands on another thread does not wake an endless wait
        pass
    telemetry.log("draining")
    server.drain()
    telemetry.log("stopped")
    # Python waits for every thread before it exits, and a call that outlived the drain may never end.
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _tidy(settings: Settings, stop: threading.Event) -> None:
    """A purge runs on another replica, and this one may get no call that would tell it."""
    while not stop.wait(_TIDY_SECONDS):
        with suppress(AislemapError):  # an outage, which the status reports
            drop_stale_copies(settings)
