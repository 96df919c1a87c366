"""The consent ledger's tables."""

import os
from collections.abc import Iterable
from pathlib import Path

from aislemap.privacy import first_release
from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema

SUPPRESSED = "SELECT subscriber FROM consents WHERE state <> 'granted'"
"""For other parts' queries: the pseudonyms of those who withdrew or were erased."""


def _name_ledger(database: Database, settings: Settings) -> Iterable[Path]:
    database.execute("INSERT INTO consent_ledger VALUES (?, 0)", os.urandom(8).hex())
    return ()


SCHEMA = Schema(
    "consent",
    [
        """CREATE TABLE consents (
            subscriber TEXT PRIMARY KEY, state TEXT NOT NULL, changed BIGINT NOT NULL, since BIGINT, until BIGINT,
            renewed BIGINT, revision BIGINT NOT NULL, receipt TEXT)""",
        "CREATE INDEX consents_by_revision ON consents (revision, subscriber)",
        "CREATE INDEX consents_suppressed ON consents (revision, subscriber) WHERE state <> 'granted'",
        "CREATE INDEX consents_by_receipt ON consents (receipt) WHERE receipt IS NOT NULL",
        "CREATE TABLE consent_revisions (revision BIGINT PRIMARY KEY)",
        "CREATE TABLE consent_ledger (identity TEXT NOT NULL, first_release_until BIGINT NOT NULL)",
        "CREATE TABLE consent_copies (name TEXT PRIMARY KEY, revision BIGINT NOT NULL)",
        _name_ledger,
        first_release.move_ledger,
    ],
)
