"""A labelling run: find what is new in the files, map it, reduce it, and commit."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.labeler import Labeler
from aislemap.ports.sites import HostTally
from aislemap.privacy.instants import microseconds
from aislemap.progress import Progress, unwatched
from aislemap.storage.events import EventLog
from aislemap.storage.events.rows import Period
from aislemap_app.engines.engine import LocalEngine
from aislemap_app.workflows.label.committing import Run
from aislemap_app.workflows.label.mapping import Mapped, map_readings
from aislemap_app.workflows.label.planning import Cut
from aislemap_app.workflows.label.readings import FilePlan, Recipe
from aislemap_app.workflows.label.reducing import limits_of_overlaps, reduce_staged
from aislemap_app.workflows.label.sources import digest, find_sources
from aislemap_app.workflows.label.summary import RunSummary
from aislemap_app.workflows.label.survey import Survey
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.duplicates import Reduced
from extractor_svc.layouts import Layout
from extractor_svc.pipeline import Labelling
from extractor_svc.shards import Origin, ShardTask


class LabelRequest(msgspec.Struct, frozen=True):
    paths: list[str]
    layout: Layout
    options: LabelOptions
    not_logs: list[str] = []


class Started(NamedTuple):
    stages: Labelling
    await_consent: Callable[[], None]  # until its source is read, and workers in other processes can have it


class LabelPorts(NamedTuple):
    log: EventLog
    workers: Workers
    started_labelling: Callable[[LabelOptions, Layout, str], AbstractContextManager[Started]]
    follow_catalog: Callable[[Labeler], object]  # in case an import was killed before it did
    note_unknown_hosts: Callable[[Sequence[HostTally]], None]


def label(request: LabelRequest, ports: LabelPorts, progress: Progress = unwatched) -> RunSummary:
    """A file that fails is named in the summary while the others commit. If none can be read, this raises."""
    with ports.log.writer("a labelling run"):
        run, attempt = Run(ports.log), os.urandom(8).hex()
        with ports.started_labelling(request.options, request.layout, attempt) as started:
            return _Labelling(request, ports, progress, run, attempt, started).run()


class _Labelling:
    def __init__(
        self, request: LabelRequest, ports: LabelPorts, progress: Progress, run: Run, attempt: str, started: Started
    ) -> None:
        self._ports, self._log, self._progress, self._run, self._attempt = ports, ports.log, progress, run, attempt
        self._stages = stages = started.stages
        self._await_consent = started.await_consent
        self._sources = find_sources(request.paths, [*request.options.paths, *request.not_logs])
        self._log.listed.inspect()
        stages.labeler.rejudge()
        ports.follow_catalog(stages.labeler)
        self._identity = self._log.state["identity"]
        leases = [find_sources([path]) for path in request.options.leases if path != FIXED]
        self._work = digest(stages.terms, stages.reach, leases, self._log.state["catalogue"], self._run.ledger_version)
        self._run.resume(digest(self._work, request.paths))
        self._limits = stages.terms.consent.limits

    def run(self) -> RunSummary:
        run, stages, state = self._run, self._stages, self._log.state
        recipe = Recipe(
            run.id, microseconds(run.started), self._limits, stages.meaning, stages.reach, state.number("purged before")
        )
        survey = Survey(self._log, stages, recipe, self._sources)
        for planned in survey.rounds():
            mapped, reduced = self._map_and_reduce(planned)
            run.failures |= survey.failures
            plans = [plan for plan in planned if plan.source.path not in run.failures]
            if plans or survey.has_settled():
                self._commit(plans, mapped, reduced, survey)
        if not run.files + run.files_already_labelled:
            first, *others = list(run.failures.values()) or survey.other_logs
            raise BadInputError(first + (f" ({len(others)} more files failed too)" if others else ""))
        if run.counts.unknown_hosts:
            self._ports.note_unknown_hosts(run.counts.unknown_hosts)
        return run.finish()

    def _commit(self, plans: list[FilePlan], mapped: Mapped, reduced: Reduced, survey: Survey) -> None:
        run = self._run
        for result in mapped.results:
            run.counts.add(result.counts)
            run.workers[result.worker] += 1
            run.records += sum(report.records for report in result.reports)
        run.reject(mapped.rejects)
        run.bytes += sum(min(sum(each.size for each in plan.readings), plan.source.size) for plan in plans)
        empty, unread = survey.take_settled()
        run.files += len(empty) + sum(bool(plan.readings) for plan in plans)
        run.files_already_labelled += len(unread) + sum(not plan.readings for plan in plans)
        run.notes = survey.notes()
        replaces = any(reading.replaces for plan in plans for reading in plan.readings)

        def finish_files() -> None:
            self._log.spans.finish_files(survey.finished([*unread, *(plan.source for plan in plans)]))
            if replaces:  # copies of these files were finished under the old layout
                self._log.state.advance("epoch")

        outgrown = [replace(span, cut_period=None) for plan in plans for span in plan.outgrown]
        run.commit(reduced, [*outgrown, *mapped.spans], _leaving(plans), finish_files)

    def _map_and_reduce(self, plans: list[FilePlan]) -> tuple[Mapped, Reduced]:
        """A second time where new content repeats what was read under another consent list."""
        workers, failures = self._ports.workers, self._run.failures
        if not isinstance(workers.engine, LocalEngine):
            self._await_consent()
        while True:
            readings = [each for plan in plans if plan.source.path not in failures for each in plan.readings]
            mapped = map_readings(readings, workers, self._task, self._progress)
            self._await_consent()
            failures |= mapped.failures
            leaving = _leaving([plan for plan in plans if plan.source.path not in failures])
            doubted = [-reading.span.id for reading in readings if reading.is_doubted]
            has_sites = any(result.counts.site_events for result in mapped.results)
            domains = self._stages.store_of_domain if has_sites else None
            reduced = reduce_staged(self._log, workers, mapped.parts, leaving, doubted, domains)
            coincidences = [each for result in mapped.results for each in result.coincidences]
            limits = limits_of_overlaps(self._log, reduced, coincidences, self._limits, self._stages.reach)
            narrowed = [each for each in readings if each.is_new and not each.limits and each.span.id in limits]
            if not narrowed:
                return mapped, reduced
            for reading in narrowed:
                reading.narrow(limits[reading.span.id])

    def _task(self, shard: list[Cut]) -> ShardTask:
        pieces, readings, limits = [cut.piece for cut in shard], [cut.reading for cut in shard], shard[0].reading.limits
        return ShardTask(
            digest(self._work, self._run.id, limits, pieces, [(each.span.id, each.source) for each in readings]),
            *(self._identity, self._run.id, self._attempt, self._stages.terms, limits, pieces),
            [Origin(each.span.id, each.span.labelled_at, each.base) for each in readings],
        )


def _leaving(plans: list[FilePlan]) -> dict[int, Period]:
    """The spans whose stored rows go, and when those rows lie."""
    halves = {-span.id: span.cut_period for plan in plans for span in plan.outgrown}
    replaced = [reading.span for plan in plans for reading in plan.readings if reading.replaces]
    periods = halves | {sign * span.id: span.period for span in replaced for sign in (1, -1)}
    return {span: period for span, period in periods.items() if period}
