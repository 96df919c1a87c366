"""The driver's side of the map step: has every reading labelled, and says what came of each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from aislemap.progress import Progress
from aislemap.storage.events import Part
from aislemap.storage.events.rows import covering
from aislemap.storage.events.spans import Span
from aislemap_app.workflows.label.planning import Cut, plan_shards
from aislemap_app.workflows.label.readings import Reading
from aislemap_app.workflows.label.summary import Reject
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.reading.pieces import Piece, PieceReport
from extractor_svc.shards import ShardResult, ShardTask

_Done = list[tuple[Piece, PieceReport, ShardResult]]
"""A reading's pieces in order."""


class Mapped(NamedTuple):
    results: list[ShardResult]
    spans: list[Span]  # as they are to be stored
    rejects: list[Reject]
    failures: dict[str, str]  # by path; these files leave no rows

    @property
    def parts(self) -> list[Part]:
        return [part for result in self.results for part in result.parts]


def map_readings(
    readings: Sequence[Reading], workers: Workers, task_of: Callable[[list[Cut]], ShardTask], progress: Progress
) -> Mapped:
    """A shard runs again without a file that failed, and with a header that it could not have known."""
    shards = plan_shards(readings, workers.engine.workers, workers.shard_bytes)
    results, failures = dict[str, ShardResult](), dict[str, str]()
    while True:
        tasks = list(map(task_of, shards))
        unfinished = [task for task in tasks if task.id not in results]
        results.update((result.id, result) for result in workers.engine.map(workers.label_shard, unfinished, progress))
        finished = [results[task.id] for task in tasks]
        done = _by_reading(readings, shards, finished)
        failed, headers = _failures(done), _true_headers(done)
        if not failed and not headers:
            break
        failures |= failed
        shards = [kept for shard in shards if (kept := _corrected(shard, headers, failures))]
    spans, rejects = [], list[Reject]()
    for reading, pieces in done:
        spans.append(_span_after(reading, pieces))
        lines = reading.lines_before
        for _, report, _ in pieces:
            rejects += [Reject(reading.source.path, lines + line, reason) for line, reason in sorted(report.rejects)]
            lines += report.lines
    return Mapped(finished, spans, rejects, failures)


def _by_reading(
    readings: Sequence[Reading], shards: list[list[Cut]], results: list[ShardResult]
) -> list[tuple[Reading, _Done]]:
    done = defaultdict[int, _Done](list)
    for shard, result in zip(shards, results, strict=True):
        for (piece, reading), report in zip(shard, result.reports, strict=True):
            done[id(reading)].append((piece, report, result))
    return [(each, sorted(done[id(each)], key=lambda piece: piece[0].start)) for each in readings if id(each) in done]


def _failures(done: list[tuple[Reading, _Done]]) -> dict[str, str]:
    failures = {piece.path: report.failure for _, pieces in done for piece, report, _ in pieces if report.failure}
    for source in (reading.source for reading, _ in done if reading.source.is_replaced()):
        failures[source.path] = f"{source.path} was rotated or cut while it was being read: label it again"
    return failures


def _true_headers(done: list[tuple[Reading, _Done]]) -> dict[tuple[str, int], str]:
    """For the pieces that began under another `#fields` line than the one in force."""
    corrected, in_force = {}, dict[tuple[str, int | None], str]()
    for _, pieces in done:
        for piece, report, _ in pieces:
            header = in_force.get((piece.path, piece.start), piece.header)
            if header != piece.header:
                corrected[piece.path, piece.start] = header
            in_force[piece.path, piece.end] = report.header or header
    return corrected


def _corrected(shard: list[Cut], headers: dict[tuple[str, int], str], failures: dict[str, str]) -> list[Cut]:
    return [
        Cut(replace(piece, header=headers.get((piece.path, piece.start), piece.header)), reading)
        for piece, reading in shard
        if piece.path not in failures
    ]


def _span_after(reading: Reading, pieces: _Done) -> Span:
    span, results = reading.span, [result for _, _, result in pieces]
    cut_period = covering([span.cut_period, *(result.periods.get(-span.id) for result in results)])
    period = covering([span.period, cut_period, *(result.periods.get(span.id) for result in results)])
    span = replace(span, period=period, cut_period=cut_period)
    if reading.end is None:
        length, check = results[0].endings[reading.source.path]
        span = replace(span, end=length, check=check)
    elif not reading.is_new:
        return span
    end = reading.base + span.end
    short = (report.end for piece, report, _ in pieces if piece.start <= report.end < (piece.end or end))
    return replace(
        span,
        lines=sum(report.lines for _, report, _ in pieces),
        cut_at=next((offset - reading.base for offset in short), None),
        header=pieces[-1][1].header or pieces[-1][0].header,
    )
