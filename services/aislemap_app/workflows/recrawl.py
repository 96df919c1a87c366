"""The feedback loop: a store with too many unlabelled items is crawled again, where the operator has enabled that."""

from collections.abc import Callable, Mapping

from aislemap.errors import AislemapError
from aislemap.ports.crawler import Crawl, Crawler
from aislemap_app.workflows.crawl_report import outcome


def recrawl(
    miss_rates: Mapping[str, float], crawler: Crawler, start: Callable[[str], Crawl | None], say: Callable[[str], None]
) -> list[Crawl]:
    """`start` gives the crawl as it ended, or None if it goes on elsewhere. One that fails does not fail the others."""
    crawls = []
    for store, miss_rate in miss_rates.items():
        try:
            if not (planned := crawler.plan_recrawl(store)):
                say(f"No re-crawl of {store} is due: see `aislemap crawl list`.")
                continue
            say(f"{miss_rate:.1%} of {store}'s items have no label: re-crawling it as {planned.crawl_id}.")
            if ended := start(planned.crawl_id):
                say(outcome(ended))
            crawls.append(ended or planned)
        except AislemapError as error:
            say(f"The re-crawl of {store} failed: {error}")
    return crawls
