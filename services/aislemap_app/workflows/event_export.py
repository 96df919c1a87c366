"""Events as they leave aislemap: audited, and without what is now suppressed or sensitive."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import polars as pl

from aislemap.batching import grouped
from aislemap.ports.labeler import Labeler
from aislemap.ports.profile import checked_name
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.storage.events import EventLog
from aislemap_app.workflows.label.corrections import with_item_labels

_SORTED_ROWS = 2_000_000


class ExportPorts(NamedTuple):
    log: EventLog
    labeler: Labeler
    sensitivity: Sensitivity
    pseudonyms: Pseudonyms
    audit: AuditLog


def exported_events(
    ports: ExportPorts, since: date | None, until: date | None, recipient: str | None
) -> Iterator[pl.DataFrame]:
    log, sensitivity = ports.log, ports.sensitivity
    theirs = None if recipient is None else ports.pseudonyms.for_recipient(checked_name(recipient, "a recipient"))
    ports.labeler.rejudge()
    ports.audit.record("events export", "", since=str(since or ""), until=str(until or ""), to=recipient or "")

    def batches() -> Iterator[pl.DataFrame]:
        for day in sorted(day for day in log.day_revisions() if str(since or "") <= day <= str(until or date.max)):
            for parts in grouped(log.parts(days=[day]), lambda part: part.rows, _SORTED_ROWS):
                events = with_item_labels(log.scan(parts=parts).collect(), ports.labeler, sensitivity)
                events = events.filter(~withheld(events, sensitivity)).sort("start", "subscriber", "store", "item_id")
                yield events.with_columns(theirs.of_column(events["subscriber"])) if theirs else events

    return batches()
