"""Wires the taxonomy to the sensitive rules, the labeler and the event log."""

import time
from functools import lru_cache
from typing import TYPE_CHECKING

from aislemap.ports.taxonomy import PathLabel, TaxonomyService
from aislemap.settings import Settings
from taxonomy_svc.archive import Archive
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.service import EmbeddedTaxonomy, Neighbours

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs

_TRAFFIC_SECONDS = 600  # counting reads every event, and the counts only order the review queue


def open_taxonomy(settings: Settings) -> TaxonomyService:
    if settings.endpoint("taxonomy"):
        from aislemap.client.taxonomy import TaxonomyClient

        return TaxonomyClient(settings)
    return embedded_taxonomy(settings)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.server import TaxonomyServer

    return [TaxonomyServer(embedded_taxonomy(settings), jobs)]


def embedded_taxonomy(settings: Settings) -> EmbeddedTaxonomy:
    def is_sensitive(path: str) -> bool:
        from aislemap.privacy.sensitive import current_sensitivity

        return current_sensitivity(settings).is_sensitive(path)

    def relabel(labels: list[PathLabel]) -> int:
        import aislemap_app.workflows.catalog as catalog

        return catalog.relabel(settings, labels)

    @lru_cache(maxsize=1)
    def traffic(period: float) -> dict[tuple[str, str], int]:
        from aislemap.storage.events import EventLog

        counts = EventLog(settings).scan().group_by("store", "label_id").len().collect()
        return {(store, label_id): events for store, label_id, events in counts.iter_rows()}

    neighbours = Neighbours(is_sensitive, relabel, lambda: traffic(time.monotonic() // _TRAFFIC_SECONDS))
    options = settings.section("taxonomy", TaxonomySettings)
    return EmbeddedTaxonomy(Archive(settings), settings.folder("taxonomy"), options, neighbours)
