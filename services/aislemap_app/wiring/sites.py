"""Wires site categorisation to the taxonomy, the crawler and the sensitive rules."""

from typing import TYPE_CHECKING

from aislemap.ports.crawler import FrontPages
from aislemap.ports.sites import Sites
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
    from taxonomy_svc.sites.service import EmbeddedSites
    from taxonomy_svc.sites.neighbours import SiteNeighbours

    def crawler() -> FrontPages:
        from aislemap_app.wiring.crawler import open_crawler

        return open_crawler(settings)

    taxonomy = embedded_taxonomy(settings)
    return EmbeddedSites(settings, SiteNeighbours(taxonomy, taxonomy, crawler, lambda: current_sensitivity(settings)))


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.sites.server import SiteServer

    return [SiteServer(embedded_sites(settings), jobs)]
