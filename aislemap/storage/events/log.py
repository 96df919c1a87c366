"""What readers and writers ask of the event log."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace
from polars.io.plugins import register_io_source

from aislemap.errors import AislemapError, DiskFullError
from aislemap.privacy.instants import microseconds
from aislemap.privacy.ledger_copy import open_ledger
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import open_database
from aislemap.storage.events.edit import Edit
from aislemap.storage.events.expired import remove_traces, traces
from aislemap.storage.events.left_out import forget_left_out
from aislemap.storage.events.part_list import PartList
from aislemap.storage.events.parts import STAGING, Part
from aislemap.storage.events.rows import ALL_TIME, AREAS, EVENT_SCHEMA, Area, Period, covering
from aislemap.storage.events.runs import Runs
from aislemap.storage.events.spans import Spans
from aislemap.storage.events.state import State
from aislemap.storage.events.tables import SCHEMA
from aislemap.storage.locks import Locks

WRITER_LOCK = "events"


class EventLog:
    def __init__(self, settings: Settings) -> None:
        self.ledger = open_ledger(settings)
        self._locks = Locks(settings)
        self._database = database = open_database(settings, SCHEMA)
        self.listed, self.state = PartList(settings, database), State(database)
        self.spans, self.runs = Spans(database), Runs(database)
        self.root = self.listed.root
        self.listed.finish_abandoned_moves()

    def revision(self) -> int:
        """Changes when events or waiting rows do, and not when parts are merged."""
        return self.state.number("revision")

    def day_revisions(self) -> dict[str, int]:
        """For each day that has events, a number that changes when they do."""
        days = {part.day for part in self.parts()}
        return {day: revision for day, revision in self._database.rows("SELECT * FROM event_days") if day in days}

    def parts(self, area: Area = "events", days: Collection[str] | None = None) -> list[Part]:
        return [part for part in self.listed.of([area]) if days is None or part.day in days]

    def newest(self) -> datetime | None:
        """The start of the latest event."""
        period = covering(part.period for part in self.parts())
        return period and datetime.fromtimestamp(0, UTC) + timedelta(microseconds=period.latest)

    def damaged(self) -> list[str]:
        return self.listed.damaged()

    def scan(
        self,
        area: Area = "events",
        parts: Iterable[Part] | None = None,
        *,
        days: Collection[str] | None = None,
        with_suppressed: bool = False,
    ) -> pl.LazyFrame:
        """The rows as they are now, without subscribers who withdrew or were erased. It holds a few parts at a time."""
        chosen = self.parts(area, days) if parts is None else list(parts)
        hidden = pl.Series() if with_suppressed else self.ledger.suppressed()

        def batches(
            columns: list[str] | None, wanted: pl.Expr | None, most: int | None, batch_size: int | None
        ) -> Iterator[pl.DataFrame]:
            for _, rows in self.listed.read(chosen):
                rows = rows.select(EVENT_SCHEMA.names())
                rows = rows if wanted is None else rows.filter(wanted)
                rows = rows.remove(pl.col("subscriber").is_in(hidden.implode())) if len(hidden) else rows
                yield (batch := (rows if columns is None else rows.select(columns)).collect())
                if most is not None and (most := most - batch.height) <= 0:
                    return

        return register_io_source(batches, schema=EVENT_SCHEMA) if chosen else EVENT_SCHEMA.to_frame(eager=False)

    def frozen(self) -> AbstractContextManager[None]:
        """The tables and the files agree meanwhile. A run goes on, and waits only to publish."""
        return self.listed.frozen("a backup")

    @contextmanager
    def writer(self, purpose: str = "a change to the events") -> Iterator[None]:
        """Held from a writer's first read of the log to its last commit, so that one writes at a time."""
        try:
            with self._alone(purpose):
                yield
        except BaseException:
            with suppress(AislemapError):  # the writer's own error says more
                self.hide_erased()
            raise
        self.hide_erased()

    def hide_erased(self) -> None:
        """Takes them out of `events/`, which others read in place. A writer that is at work does so once it ends."""
        while self.ledger.erased_since(self.state.number("hidden ledger")) and not self._locks.is_held(WRITER_LOCK):
            with self._alone("an erasure"):
                self._drop_newly_erased()

    def edit(self) -> Edit:
        return Edit(self.listed)

    def clear_staging(self) -> None:
        """Drops what is left of finished and of dead runs. Call it inside `writer`."""
        self.listed.finish_abandoned_moves()
        with suppress(OSError):  # a replica of a dead run may still be writing there
            filesystem.remove_tree(self.root / STAGING)

    def append(self, rows: pl.DataFrame) -> None:
        """Stores rows as they are, with no run and no search for duplicates."""
        with self.writer():
            edit = self.edit()
            edit.add_rows("events", rows)
            edit.commit()

    def revert(self, run: str) -> int:
        """Takes back what a run added, and forgets that it read its logs. It counts the events that are gone."""
        with self.writer(f"the reverting of run {run}"):
            own = self.spans.first_read_by(run)
            periods = [period for period in (self.runs.period(run), *(span.period for span in own)) if period]
            edit = self.edit()
            edit.erases = True
            doomed = (pl.col("run") == run) | pl.col("span").abs().is_in([span.id for span in own])
            gone = edit.take_back(doomed, periods)
            forget_left_out(
                edit, self.listed, pl.col("span").is_in([span.id for span in own]), covering(periods) or ALL_TIME
            )

            def forget() -> None:
                self.spans.reopen(self.spans.by_id(gone["span"].drop_nulls().abs().unique().to_list()))
                self.reopen_visits(gone, periods)
                purged_before = self.state.number("purged before")
                self.spans.put(span if span.labelled_at < purged_before else replace(span, run="") for span in own)
                self.runs.mark_reverted(run)

            edit.commit(forget)
            return -edit.growth("events")

    def reopen_visits(self, gone: pl.DataFrame, periods: Iterable[Period]) -> None:
        """The further requests of a site's visit are not kept, so only their logs can stand in for one that is gone."""
        if "site" in gone["kind"]:
            self.spans.reopen(self.spans.meeting(covering(periods) or ALL_TIME))

    def purge(
        self, before: datetime, keep: Callable[[pl.DataFrame], pl.DataFrame], progress: Progress = unwatched
    ) -> dict[str, int]:
        """Removes the bytes of the suppressed, of what was labelled earlier, and of what `keep` filters out."""
        with self.writer("a purge"):
            self.clear_staging()  # which makes room for the copies
            edit = self.edit()
            edit.erases = True
            ledger_version, suppressed = str(self.ledger.version()), self.ledger.suppressed()
            if self.state["purged ledger"] != ledger_version:
                remove_traces(edit, self.listed, suppressed)
            is_suppressed = pl.col("subscriber").is_in(suppressed.implode())
            is_expired = pl.col("labelled_at") < before

            def purged(rows: pl.DataFrame) -> pl.DataFrame:
                left = rows.remove(is_suppressed)
                edit.add_rows("expired", traces(left.filter(is_expired)))
                left = keep(left.remove(is_expired))
                return rows if left.height == rows.height else left

            def note() -> None:
                self.state["purged before"] = max(self.state.number("purged before"), microseconds(before))
                self.state["purged ledger"] = self.state["hidden ledger"] = ledger_version
                if days := self.state["erased from"].split():
                    self.listed.revise(days)
                    self.state["erased from"] = ""

            edit.rewrite(edit.parts(), purged, progress)
            forget_left_out(edit, self.listed, is_expired, ALL_TIME)
            edit.commit(note)
            self.listed.sweep()
            return {area: -edit.growth(area) for area in AREAS}

    @contextmanager
    def _alone(self, purpose: str) -> Iterator[None]:
        with self._locks.held(WRITER_LOCK, purpose):
            self.listed.finish_abandoned_moves()
            self.listed.claim_root()
            try:
                yield
            except DiskFullError:
                self.clear_staging()
                raise

    def _drop_newly_erased(self) -> None:
        version = self.ledger.version()
        if not (erased := self.ledger.erased_since(self.state.number("hidden ledger"))):
            return
        edit, is_erased = self.edit(), pl.col("subscriber").is_in(erased)
        days = set(self.state["erased from"].split())
        for parts, rows in self.listed.read(edit.parts()):  # waiting rows and duplicates may yet become events
            if theirs := rows.filter(is_erased).select(pl.col("start").dt.date().unique()).collect()["start"].to_list():
                edit.rewrite(parts, lambda rows: rows.remove(is_erased))
                days.update(map(str, theirs))

        def note() -> None:
            self.state["hidden ledger"], self.state["erased from"] = version, " ".join(days)

        # Our own readers hide them already, so what was derived from these days stands until a purge.
        edit.commit(note, is_quiet=True)
