"""The work that a replica takes from a driver. A task comes over the network, so each path in it is checked."""

import re
from collections.abc import Callable
from functools import partial

import msgspec

from aislemap.errors import BadInputError
from aislemap.progress import Progress
from aislemap.rpc import telemetry
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap_app.engines.engine import Task
from aislemap_app.workflows.label.work import label_shard
from extractor_svc.consent_list import ALL
from extractor_svc.layouts import checked_layout
from extractor_svc.replica import Prepare
from extractor_svc.shards import ShardResult, ShardTask

_PART = re.compile(r"(events|waiting)/day=[\d+-]+/\w+\.parquet")


def kinds_of_work(settings: Settings) -> dict[str, Prepare]:
    """By the name of the function that the driver gives its engine."""
    return {"label_shard": partial(_labelling, settings, Roots(settings)), "run_task": partial(_folding, settings)}


def _decoded(encoded: bytes, shape: type[Task]) -> Task:
    try:
        return msgspec.json.decode(encoded, type=shape)
    except msgspec.DecodeError as error:
        raise BadInputError(f"the task is not a {shape.__name__}: {error}") from error


def _folding(settings: Settings, encoded: bytes) -> Callable[[Progress], object]:
    from profile_svc.fold import FoldTask, run_task

    return partial(run_task, settings, _decoded(encoded, FoldTask))  # it checks the task's paths itself


def _labelling(settings: Settings, roots: Roots, encoded: bytes) -> Callable[[Progress], ShardResult]:
    task = _decoded(encoded, ShardTask)
    if not re.fullmatch("[0-9a-f]{32}", task.id) or not all(_PART.fullmatch(part.path) for part in task.earlier):
        raise BadInputError("the shard's ID, or a stored part that it names, is not one that a driver makes")
    task = msgspec.structs.replace(
        task,
        pieces=[msgspec.structs.replace(piece, path=roots.confine(piece.path)) for piece in task.pieces],
        consent=task.consent if task.consent == ALL else roots.confine(task.consent),
        layout=checked_layout(task.layout, "the shard's layout"),
    )

    def work(progress: Progress) -> ShardResult:
        result = label_shard(settings, task, progress)
        telemetry.SHARDS.inc()
        for outcome, count in result.counts.outcomes.items():
            telemetry.RECORDS.labels(outcome).inc(count)
        return result

    return work
