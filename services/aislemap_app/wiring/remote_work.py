"""The work that a replica takes from a driver. A task comes over the network, so each path in it is checked."""

from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.progress import Progress
from aislemap.rpc import telemetry
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap_app.engines.engine import Task
from aislemap_app.wiring.shard_work import label_shard, reduce_shard
from extractor_svc.duplicates import Reduced, ReduceTask
from extractor_svc.layouts import checked_layout
from extractor_svc.replica import Prepare
from extractor_svc.shards import ShardResult, ShardTask


def kinds_of_work(settings: Settings) -> dict[str, Prepare]:
    """By the name of the function that the driver gives its engine."""
    return {
        "label_shard": partial(_labelling, settings, Roots(settings)),
        "reduce_shard": partial(_reducing, settings),
        "run_task": partial(_folding, settings),
    }


def _decoded(encoded: bytes, shape: type[Task]) -> Task:
    try:
        return msgspec.json.decode(encoded, type=shape)
    except msgspec.DecodeError as error:
        raise BadInputError(f"the task is not a {shape.__name__}: {error}") from error


def _folding(settings: Settings, encoded: bytes) -> Callable[[Progress], object]:
    from aislemap_app.wiring.fold_work import run_task
    from profile_svc.fold_tasks import FoldTask

    return partial(run_task, settings, _decoded(encoded, FoldTask))  # it checks the task's paths itself


def _reducing(settings: Settings, encoded: bytes) -> Callable[[Progress], Reduced]:
    return partial(reduce_shard, settings, _decoded(encoded, ReduceTask))  # a part's path is checked as it is decoded


def _labelling(settings: Settings, roots: Roots, encoded: bytes) -> Callable[[Progress], ShardResult]:
    task = _decoded(encoded, ShardTask)
    layout = checked_layout(task.terms.layout, "the shard's layout")
    terms = replace(task.terms.with_paths(roots.confine), layout=layout)
    task = replace(task, terms=terms, pieces=[replace(piece, path=roots.confine(piece.path)) for piece in task.pieces])
    if len(task.origins) != len(task.pieces):
        raise BadInputError("a shard needs an origin for each piece")

    def work(progress: Progress) -> ShardResult:
        result = label_shard(settings, task, progress)
        telemetry.SHARDS.inc()
        for outcome, count in result.counts.outcomes.items():
            telemetry.RECORDS.labels(outcome).inc(count)
        return result

    return work
