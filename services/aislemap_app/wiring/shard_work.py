"""Wires a run's map and reduce steps to a worker's own settings, on whichever engine they run."""

from aislemap.errors import StateError
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.engines.engine import Engine
from aislemap_app.wiring.labelling import open_labelling
from aislemap_app.workflows.label.planning import DriverSettings
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.duplicates import Reduced, ReduceTask, reduce_parts
from extractor_svc.shards import ShardResult, ShardTask, run_shard


def open_workers(settings: Settings, engine: Engine) -> Workers:
    return Workers(engine, label_shard, reduce_shard, settings.section("driver", DriverSettings).shard_bytes)


def label_shard(settings: Settings, task: ShardTask, progress: Progress) -> ShardResult:
    root = _drivers_log(settings, task.log).root
    return run_shard(task, open_labelling(settings, task.terms, task.attempt), root, progress)


def reduce_shard(settings: Settings, task: ReduceTask, progress: Progress) -> Reduced:
    return reduce_parts(task, _drivers_log(settings, task.log), progress)


def _drivers_log(settings: Settings, identity: str) -> EventLog:
    log = EventLog(settings)
    if log.state["identity"] != identity:
        raise StateError(
            "the extractor does not see this driver's data: give both the same [database] url and [data] root,"
            " or name one endpoint, and no engine or database, to run the whole job on the server"
        )
    log.listed.check_root()
    return log
