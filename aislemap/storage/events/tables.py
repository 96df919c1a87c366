"""The event log's tables."""

import os
from pathlib import Path

from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema
from aislemap.storage.events.first_release import move_in
from aislemap.storage.events.state import State


def _name_the_log(database: Database, settings: Settings) -> list[Path]:
    State(database)["identity"] = os.urandom(8).hex()
    return []


SCHEMA = Schema(
    "events",
    [
        "CREATE TABLE event_state (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE event_parts (path TEXT PRIMARY KEY, row_count BIGINT NOT NULL, size BIGINT NOT NULL,"
        " checksum BIGINT NOT NULL, earliest BIGINT NOT NULL, latest BIGINT NOT NULL)",
        "CREATE TABLE event_moves (path TEXT PRIMARY KEY, step TEXT NOT NULL, due BIGINT NOT NULL)",
        "CREATE TABLE event_days (day TEXT PRIMARY KEY, revision BIGINT NOT NULL)",
        "CREATE TABLE event_damage (path TEXT PRIMARY KEY, earliest BIGINT, latest BIGINT, found BIGINT)",
        "CREATE TABLE event_runs (number SERIAL PRIMARY KEY, id TEXT NOT NULL UNIQUE, earliest BIGINT, latest BIGINT,"
        " is_reverted BIGINT NOT NULL, summary BYTEA NOT NULL, rejects BYTEA NOT NULL)",
        "CREATE TABLE log_spans (id BIGINT PRIMARY KEY, head TEXT NOT NULL, run TEXT NOT NULL, earliest BIGINT,"
        " latest BIGINT, is_incomplete BIGINT NOT NULL, body BYTEA NOT NULL)",
        "CREATE INDEX log_spans_by_head ON log_spans (head)",
        "CREATE TABLE log_files (name TEXT PRIMARY KEY, size BIGINT NOT NULL, stamp TEXT NOT NULL,"
        " recipe TEXT NOT NULL)",
        _name_the_log,
        move_in,
    ],
)
