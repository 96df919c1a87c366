"""The event log: Parquet parts under the data root, and in the database the list of them and of what was read."""

from aislemap.storage.events.log import EventLog
from aislemap.storage.events.parts import Part
from aislemap.storage.events.rows import EVENT_SCHEMA, TIME, Area, Kind

__all__ = ["EVENT_SCHEMA", "TIME", "Area", "EventLog", "Kind", "Part"]


def stage_parts(root, area, frame):  # TRANSITIONAL
    from aislemap.storage.events.parts import stage

    return stage(root, area, frame)


EventLog.commits = lambda log: [__import__("types").SimpleNamespace(number=log.revision())]
EventLog.changed_since = lambda log, number: log.revision() != number
EventLog.commit = lambda log, action, parts: log.listed.publish(parts, [])
