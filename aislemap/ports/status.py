"""How an installation stands: what it depends on, and how fresh its data is."""

from datetime import datetime

import msgspec


class Check(msgspec.Struct, frozen=True):
    dependency: str
    failure: str = ""  # why it cannot be used
    of: str = ""  # the services that depend on it


class Status(msgspec.Struct):
    checks: list[Check] = []
    newest_event: datetime | None = None
    last_run: datetime | None = None
    last_run_failed_files: int = 0
    last_purge: datetime | None = None
    certificate_expiry: datetime | None = None  # the earliest

    def add(self, other: "Status") -> None:
        self.checks += other.checks
        self.newest_event = self.newest_event or other.newest_event
        self.last_run = self.last_run or other.last_run
        self.last_run_failed_files = self.last_run_failed_files or other.last_run_failed_files
        self.last_purge = self.last_purge or other.last_purge
        self.certificate_expiry = min(filter(None, (self.certificate_expiry, other.certificate_expiry)), default=None)
