"""Builds the labeler's servers: items, imports and the sensitive rules."""

from functools import partial

from aislemap.rpc.jobs import Jobs
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap.storage.database import database_url
from aislemap.storage.hbase import open_hbase
from aislemap_app.wiring import sensitive
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.labeler import embedded_labeler, relabel
from labeler_svc.server import LabelerServer, Workflows


def servicers(settings: Settings, jobs: Jobs) -> list[object]:
    workflows = Workflows(partial(import_items, settings), partial(relabel, settings))
    asks_servers = bool(open_hbase(settings)) or not database_url(settings).startswith("sqlite")
    labeler, scratch = embedded_labeler(settings), settings.folder("scratch")
    server = LabelerServer(labeler, workflows, jobs, Roots(settings), scratch, coalesces=asks_servers)
    return [server, sensitive.servicer(settings)]
