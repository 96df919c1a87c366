"""A labelling run: find the files, fit the layout, map the shards, and commit."""

import os
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.privacy.consent import ConsentLedger
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.events import FORMAT, EventLog, Part, stage_parts, staged_path
from aislemap.storage.parquet import scan_parquet
from aislemap_app.engines.engine import Engine
from aislemap_app.workflows.label import waiting
from aislemap_app.workflows.label.planning import DriverSettings, plan_shards
from aislemap_app.workflows.label.sources import History, Source, digest, find_sources
from aislemap_app.workflows.label.summary import Reject, RunSummary, advice, coverage, save_rejects
from aislemap_app.workflows.label.work import label_shard, run_labelling
from extractor_svc.consent_list import ALL, consent_digest
from extractor_svc.inspection import Inspector
from extractor_svc.layouts import Layout
from extractor_svc.outcomes import Counts
from extractor_svc.probe import Fit
from extractor_svc.records import Piece, PieceReport
from extractor_svc.rules import load_stores
from extractor_svc.shards import ShardResult, ShardTask

Fitted = tuple[Source, Fit]


class LabelRequest(msgspec.Struct, frozen=True):
    paths: list[str]
    layout: Layout
    consent: str  # a file, or "all"
    sites: bool = False
    not_logs: list[str] = []


def label(settings: Settings, request: LabelRequest, engine: Engine, progress: Progress = unwatched) -> RunSummary:
    """A file that fails is named in the summary while the others commit. If none can be read, this raises."""
    run = _Run(settings, request, engine, progress)
    with run.log.writer():
        return run.label()


class _Run:
    def __init__(self, settings: Settings, request: LabelRequest, engine: Engine, progress: Progress) -> None:
        self._settings, self._request, self._engine, self._progress = settings, request, engine, progress
        self._started, self._clock = datetime.now(UTC), time.monotonic()
        self._id = f"{self._started:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
        self._consent = ALL if request.consent == ALL else str(filesystem.location(request.consent))
        self._consent_digest = consent_digest(self._consent)
        self._sources = find_sources(request.paths, [self._consent, *request.not_logs])
        self._stages = run_labelling(settings, self._id, self._consent, self._consent_digest, request.sites)
        self.log = EventLog(settings)
        self._counts, self._workers = Counts(), Counter[str]()
        self._failures: dict[str, str] = {}
        self._rejects: list[Reject] = []
        self._read: list[Source] = []
        self._events_added = self._skipped = 0

    def label(self) -> RunSummary:
        stages = self._stages
        sites = None if stages.sites is None else int(stages.sites.hash_rows().sum())
        rules = load_stores(self._settings), stages.sensitivity.fingerprint, sites
        granted = None if stages.consent is None else stages.in_ledger(granted=True).hash().sum()
        recipe = digest(self._request.layout, self._consent_digest, granted, rules)
        history = History(self.log.commits(), recipe)
        new = [source for source in self._sources if not history.is_done(source)]
        self._skipped = len(self._sources) - len(new)
        waves = self._waves(self._fitted(new))
        revision = stages.labeler.revision()
        waiting.settle_locked(self._settings, self.log, stages.labeler)
        for wave in waves:
            parts = self._map(wave, history, digest(recipe, revision))
            sources = [msgspec.structs.replace(s, complete=s.path not in self._failures) for s, _ in wave]
            self._read += [source for source in sources if source.complete]
            if not self._read and not parts and self._failures and wave is waves[-1]:
                raise self._unusable()
            self._events_added += sum(part.rows for part in parts if part.area == "events")
            save_rejects(self._settings, self._id, self._rejects)
            details = {"recipe": recipe, "sources": sources, "summary": self._summary(), waiting.REVISION: revision}
            self.log.commit("label", parts, details=details)
            history.add(sources)
        self.log.clear_staging()
        if stages.labeler.revision() != revision:
            waiting.settle_locked(self._settings, self.log, stages.labeler)
        return self._summary()

    def _fitted(self, sources: list[Source]) -> list[Fitted]:
        """Fits the layout to every file before any is labelled, so that a wrong one stops the run early."""
        fitted: list[Fitted] = []
        inspector = Inspector(self._request.layout, self._stages.extractor.hosts)
        for source in sources:
            try:
                fit, sample = inspector.fitted(source.path, source.size)
                if not fit or not sample:
                    self._read.append(source)
                    continue
            except BadInputError as error:
                self._failures[source.path] = str(error)
                if len(self._failures) > 100 and not fitted:
                    break
                continue
            head = self._stages.pseudonyms.of_many([b"\xfe" + sample[0]])[0][:24]
            fitted.append((msgspec.structs.replace(source, head=head), fit))
        if self._failures and not fitted:
            raise self._unusable()
        return fitted

    def _unusable(self) -> BadInputError:
        first, *others = self._failures.values()
        return BadInputError(first + (f" ({len(others)} more files failed too)" if others else ""))

    @staticmethod
    def _waves(files: list[Fitted]) -> list[list[Fitted]]:
        """Files that start alike may be copies, so each waits until the one before it is committed.

        The largest goes last: if it was joined from others, they are all stored by then.
        """
        waves: defaultdict[int, list[Fitted]] = defaultdict(list)
        copies = Counter[str]()
        for file in sorted(files, key=lambda file: (file[1].splittable, file[0].size)):
            waves[copies[file[0].head]].append(file)
            copies[file[0].head] += 1
        return list(waves.values())

    def _map(self, files: list[Fitted], history: History, recipe: str) -> list[Part]:
        earlier = self.log.parts("events") + self.log.parts("waiting")
        stamps = {source.path: source for source, _ in files}
        state = digest(recipe, len(self.log.commits()), self._stages.ledger.hash_rows().sum())
        shard_bytes = self._settings.section("driver", DriverSettings).shard_bytes

        def task(pieces: list[Piece]) -> ShardTask:
            sources = [stamps[piece.path] for piece in pieces]
            return ShardTask(
                digest(state, pieces, sources), self._id, pieces, self._request.layout, self._consent,
                self._consent_digest, self._request.sites, self._stages.pseudonyms.fingerprint, self._started,
                earlier if history.is_seen(sources[0]) else [],
            )  # fmt: skip

        tasks = [
            task(pieces)
            for seen in (False, True)
            for pieces in plan_shards(
                [file for file in files if history.is_seen(file[0]) == seen], self._engine.workers, shard_bytes
            )
        ]
        results: dict[str, ShardResult] = {}
        while unfinished := [task for task in tasks if task.id not in results]:
            results.update((result.id, result) for result in self._engine.map(label_shard, unfinished, self._progress))
            formats = _true_formats(_reports_by_file(tasks, results))
            tasks = [task([formats.get((piece.path, piece.start), piece) for piece in old.pieces]) for old in tasks]

        self._tally(tasks, results)
        parts = [part for task in tasks for part in results[task.id].parts]
        suppressed = ConsentLedger(self._settings).suppressed()
        if suppressed.is_in(self._stages.in_ledger(granted=False).implode()).all():
            return parts
        return [kept for part in parts for kept in self._without(part, suppressed)]

    def _without(self, part: Part, suppressed: pl.Series) -> list[Part]:
        """For a withdrawal that arrived during the run."""
        rows = scan_parquet(staged_path(self.log.root, part), FORMAT).collect()
        return stage_parts(self.log.root, part.area, rows.filter(~pl.col("subscriber").is_in(suppressed.implode())))

    def _tally(self, tasks: list[ShardTask], results: dict[str, ShardResult]) -> None:
        for task in tasks:
            self._counts.add(results[task.id].counts)
            self._workers[results[task.id].worker] += 1
        for path, reports in _reports_by_file(tasks, results).items():
            lines_before = reports[0][0].fit.skipped_lines
            for _, report in reports:
                if report.failure:
                    self._failures.setdefault(path, report.failure)
                self._rejects += [Reject(path, lines_before + line, reason) for line, reason in sorted(report.rejects)]
                lines_before += report.lines

    def _summary(self) -> RunSummary:
        counts, seconds = self._counts, time.monotonic() - self._clock
        records, items = sum(counts.outcomes.values()), sum(store.items for store in counts.stores.values())
        notes = advice(counts)
        if self._skipped:
            notes.append(f"{self._skipped} files were labelled before, and were not read again.")
        return RunSummary(
            run=self._id,
            started=self._started,
            seconds=round(seconds, 3),
            files=len(self._read),
            files_already_labelled=self._skipped,
            bytes=sum(source.size for source in self._read),
            records=records,
            records_per_second=int(records / seconds),
            outcomes=counts.outcomes,
            events_added=self._events_added,
            site_events=counts.site_events,
            miss_rate=round(sum(store.missing for store in counts.stores.values()) / max(items, 1), 6),
            stores=coverage(counts),
            failures=list(self._failures.values()),
            notes=notes,
            shards_by_worker=dict(self._workers),
        )


_Reports = dict[str, list[tuple[Piece, PieceReport]]]


def _reports_by_file(tasks: list[ShardTask], results: dict[str, ShardResult]) -> _Reports:
    reports: _Reports = defaultdict(list)
    pairs = (pair for task in tasks for pair in zip(task.pieces, results[task.id].reports, strict=True))
    for piece, report in sorted(pairs, key=lambda pair: (pair[0].path, pair[0].start)):
        reports[piece.path].append((piece, report))
    return reports


def _true_formats(reports: _Reports) -> dict[tuple[str, int], Piece]:
    """A piece starts with its file's first Zeek header. Where a later one was in force, it must run again."""
    corrected = {}
    for pieces in reports.values():
        form = pieces[0][0].fit.form
        for piece, report in pieces:
            if piece.fit.form != form:
                fit = msgspec.structs.replace(piece.fit, form=form)
                corrected[piece.path, piece.start] = msgspec.structs.replace(piece, fit=fit)
            form = report.last_format or form
    return corrected
