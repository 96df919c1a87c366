"""The tables of audiences. A `list` is a file of `Lists`; times are in microseconds."""

from aislemap.storage.database import Schema
from profile_svc.audiences_first_release import move_in

SCHEMA = Schema(
    "audiences",
    [
        """CREATE TABLE audiences (
            name TEXT PRIMARY KEY, rule TEXT, list TEXT NOT NULL, saved BIGINT NOT NULL, segment TEXT NOT NULL)""",
        """CREATE TABLE audience_exports (
            delivery TEXT PRIMARY KEY, recipient TEXT NOT NULL, audience TEXT NOT NULL, segment TEXT NOT NULL,
            definition TEXT NOT NULL, ids TEXT NOT NULL, list TEXT NOT NULL, exported BIGINT NOT NULL,
            is_delivered BIGINT NOT NULL)""",
        move_in,
    ],
)
