"""The event log: Parquet parts under the data root, and in the database the list of them and of what was read."""

from aislemap.storage.events.log import EventLog
from aislemap.storage.events.parts import Part
from aislemap.storage.events.rows import EVENT_SCHEMA, TIME, Area, Kind

__all__ = ["EVENT_SCHEMA", "TIME", "Area", "EventLog", "Kind", "Part"]
