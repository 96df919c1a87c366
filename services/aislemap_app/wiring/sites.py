"""Wires site categorisation to the taxonomy, the crawler and the sensitive rules."""

import sys
from typing import TYPE_CHECKING

from aislemap.parallel import Mapper, forked, overlapped
from aislemap.ports.crawler import FrontPages
from aislemap.ports.sites import Sites
from aislemap.ports.taxonomy import PathLabel
from aislemap.settings import SERVICES, Settings

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs


def open_sites(settings: Settings, owns_process: bool = False) -> Sites:
    """A process that does nothing else may fork, unless it would call a server."""
    if settings.endpoint("taxonomy"):
        from aislemap.client.sites import SitesClient

        return SitesClient(settings)
    may_fork = owns_process and sys.platform == "linux" and not any(map(settings.endpoint, SERVICES))
    return embedded_sites(settings, forked if may_fork else overlapped)


def embedded_sites(settings: Settings, mapper: Mapper = overlapped) -> Sites:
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
    neighbours = SiteNeighbours(taxonomy, taxonomy, crawler, lambda: current_sensitivity(settings), relabel_visits)
    return EmbeddedSites(settings, neighbours, mapper)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.sites.server import SiteServer

    return [SiteServer(embedded_sites(settings), jobs)]
