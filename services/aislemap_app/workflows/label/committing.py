"""A run's commits, and its account of them."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import msgspec
import polars as pl

from aislemap.errors import DiskFullError
from aislemap.storage.events import EventLog, Part
from aislemap.storage.events.merging import merge_small_parts
from aislemap.storage.events.rows import ROW_FOLDERS, Period, covering
from aislemap.storage.events.spans import Span
from aislemap_app.workflows.label.summary import Reject, RunSummary, advice, coverage
from extractor_svc.duplicates import Reduced
from extractor_svc.outcomes import Counts

MAX_LISTED_REJECTS = 100_000


class Run:
    """Make it inside `EventLog.writer`, before reading whose consent counts."""

    def __init__(self, log: EventLog) -> None:
        self.started, self._clock = datetime.now(UTC), time.monotonic()
        self.id = f"{self.started:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self._log, self.ledger_version = log, log.ledger.version()
        self._period: Period | None = None
        self._fresh: list[Part] = []
        self._added = self._removed = 0
        self.counts, self.workers = Counts(), Counter[str]()
        self.records = self.bytes = self.files = self.files_already_labelled = 0
        self.rejects: list[Reject] = []
        self.failures: dict[str, str] = {}
        self.notes: list[str] = []

    def resume(self, work: str) -> None:
        """Takes the ID of a run of the same work that was killed, as its finished shards' rows bear that ID."""
        killed_work, _, killed = self._log.state["unfinished run"].partition(" ")
        if killed_work == work:
            self.id = killed
        else:
            self._log.state["unfinished run"] = f"{work} {self.id}"

    def reject(self, rejects: list[Reject]) -> None:
        self.rejects += rejects[: MAX_LISTED_REJECTS - len(self.rejects)]

    def commit(
        self,
        reduced: Reduced,
        spans: Iterable[Span],
        leaving: dict[int, Period],
        also: Callable[[], object] = lambda: None,
    ) -> None:
        """Publishes the rows with the spans that they came from. The stored rows of the `leaving` spans go."""
        log, edit = self._log, self._log.edit()
        edit.add(reduced.parts)
        if log.ledger.version() != self.ledger_version:
            withdrawn = pl.col("subscriber").is_in(log.ledger.suppressed().implode())
            edit.rewrite(
                [part for part in reduced.parts if part.folder in ROW_FOLDERS], lambda rows: rows.remove(withdrawn)
            )
        added = edit.growth("events")
        gone = edit.take_back(pl.col("span").is_in(list(leaving)), set(leaving.values())) if leaving else None
        self._count(reduced, added, added - edit.growth("events"))

        def record() -> None:
            if gone is not None:
                log.reopen_visits(gone, leaving.values())
            log.spans.put(spans)
            rejects = msgspec.json.encode(self.rejects)
            log.runs.put(self.id, self._period, msgspec.json.encode(self.summary()), rejects)
            log.state["unfinished run"] = ""
            also()

        edit.commit(record)

    def finish(self) -> RunSummary:
        try:
            merge_small_parts(self._log.listed, self._fresh)
        except DiskFullError as error:  # the run itself is stored
            logging.getLogger("aislemap").warning("Small parts were not merged: %s.", error)
        self._log.clear_staging()
        return self.summary()

    def summary(self) -> RunSummary:
        counts, seconds = self.counts, time.monotonic() - self._clock
        items = sum(store.items for store in counts.stores.values())
        skipped = f"{self.files_already_labelled} files were labelled before, and were not read again."
        return RunSummary(
            run=self.id,
            started=self.started,
            seconds=round(seconds, 3),
            files=self.files,
            files_already_labelled=self.files_already_labelled,
            bytes=self.bytes,
            records=self.records,
            records_per_second=int(self.records / seconds),
            outcomes=counts.outcomes,
            events_added=self._added,
            events_removed=self._removed,
            site_events=counts.site_events,
            miss_rate=round(sum(store.missing for store in counts.stores.values()) / max(items, 1), 6),
            stores=coverage(counts),
            failures=list(self.failures.values()),
            notes=advice(counts) + self.notes + [skipped] * bool(self.files_already_labelled),
            shards_by_worker=dict(self.workers),
            stages=counts.stages,
        )

    def _count(self, reduced: Reduced, added: int, removed: int) -> None:
        for area, outcome in (("events", "labelled"), ("waiting", "awaiting_label")):
            self.counts.outcomes[outcome] -= reduced.duplicates[area]
            self.counts.outcomes["duplicate"] += reduced.duplicates[area]
        self.counts.site_events -= reduced.site_events
        self._added += added
        self._removed += removed
        self._fresh += reduced.parts
        self._period = covering([self._period, *(part.period for part in reduced.parts)])
