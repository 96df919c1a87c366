"""Wires the taxonomy to the sensitive rules, the labeler and the event log."""

from functools import cache
from typing import TYPE_CHECKING

from aislemap.ports.taxonomy import PathLabel, TaxonomyService
from aislemap.privacy.sensitive import Sensitivity
from aislemap.settings import Settings
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.service import EmbeddedTaxonomy, Neighbours

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs


def open_taxonomy(settings: Settings) -> TaxonomyService:
    if settings.endpoint("taxonomy"):
        from aislemap.client.taxonomy import TaxonomyClient

        return TaxonomyClient(settings)
    return embedded_taxonomy(settings)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.server import TaxonomyServer

    return [TaxonomyServer(embedded_taxonomy(settings), jobs)]


def embedded_taxonomy(settings: Settings) -> EmbeddedTaxonomy:
    sensitivity = cache(lambda: Sensitivity(settings))

    def relabel(labels: list[PathLabel]) -> int:
        import aislemap_app.workflows.catalog as catalog

        return catalog.relabel(settings, labels)

    def traffic() -> dict[tuple[str, str], int]:
        from aislemap.storage.events import EventLog

        counts = EventLog(settings).scan().group_by("store", "label_id").len().collect()
        return {(store, label_id): events for store, label_id, events in counts.iter_rows()}

    neighbours = Neighbours(lambda path: sensitivity().is_sensitive(path), relabel, traffic)
    return EmbeddedTaxonomy(settings.folder("taxonomy"), settings.section("taxonomy", TaxonomySettings), neighbours)
