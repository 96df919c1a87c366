"""The feedback loop: a store with too many unlabelled items is crawled again, where the operator has enabled that."""

from aislemap.errors import AislemapError
from aislemap.ports.crawler import Crawl
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import progress_bar, say
from aislemap_app.workflows.label.summary import RunSummary
from crawler_svc.config import CrawlerSettings


def after_run(settings: Settings, summary: RunSummary) -> list[Crawl]:
    """The crawls that it ran or, on a crawler service, started. One that fails does not fail the labelling."""
    enabled = settings.section("crawler", CrawlerSettings).recrawl
    crawls = []
    for store in summary.stores_to_recrawl():
        if store not in enabled:
            continue
        try:
            crawls += _recrawl(settings, store, summary.stores[store].miss_rate)
        except AislemapError as error:
            say(f"The re-crawl of {store} failed: {error}")
    return crawls


def _recrawl(settings: Settings, store: str, miss_rate: float) -> list[Crawl]:
    from aislemap_app.frontends.cli.crawl_report import outcome
    from aislemap_app.wiring.crawler import open_crawler

    crawler = open_crawler(settings)
    if not (crawl := crawler.plan_recrawl(store)):
        say(f"No re-crawl of {store} is due: see `aislemap crawl list`.")
        return []
    say(f"{miss_rate:.1%} of {store}'s items have no label: re-crawling it as {crawl.crawl_id}.")
    if settings.endpoint("crawler"):
        from aislemap.client.crawler import CrawlerClient

        CrawlerClient(settings).start(crawl.crawl_id)
        return [crawl]
    with progress_bar(f"re-crawling {store}", " pages") as progress:
        crawl = crawler.run(crawl.crawl_id, progress)
    say(outcome(crawl))
    return [crawl]
