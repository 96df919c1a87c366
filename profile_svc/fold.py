"""Folds the event log's days into facts, and folds again only the days whose events changed.

The manifest names the segments that are in force. Writing it is a fold's one atomic step.
"""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import date
from typing import TypeVar

import msgspec
import numpy as np

from aislemap.errors import StateError
from aislemap.ports.profile import Folded
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.locks import Locks
from profile_svc.blocks import FORMAT, LostFactsError
from profile_svc.database import SCHEMA, read_counters
from profile_svc.facts import day_number
from profile_svc.fold_plans import SEGMENT_EVENTS, FoldPlan, Manifest, planned
from profile_svc.fold_tasks import FoldPorts, FoldTask, fold_partitions
from profile_svc.store import Edition, FileStore

T = TypeVar("T")

LOCAL = "local"
_ATTEMPTS = 5


RunOnEngine = Callable[[str, Callable[[int], list[FoldTask]], Progress], None]
"""Runs, on the driver's engine of that name, the tasks that suit its number of workers."""


class Fold:
    def __init__(self, settings: Settings, ports: FoldPorts, run_on_engine: RunOnEngine) -> None:
        self.store, self.partitions = ports.store, ports.partitions
        self._settings = settings
        self._ports = ports
        self._log = ports.log
        self._database = open_database(settings, SCHEMA)
        self._run_on_engine = run_on_engine
        self._recipe = f"{FORMAT} {ports.store_name} {read_counters(self._database).identity}"
        self._manifest = Manifest()

    def read(self, work: Callable[[Manifest], T]) -> T:
        """Runs `work` on all that is committed, and again if another fold dropped segments under it."""
        for _ in range(_ATTEMPTS):
            if not self._is_current(manifest := self._stored()):
                self.fold()
                manifest = self._stored()
            try:
                result = work(manifest)
            except LostFactsError as error:
                with self._locked():
                    if self._stored() == manifest:
                        self._mend(error, unwatched, LOCAL)
            else:
                if self._stored().stamp == manifest.stamp:
                    return result
        raise StateError("profiles kept changing during the read: try again")

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = LOCAL) -> Folded:
        with self._locked():
            return self._caught_up(rebuild, progress, engine)

    def purge(self, progress: Progress) -> None:
        """Leaves nothing of the events that are gone from the log, nor of folds that were killed.

        It folds the changed days again only where the next read would have to wait long for that.
        """
        with self._locked():
            plan = self._plan(self._stored())
            if plan.events > SEGMENT_EVENTS:
                self._caught_up(False, progress, LOCAL)
            else:
                try:
                    self._carry_out(plan.only_dropping(), progress, LOCAL)
                except LostFactsError as error:
                    self._mend(error, progress, LOCAL)
            self.store.keep_only(self._stored().edition)
            if not isinstance(self.store, FileStore):
                FileStore(self._settings).keep_only(Edition())

    def day_revisions(self) -> dict[int, int]:
        """Of the days that have events, folded or not."""
        return {day_number(date.fromisoformat(day)): number for day, number in self._log.day_revisions().items()}

    def _caught_up(self, rebuild: bool, progress: Progress, engine: str) -> Folded:
        try:
            folded = self._fold(Manifest() if rebuild else self._stored(), progress, engine)
        except LostFactsError as error:
            folded = self._mend(error, progress, engine)
        for _ in range(_ATTEMPTS):
            # A run that was committed meanwhile may be in some segments and not in others.
            if not self._is_current(manifest := self._stored()):
                self._fold(manifest, progress, engine)
        return folded

    def _mend(self, error: LostFactsError, progress: Progress, engine: str) -> Folded:
        logging.getLogger("aislemap").warning("Folding profiles afresh from the events: %s.", error)
        return self._fold(Manifest(), progress, engine)

    def _fold(self, before: Manifest, progress: Progress, engine: str) -> Folded:
        return Folded() if self._is_current(before) else self._carry_out(self._plan(before), progress, engine)

    def _plan(self, before: Manifest) -> FoldPlan:
        revision = self._log.revision()  # first, so that a commit that lands in between is looked at again
        days, rows = self.day_revisions(), Counter[int]()
        for part in self._log.parts("events"):
            rows[day_number(date.fromisoformat(part.day))] += part.rows
        return planned(before if before.recipe == self._recipe else Manifest(), self._recipe, revision, days, rows)

    def _carry_out(self, plan: FoldPlan, progress: Progress, engine: str) -> Folded:
        manifest = plan.manifest
        if manifest.edition != plan.before.edition:
            self._run(plan, progress, engine)
        with self._database.transaction():
            self._database.execute("DELETE FROM profile_manifest")
            body = msgspec.json.encode(manifest)
            self._database.execute("INSERT INTO profile_manifest VALUES (?, ?)", manifest.stamp, body)
        self.store.keep_only(manifest.edition)
        return Folded(sum(len(segment.days) for segment in plan.new), plan.events)

    def _run(self, plan: FoldPlan, progress: Progress, engine: str) -> None:
        def tasks(workers: int) -> list[FoldTask]:
            # Every task reads all the days, so more tasks than workers would not pay.
            shares = np.array_split(range(self.partitions.count), min(workers, self.partitions.count))
            editions = plan.before.edition, plan.manifest.edition
            return [FoldTask(self._ports.store_name, share.tolist(), plan.new, *editions) for share in shares]

        if engine == LOCAL:  # a task uses every core
            fold_partitions(self._ports, tasks(1)[0], progress)
        else:
            self._run_on_engine(engine, tasks, progress)

    def _is_current(self, manifest: Manifest) -> bool:
        return manifest.recipe == self._recipe and manifest.revision == self._log.revision()

    def _stored(self) -> Manifest:
        known = self._manifest
        rows = self._database.rows("SELECT CASE WHEN stamp <> ? THEN body END FROM profile_manifest", known.stamp)
        if not rows:
            return Manifest()
        if rows[0][0] is not None:
            known = self._manifest = msgspec.json.decode(rows[0][0], type=Manifest)
        return known

    def _locked(self) -> AbstractContextManager[None]:
        return Locks(self._settings).held("fold", "a fold of profiles")
