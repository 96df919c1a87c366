import os

import pytest

from aislemap.settings import Settings
from aislemap_app.wiring.crawler import open_crawler
from tests.crawler.web import Web


@pytest.fixture
def web():
    started = []

    def start(answer, **options):
        started.append(Web(answer, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


def manners(**values):
    """The variables for these [crawler] settings, with no delay, and loopback allowed."""
    values = {"delay": 0, "allow_hosts": "127.0.0.1", **values}
    return {f"AISLEMAP_CRAWLER_{name.upper()}": str(value) for name, value in values.items()}


def crawler_with(**values):
    return open_crawler(Settings(environment={**os.environ, **manners(**values)}))


def crawl(order, **values):
    crawler = crawler_with(**values)
    return crawler.run(crawler.plan(order).crawl_id)


def catalogue(settings, store):
    """Each stored item's own category, by ID."""
    from aislemap_app.wiring.labeler import open_labeler

    batches = open_labeler(settings).items(store)
    return {item_id: path for batch in batches for item_id, path in batch.select("item_id", "category").rows()}
