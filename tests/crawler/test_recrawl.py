"""The feedback loop, from a miss rate to labelled events."""

import subprocess
import sys

from aislemap.ports.crawler import Order, State
from tests.app.logs import LAYOUT, events, import_items, record, write
from tests.crawler.conftest import catalogue, crawler_with, manners
from tests.crawler.stores import Jd


def label(cli, folder, name, views, env):
    lines = [record(f"http://item.jd.com/{item}.html?imei=86123", f"{name}-{n}", n) for n, item in enumerate(views)]
    layout = write(folder, LAYOUT.encode(), "layout.toml")
    return cli("label", write(folder, lines, name), "--layout", layout, "--consent", "all", env=env)


def test_the_loop(web, cli, settings, tmp_path):
    store = Jd()
    server = web(store)
    off = manners(origins=f"jd={server.url}", per_host=1)
    on = off | manners(recrawl="jd")
    import_items(settings, [("jd", "1000000", store.catalogue()["1000000"])])

    label(cli, tmp_path, "five-percent", [1000000] * 19 + [1000005], on)
    label(cli, tmp_path, "not-enabled", [1000009] * 3 + [1000002] * 2, off)
    assert server.visits == []

    assert "re-crawling" in label(cli, tmp_path, "over", [1000000, 1000009], on).stderr
    assert [path for path in server.paths() if path != "/robots.txt"][:3] == [f"/100000{n}.html" for n in (9, 2, 5)]
    assert not any("imei" in visit.query for visit in server.visits)
    assert len(events(settings)) == 27
    assert catalogue(settings, "jd") == store.catalogue()

    server.visits.clear()
    assert "No re-crawl of jd is due" in label(cli, tmp_path, "again", [7777777], on).stderr
    assert server.visits == []


def test_a_recrawl_cut_short_goes_on_next_time(web, settings):
    store = Jd()
    crawler = crawler_with(origins=f"jd={web(store).url}", recrawl="jd", recrawl_hours=0, max_pages=20)
    assert crawler.plan_recrawl("suning") is None
    first = crawler.run(crawler.plan_recrawl("jd").crawl_id)
    second = crawler.run(crawler.plan_recrawl("jd").crawl_id)
    assert (first.state, second.state, second.crawl_id) == (State.STOPPED, State.DONE, first.crawl_id)
    assert catalogue(settings, "jd") == store.catalogue()
    assert [crawler.plan_recrawl("jd").crawl_id] == [crawl.crawl_id for crawl in crawler.crawls()] != [first.crawl_id]


def test_with_nothing_missing_nothing_is_fetched(web):
    crawler = crawler_with(origins=f"ebay={(server := web({})).url}")
    assert crawler.run(crawler.plan(Order("missing", "ebay")).crawl_id).state is State.DONE
    assert server.visits == []


def test_the_hook_loads_nothing_of_the_crawler_until_it_is_needed():
    code = "import sys, aislemap_app.wiring.recrawl;"
    code += "sys.exit(bool({'scrapy', 'selectolax', 'grpc'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
