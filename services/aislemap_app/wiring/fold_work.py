"""Wires a fold of profiles to a worker's own settings, on whichever engine it runs."""

from collections.abc import Callable

from aislemap.errors import BadInputError
from aislemap.ports.profile import Folded
from aislemap.ports.taxonomy import Label
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.events import EventLog
from aislemap.storage.hbase import open_hbase
from aislemap_app.engines.engine import ENGINES
from aislemap_app.wiring.engines import open_engine
from profile_svc.database import SCHEMA
from profile_svc.evidence import ProfileSettings
from profile_svc.facts import Partitions
from profile_svc.fold_tasks import FoldPorts, FoldTask, fold_partitions
from profile_svc.store import FactStore, FileStore
from profile_svc.tree import Labels


def open_fold_ports(settings: Settings, more_labels: Callable[[], list[Label]] = list) -> FoldPorts:
    partitions = Partitions(settings.section("profile", ProfileSettings).partitions)
    labels = Labels(settings, open_database(settings, SCHEMA), more_labels)
    store = _open_store(settings, partitions)
    return FoldPorts(EventLog(settings), labels, store, partitions, settings.folder("scratch"))


def run_task(settings: Settings, task: FoldTask, progress: Progress) -> Folded:
    return fold_partitions(open_fold_ports(settings), task, progress)


def run_on_engine(settings: Settings, name: str, tasks: Callable[[int], list[FoldTask]], progress: Progress) -> None:
    if name not in ENGINES:
        raise BadInputError(f"the engine is one of {', '.join(ENGINES)}")
    with open_engine(settings, name) as engine:
        list(engine.map(run_task, tasks(engine.workers), progress))


def _open_store(settings: Settings, partitions: Partitions) -> FactStore:
    if hbase := open_hbase(settings):
        from profile_svc.hbase import HBaseStore

        return HBaseStore(settings, hbase, partitions)
    return FileStore(settings)
