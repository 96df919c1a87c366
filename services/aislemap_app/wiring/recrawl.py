"""Wires the feedback loop to the crawler: here, or on its server."""

from collections.abc import Callable

from aislemap.ports.crawler import Crawl
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap_app.wiring.crawler import embedded_crawler
from aislemap_app.workflows.label.summary import RunSummary
from aislemap_app.workflows.recrawl import recrawl
from crawler_svc.config import CrawlerSettings


def after_run(
    settings: Settings, summary: RunSummary, say: Callable[[str], None], progress: Progress = unwatched
) -> list[Crawl]:
    """The crawls that it ran or, on a crawler service, started."""
    enabled = settings.section("crawler", CrawlerSettings).recrawl
    miss_rates = {store: summary.stores[store].miss_rate for store in summary.stores_to_recrawl() if store in enabled}
    if not miss_rates:
        return []
    if not settings.endpoint("crawler"):
        crawler = embedded_crawler(settings)
        return recrawl(miss_rates, crawler, lambda crawl_id: crawler.run(crawl_id, progress), say)
    from aislemap.client.crawler import CrawlerClient

    def start(crawl_id: str) -> None:
        client.start(crawl_id)

    with CrawlerClient(settings) as client:
        return recrawl(miss_rates, client, start, say)
