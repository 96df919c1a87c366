"""Named locks across threads, processes and machines. A dead holder's lock is free within seconds."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aislemap.errors import StateError, UnavailableError
from aislemap.settings import Settings
from aislemap.storage.database import Schema, open_database
from aislemap.storage.sql_backends import Release

SCHEMA = Schema("locks", ["CREATE TABLE locks (name TEXT PRIMARY KEY, token TEXT NOT NULL, holder TEXT NOT NULL)"])
_QUIET_SECONDS = 2
_LONGEST_PAUSE = 0.25


class Locks:
    def __init__(self, settings: Settings) -> None:
        self._database = open_database(settings, SCHEMA)

    @contextmanager
    def held(self, name: str, purpose: str, seconds: float | None = None) -> Iterator[None]:
        """Not re-entrant. `purpose`, such as "a purge", is what others are told that they wait for.

        If the lock passes to another during an outage, this thread's later transactions fail.
        """
        database, token = self._database, os.urandom(8).hex()

        def check_still_ours() -> None:
            if database.value("SELECT token FROM locks WHERE name = ?", name) != token:
                raise UnavailableError(f"{purpose} lost its lock during an outage of {database.backend.name}")

        release = self._waited_for(name, database.options.lock_seconds if seconds is None else seconds)
        try:
            database.execute(
                "INSERT INTO locks VALUES (?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET token = excluded.token, holder = excluded.holder",
                *(name, token, f"{purpose} (process {os.getpid()} on {os.uname().nodename})"),
            )
            try:
                with database.guarded(check_still_ours):
                    yield
            finally:
                with suppress(StateError, UnavailableError):  # the next holder replaces the row
                    database.execute("DELETE FROM locks WHERE name = ? AND token = ?", name, token)
        finally:
            release()

    def is_held(self, name: str) -> bool:
        if not self._holder(name):
            return False
        if release := self._tried(name):
            release()
        return release is None

    def _waited_for(self, name: str, seconds: float) -> Release:
        started, has_said = time.monotonic(), False
        while not (release := self._tried(name)):
            waited = time.monotonic() - started
            if waited >= seconds:
                raise UnavailableError(f"gave up after {seconds:g} s of waiting for {self._holder(name) or name}")
            if waited > _QUIET_SECONDS and not has_said:
                logging.getLogger("aislemap").warning("Waiting for %s.", self._holder(name) or name)
                has_said = True
            time.sleep(min(0.002 + waited / 10, _LONGEST_PAUSE))
        return release

    def _tried(self, name: str) -> Release | None:
        """A free lock that still names a holder is that of a dead one, or of one about to regain it after an outage."""
        backend = self._database.backend
        release = self._taken(name)
        if release and backend.regain_seconds and self._holder(name):
            release()
            time.sleep(backend.regain_seconds)
            if release := self._taken(name):
                self._database.execute("DELETE FROM locks WHERE name = ?", name)
        return release

    def _taken(self, name: str) -> Release | None:
        self._database.rows("SELECT 1")  # waits out an outage
        with self._database.backend.explained():
            return self._database.backend.try_lock(name)

    def _holder(self, name: str) -> str | None:
        holder: str | None = self._database.value("SELECT holder FROM locks WHERE name = ?", name)
        return holder
