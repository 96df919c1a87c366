"""The crawler over gRPC."""

import shutil
import time

import pytest

from aislemap.client.jobs import JobsClient
from aislemap.errors import NotFoundError
from aislemap.ports.crawler import FormOptions, Order, State
from aislemap_app.wiring.crawler import open_crawler
from tests.crawler.conftest import catalogue, crawl, crawler_with, manners
from tests.crawler.stores import Jd
from tests.crawler.tables import HiddenTable


def wait_for(condition):
    while not condition():
        time.sleep(0.02)


def test_several_crawls_in_one_servers_life(web, serve, cli, settings):
    store, held = Jd(30), True

    def gated(visit):
        wait_for(lambda: not (held and len(shop.visits) > 25))
        return store(visit)

    shop = web(gated)
    server = serve("crawler", env=manners(origins=f"jd={shop.url}"))
    crawler = open_crawler(server.settings)

    crawl_id = crawler.plan(Order("store", "jd")).crawl_id
    job = crawler.start(crawl_id)
    wait_for(lambda: crawler.crawl(crawl_id).tally.items)
    jobs = JobsClient(server.settings, "crawler")
    jobs.cancel(job.id)
    assert list(jobs.watch(job.id))[-1].failure.reason == "CANCELLED"
    assert crawler.crawl(crawl_id).state is State.CANCELLED
    assert 0 < len(catalogue(settings, "jd")) < 30
    held = False
    assert "30 items" in cli("crawl", "resume", crawl_id, env=server.env).stderr
    assert catalogue(settings, "jd") == store.catalogue()

    table = HiddenTable([{"id": str(n), "city": "AB"[n % 2]} for n in range(8)], ["city"], [], 5)
    form = crawler.run(crawler.plan(Order("form", url=web(table).url, options=FormOptions("paper"))).crawl_id)
    assert (form.tally.queries, form.tally.coverage, form.order.options.method) == (3, 1, "paper")
    assert sum(batch.height for batch in crawler.rows(form.crawl_id)) == 8
    assert crawler.crawls() == crawler_with().crawls()
    assert crawler.plan_recrawl("jd") is None
    crawler.remove(form.crawl_id)
    with pytest.raises(NotFoundError):
        crawler.cancel(form.crawl_id)

    large = web({"/": "漢" * 1_600_000 + '<iframe src="/f"></iframe>', "/f": "字" * 600_000})
    sites = [large.url, f"{large.url}/gone"]
    assert sorted(crawler.front_pages(sites), key=str) == sorted(crawler_with().front_pages(sites), key=str)
    assert crawler.read_product(store.detail(store.items[0], "ABC").encode()).category == "A > B > C"
    refused = cli("crawl", "shop", large.url, "--allow-host", "127.0.0.1", env=server.env, status=2)
    assert "its own [crawler] settings" in refused.stderr


def test_a_crawl_outlives_its_killed_server(web, serve, settings):
    store = Jd(40)
    shop = web(store)
    server = serve("crawler", env=manners(origins=f"jd={shop.url}", delay=0.1))
    remote, local = open_crawler(server.settings), crawler_with(origins=f"jd={shop.url}")
    remote.start(crawl_id := remote.plan(Order("store", "jd")).crawl_id)
    wait_for(lambda: local.crawl(crawl_id).tally.items)
    server.process.kill()
    server.process.wait()
    assert local.crawl(crawl_id).reason == "its process was killed"
    assert local.run(crawl_id).state is State.DONE
    assert catalogue(settings, "jd") == store.catalogue()


def test_a_replica_with_another_disk_resumes_a_crawl(either_database, web, monkeypatch, home, tmp_path):
    if either_database == "sqlite":
        monkeypatch.setenv("AISLEMAP_DATABASE_URL", f"sqlite://{tmp_path}/state.sqlite")
    shop = web(Jd(30))
    first = crawl(Order("store", "jd"), origins=f"jd={shop.url}", max_pages=25)
    assert first.state is State.STOPPED
    shutil.rmtree(home / "cache")
    other = crawler_with(origins=f"jd={shop.url}")
    assert other.run(first.crawl_id).tally.items == 30
    assert sum(batch.height for batch in other.rows(first.crawl_id)) == 30
    whole = web(Jd(30))
    crawl(Order("store", "jd"), origins=f"jd={whole.url}")
    assert len(shop.visits) < len(whole.visits) + 10
