"""Tries each thing that the services depend on, here or by asking their servers."""

import os
from collections.abc import Callable, Collection
from datetime import timedelta

from aislemap.errors import AislemapError, StateError
from aislemap.ports.status import Check, Status
from aislemap.rpc.config import load_identity
from aislemap.settings import SERVICES, Settings
from aislemap.storage import filesystem
from aislemap.storage.database import open_database
from aislemap.storage.hbase import open_hbase

# A check reports an outage, where other calls wait it out.
_IMPATIENT = {
    "AISLEMAP_DATABASE_RETRY_SECONDS": "0",
    "AISLEMAP_HBASE_RETRY_SECONDS": "0",
    "AISLEMAP_HBASE_TIMEOUT_SECONDS": "5",
    "AISLEMAP_CLIENT_CALL_SECONDS": "60",
}


def whole_status(settings: Settings) -> Status:
    settings = _impatient(settings)
    by_endpoint: dict[str, list[str]] = {}
    for service in SERVICES:
        by_endpoint.setdefault(settings.endpoint(service), []).append(service)
    status = own_status(settings, by_endpoint.pop("", []))
    for services in by_endpoint.values():
        from aislemap.client.status import StatusClient

        try:
            with StatusClient(settings, services[0]) as client:
                status.add(client.get())
        except AislemapError as error:
            status.checks.append(Check("server", str(error), ", ".join(services)))
    return status


def own_status(settings: Settings, services: Collection[str]) -> Status:
    """Of the services that run in this process."""
    settings, status = _impatient(settings), Status()
    checks: list[tuple[str, Collection[str], Callable[[Settings, Status], object]]] = [
        ("database", SERVICES, _check_database),
        ("files", set(SERVICES) - {"crawler"}, _check_files),
        ("key", ("extractor", "profile", "recommender"), _check_key),
        ("hbase", ("labeler", "profile") if open_hbase(settings) else (), _check_hbase),
        ("events", ("extractor",), _check_events),
        ("ledger", ("profile",), _check_ledger),
    ]
    chosen = [(name, check) for name, users, check in checks if set(users) & set(services)]
    if load_identity(settings):
        chosen.append(("certificate", _check_certificate))
    for name, check in chosen:
        try:
            check(settings, status)
            failure = ""
        except (AislemapError, OSError) as error:
            failure = str(error)
        status.checks.append(Check(name, failure, ", ".join(services) or "this caller"))
    return status


def _impatient(settings: Settings) -> Settings:
    return Settings(settings.home, settings.environment | _IMPATIENT)


def _check_database(settings: Settings, status: Status) -> None:
    with open_database(settings).transaction():
        pass


def _check_files(settings: Settings, status: Status) -> None:
    path = filesystem.data_root(settings) / "scratch" / f"status-{os.urandom(8).hex()}"
    with filesystem.writing(path):
        pass
    path.unlink()


def _check_key(settings: Settings, status: Status) -> None:
    from aislemap.privacy.pseudonyms import load_pseudonyms

    load_pseudonyms(settings)


def _check_hbase(settings: Settings, status: Status) -> None:
    if hbase := open_hbase(settings):
        hbase.call(lambda connection: connection.tables())


def _check_events(settings: Settings, status: Status) -> None:
    from aislemap.storage.events import EventLog
    from aislemap_app.wiring.runs import EmbeddedRuns

    log = EventLog(settings)
    status.newest_event = log.newest()
    for run in EmbeddedRuns(settings).summaries(latest=1):
        status.last_run = run.started + timedelta(seconds=run.seconds)
        status.last_run_failed_files = len(run.failures)
    if damaged := log.damaged():
        raise StateError(f"{len(damaged)} parts were set aside, such as {damaged[0]}: label their logs again")


def _check_ledger(settings: Settings, status: Status) -> None:
    from aislemap.privacy.ledger_copy import open_ledger
    from aislemap.privacy.purges import PurgeHistory

    status.last_purge = PurgeHistory(settings).last()
    open_ledger(settings)


def _check_certificate(settings: Settings, status: Status) -> None:
    from aislemap.rpc.expiry import check_unexpired, expires_at

    if identity := load_identity(settings):
        status.certificate_expiry = expires_at(identity)
        check_unexpired(identity)
