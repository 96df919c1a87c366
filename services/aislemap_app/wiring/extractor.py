"""Builds the extractor: embedded, as a client, or as a replica."""

from functools import cache, partial
from typing import TYPE_CHECKING

from aislemap.ports.extractor import UrlExtractor
from aislemap.ports.stores import StoreRules
from aislemap.settings import Settings

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs
    from extractor_svc.current import CurrentExtractor
    from extractor_svc.rules import EmbeddedStoreRules


def embedded_stores(settings: Settings) -> "EmbeddedStoreRules":
    from extractor_svc.rules import EmbeddedStoreRules

    return EmbeddedStoreRules(settings)


def open_stores(settings: Settings) -> StoreRules:
    if settings.endpoint("extractor"):
        from aislemap.client.stores import StoresClient

        return StoresClient(settings)
    return embedded_stores(settings)


def embedded_extractor(settings: Settings) -> "CurrentExtractor":
    from aislemap_app.wiring.labeler import open_labeler
    from extractor_svc.current import CurrentExtractor

    return CurrentExtractor(embedded_stores(settings), cache(partial(open_labeler, settings)))


def open_extractor(settings: Settings) -> UrlExtractor:
    if settings.endpoint("extractor"):
        from aislemap.client.extractor import ExtractorClient

        return ExtractorClient(settings)
    return embedded_extractor(settings)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from aislemap.rpc.config import ServerSettings
    from aislemap.storage.filesystem import data_root
    from aislemap_app.engines.engine import usable_cores
    from aislemap_app.wiring.remote_work import kinds_of_work
    from aislemap_app.wiring.run_server import RunServer
    from extractor_svc.replica import Replica
    from extractor_svc.server import ExtractorServer
    from extractor_svc.stores_server import StoresServer

    extractor = embedded_extractor(settings)
    extractor.extract(["example.com"])  # loads, or compiles, the kernel before the server says that it is ready
    limits = settings.section("server", ServerSettings)
    # Each shard holds a call's thread, and one must stay free to turn further shards away.
    slots = max(1, min(limits.shards or usable_cores(), limits.threads - 1))
    replica = Replica(data_root(settings), slots, kinds_of_work(settings))
    return [
        ExtractorServer(extractor, replica),
        StoresServer(embedded_stores(settings)),
        RunServer(settings, jobs, slots),
    ]
