"""Events as they leave aislemap: audited, and without what is now suppressed or sensitive."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby

import polars as pl

from aislemap.privacy.audit import AuditLog
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.settings import Settings
from aislemap.storage.events import EventLog

_SORTED_ROWS = 2_000_000


def exported_events(
    settings: Settings, since: date | None = None, until: date | None = None, recipient: str | None = None
) -> Iterator[pl.DataFrame]:
    log, sensitivity, pseudonyms = EventLog(settings), Sensitivity(settings), load_pseudonyms(settings)
    parts = [part for part in log.parts("events") if str(since or "") <= part.day <= str(until or date.max)]
    AuditLog(settings).record("events export", "", since=str(since or ""), until=str(until or ""), to=recipient or "")

    def batches() -> Iterator[pl.DataFrame]:
        for _, of_day in groupby(sorted(parts, key=lambda part: part.day), lambda part: part.day):
            day = list(of_day)
            for group in [day] if sum(part.rows for part in day) <= _SORTED_ROWS else [[part] for part in day]:
                events = log.scan("events", group).sort("start", "subscriber", "store", "item_id").collect()
                events = events.filter(~withheld(events, sensitivity))
                if recipient:
                    theirs = pseudonyms.for_recipient(recipient)
                    events = events.with_columns(theirs.of_column(events["subscriber"]))
                yield events

    return batches()
