"""The profile service's tables: label codes, live actions, declared interests, and the fold's own records."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema
from profile_svc import first_release

KEYS_TABLE = "profile_segment_keys"


def _start_counters(database: Database, settings: Settings) -> Iterable[Path]:
    database.execute("INSERT INTO profile_counters VALUES (0, 0, 0, 0, '', ?)", os.urandom(8).hex())
    return ()


SCHEMA = Schema(
    "profile",
    [
        """CREATE TABLE profile_counters (
            labels BIGINT, changes BIGINT, purges BIGINT, newest_day BIGINT, rules TEXT, identity TEXT)""",
        """CREATE TABLE profile_labels (
            code BIGINT PRIMARY KEY, label_id TEXT UNIQUE, label TEXT, version BIGINT, sensitive BIGINT)""",
        """CREATE TABLE profile_actions (
            id SERIAL PRIMARY KEY, subscriber TEXT, session TEXT, time BIGINT, action TEXT, page TEXT, store TEXT,
            item_id TEXT, label BIGINT, attribute TEXT, value TEXT, dwell DOUBLE PRECISION, score DOUBLE PRECISION,
            page_key TEXT, stored BIGINT, change BIGINT)""",
        "CREATE INDEX profile_actions_of_subscriber ON profile_actions (subscriber, time)",
        "CREATE INDEX profile_actions_by_change ON profile_actions (change, id)",
        """CREATE TABLE profile_declared (
            id SERIAL PRIMARY KEY, subscriber TEXT, attribute TEXT, value TEXT, label BIGINT, weight DOUBLE PRECISION,
            stored BIGINT, UNIQUE (subscriber, attribute, value))""",
        f"CREATE TABLE {KEYS_TABLE} (segment TEXT PRIMARY KEY, secret BYTEA NOT NULL)",
        "CREATE TABLE profile_manifest (stamp TEXT NOT NULL, body BYTEA NOT NULL)",
        _start_counters,
        first_release.move_notes,
    ],
)


class Counters(NamedTuple):
    """Each goes up with what it names, so that one small read tells which caches are stale."""

    labels: int
    changes: int
    purges: int
    newest_day: int
    rules: str  # the fingerprint of the sensitive rules that judged the labels
    identity: str  # of these tables, whose label codes mean nothing with any others


def read_counters(database: Database) -> Counters:
    return Counters(*database.rows("SELECT * FROM profile_counters")[0])
