"""Commits event rows that come from elsewhere than a log, as a run like any other."""

import os
from collections.abc import Callable, Iterable, Sequence

from aislemap.privacy.instants import microseconds
from aislemap.storage.events import EventLog
from aislemap.storage.events.intake import Intake
from aislemap.storage.events.spans import Limit, Span
from aislemap_app.workflows.label.committing import Run
from aislemap_app.workflows.label.reducing import limits_of_overlaps, reduce_staged
from aislemap_app.workflows.label.sources import find_sources
from aislemap_app.workflows.label.summary import Reject, RunSummary
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.outcomes import Counts
from extractor_svc.pipeline import Labelled

ReadRows = Callable[[Sequence[Limit]], Iterable[tuple[str, Labelled]]]
"""Gives batches, each with its file, of the subscribers whose consent holds under these limits too."""


def import_rows(
    log: EventLog, workers: Workers, read: ReadRows, files: Sequence[str], own: tuple[Limit, ...]
) -> RunSummary:
    """`own` are its consent source's limits. It reads again where the rows repeat what was read under others."""
    with log.writer("an import of events"):
        run, span, limits = Run(log), int.from_bytes(os.urandom(7)) | 1 << 60, list[Limit]()
        sources = find_sources(files) if files else []
        while True:
            run.counts, run.rejects, intake = Counts(), [], Intake(log.root, run.id)
            for file, (rows, rejects, counts, unconsented) in read(limits):
                run.reject(sorted(Reject(file, line, reason) for reason, lines in rejects.items() for line in lines))
                run.counts.add(counts)
                intake.add(rows.with_columns(span=span, labelled_at=run.started))
                intake.leave_out(unconsented, [(span, microseconds(run.started))])
            intake.flush()
            reduced = reduce_staged(log, workers, intake.parts, {})
            found = limits_of_overlaps(log, reduced, intake.coincidences, own, frozenset())
            if limits or not (limits := sorted(found[span])):
                break
        run.files, run.bytes = len(sources), sum(source.size for source in sources)
        run.records = sum(run.counts.outcomes.values())
        stored = Span(
            *(span, "", 0, 0),
            run=run.id,
            labelled_at=microseconds(run.started),
            limits=(*own, *limits),
            period=intake.periods.get(span),
        )
        run.commit(reduced, [stored], {})
        return run.finish()
