"""Wires site categorisation to the taxonomy, the crawler and the sensitive rules."""

from typing import TYPE_CHECKING

from aislemap.ports.crawler import FrontPages
from aislemap.ports.sites import Sites
from aislemap.ports.taxonomy import PathLabel
from aislemap.settings import Settings

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs


def open_sites(settings: Settings) -> Sites:
    if settings.endpoint("taxonomy"):
        from aislemap.client.sites import SitesClient

        return SitesClient(settings)
    return embedded_sites(settings)


def embedded_sites(settings: Settings) -> Sites:
    from aislemap.privacy.sensitive import current_sensitivity
    from aislemap_app.wiring.taxonomy import embedded_taxonomy
    from taxonomy_svc.sites.neighbours import SiteNeighbours
    from taxonomy_svc.sites.service import EmbeddedSites

    def crawler() -> FrontPages:
        from aislemap_app.wiring.crawler import open_crawler

        return open_crawler(settings)

    def relabel_visits(labels: list[PathLabel]) -> None:
        from aislemap_app.wiring import site_events

        site_events.relabel_visits(settings, labels)

    taxonomy = embedded_taxonomy(settings)
    return EmbeddedSites(
        settings, SiteNeighbours(taxonomy, taxonomy, crawler, lambda: current_sensitivity(settings), relabel_visits)
    )


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.sites.server import SiteServer

    return [SiteServer(embedded_sites(settings), jobs)]
