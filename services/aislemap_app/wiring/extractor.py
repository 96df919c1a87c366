"""Builds the extractor: embedded, or as a client."""

from functools import cache, partial
from typing import TYPE_CHECKING

from aislemap.ports.extractor import UrlExtractor
from aislemap.ports.stores import StoreRules
from aislemap.settings import Settings

if TYPE_CHECKING:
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
