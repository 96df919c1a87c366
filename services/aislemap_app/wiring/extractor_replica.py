"""Builds all that an extractor replica serves."""

from aislemap.rpc.config import ServerSettings
from aislemap.rpc.jobs import Jobs
from aislemap.settings import Settings
from aislemap_app.engines.engine import usable_cores
from aislemap_app.wiring.event_import_server import EventImportServer
from aislemap_app.wiring.extractor import embedded_extractor, embedded_stores
from aislemap_app.wiring.remote_work import kinds_of_work
from aislemap_app.wiring.run_server import RunServer
from extractor_svc.replica import Replica
from extractor_svc.server import ExtractorServer
from extractor_svc.stores_server import StoresServer


def servicers(settings: Settings, jobs: Jobs) -> list[object]:
    extractor = embedded_extractor(settings)
    extractor.extract(["example.com"])  # loads, or compiles, the kernel before the server says that it is ready
    limits = settings.section("server", ServerSettings)
    # Each shard holds a call's thread, and one must stay free to turn further shards away.
    slots = max(1, min(limits.shards or usable_cores(), limits.threads - 1))
    return [
        ExtractorServer(extractor, Replica(slots, kinds_of_work(settings))),
        StoresServer(embedded_stores(settings)),
        EventImportServer(settings, jobs),
        RunServer(settings, jobs, slots),
    ]
