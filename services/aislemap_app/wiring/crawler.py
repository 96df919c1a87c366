"""Wires the crawler to the store rules, the catalogue and the waiting records. Each loads only when it is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from aislemap.ports.crawler import Crawler
from aislemap.settings import Settings

if TYPE_CHECKING:
    import polars as pl

    from aislemap.rpc.jobs import Jobs
    from crawler_svc.catalogue import StoreRule
    from crawler_svc.service import EmbeddedCrawler


def open_crawler(settings: Settings) -> Crawler:
    if settings.endpoint("crawler"):
        from aislemap.client.crawler import CrawlerClient

        return CrawlerClient(settings)
    return embedded_crawler(settings)


def embedded_crawler(settings: Settings) -> EmbeddedCrawler:
    from crawler_svc.service import EmbeddedCrawler

    return EmbeddedCrawler(settings, _Catalogue(settings))


def servicers(settings: Settings, jobs: Jobs) -> list[object]:
    from crawler_svc.server import CrawlerServer

    return [CrawlerServer(embedded_crawler(settings), jobs)]


class _Catalogue:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def rules(self) -> Mapping[str, StoreRule]:
        from aislemap_app.wiring.extractor import open_stores
        from crawler_svc.catalogue import StoreRule

        return {
            name: StoreRule(store.domains, store.item_url, store.id and f"(?:{store.id_prefix})?(?:{store.id})")
            for name, store in open_stores(self._settings).all().items()
        }

    def item_ids(self, store: str, urls: Sequence[str]) -> list[str]:
        from aislemap_app.wiring.extractor import open_extractor

        found = open_extractor(self._settings).extract(urls).select("store", "item_ids").rows()
        return [item_ids[0] if owner == store and len(item_ids) == 1 else "" for owner, item_ids in found]

    def labelled(self, store: str, item_ids: Sequence[str]) -> list[bool]:
        import polars as pl

        from aislemap_app.wiring.labeler import open_labeler

        return open_labeler(self._settings).look_up(store, pl.Series(item_ids))["label_id"].is_not_null().to_list()

    def wanted(self, store: str) -> list[str]:
        if self._settings.endpoint("extractor"):
            from aislemap.client.extractor import RunsClient

            with RunsClient(self._settings) as runs:
                missing = runs.missing_items(0)
        else:
            from aislemap.storage.events import EventLog
            from aislemap_app.workflows.label.waiting import missing_items

            missing = missing_items(EventLog(self._settings))
        return missing.filter(store=store)["item_id"].to_list()

    def ingest(self, items: pl.DataFrame) -> None:
        from aislemap.ports.labeler import ImportOptions
        from aislemap_app.wiring.catalog import import_items

        import_items(self._settings, [items], ImportOptions(levels=">"))
