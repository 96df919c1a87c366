"""Store catalogues, crawled from local servers in each store's markup."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from aislemap.errors import BadInputError, NotFoundError, StateError
from aislemap.ports.crawler import Order, State
from aislemap_app.wiring.labeler import open_labeler
from crawler_svc.store_files import SHIPPED
from tests.crawler.conftest import catalogue, crawl, crawler_with, manners
from tests.crawler.stores import STORES, Amazon, Dangdang, Jd, Taobao
from tests.crawler.web import Reply, redirect

JD = Order("store", "jd")


def test_every_shipped_file_has_a_local_store():
    assert {path.stem for path in SHIPPED.glob("*.toml")} == set(STORES)


@pytest.mark.parametrize("name", STORES)
def test_the_exact_catalogue_comes_through_429s(name, web, settings):
    store, seen = STORES[name](200 if name == "taobao" else 14), Counter()

    def busy(visit):
        seen[key := (visit.path, str(visit.query))] += 1
        return Reply("", 429, {"Retry-After": "0"}) if seen[key] == 1 and len(seen) % 9 == 2 else store(visit)

    done = crawl(Order("store", name), origins=f"{name}={web(busy).url}")
    assert (done.state, done.tally.gaps) == (State.DONE, ())
    assert catalogue(settings, name) == store.catalogue()
    assert 2 in seen.values()


def test_gbk_titles_are_kept_as_attributes(web, settings, cli):
    done = cli("crawl", "store", "dangdang", "--origin", web(Dangdang(2)).url, "--delay", 0, "--json")
    [items] = open_labeler(settings).items("dangdang")
    assert sorted(json.loads(text)["title"] for text in items["attributes"]) == ["陶喆商品0号", "陶喆商品1号"]
    assert (
        "1000001\t大家电 > 电视影音 > 家庭影院\t陶喆商品1号"
        in cli("crawl", "rows", json.loads(done.stdout)["crawl_id"]).stdout
    )


def test_bad_pages_cost_only_themselves_and_are_named(web, settings):
    store = Jd()
    broken = {
        "/1000001.html": redirect("/loop"),
        "/loop": redirect("/1000001.html"),
        "/1000002.html": Reply("x" * 200_000),
        "/1000003.html": redirect("https://www.jd.com/"),
        "/": '<div class="crumbs"><a href="/a">A</a><a href="/b">B</a></div>',
        "/1000004.html": redirect("https://elsewhere.test/"),
        "/1000005.html": Reply("", 500),
        "/robots.txt": "User-agent: aislemap\nDisallow: /1000006",
    }
    server = web(lambda visit: broken.get(visit.path) or store(visit))
    done = crawl(JD, origins=f"jd={server.url}", max_page_bytes=100_000)
    assert done.state is State.DONE
    assert {gap.where[-6]: gap.reason for gap in done.tally.gaps} == {
        "1": "more than 10 redirects",
        "2": "it is larger than max_page_bytes",
        "3": "it redirects to a page that is not an item's",
        "4": "it leads off the site, to elsewhere.test",
        "5": "HTTP 500",
        "6": "robots.txt forbids it",
    }
    assert catalogue(settings, "jd").keys() == store.catalogue().keys() - {f"100000{n}" for n in range(1, 7)}
    assert "/1000006.html" not in server.paths()

    broken.clear()
    server.visits.clear()
    crawler_with(origins=f"jd={server.url}").run(done.crawl_id)
    assert catalogue(settings, "jd") == store.catalogue()
    assert sorted(server.paths()) == [*(f"/100000{n}.html" for n in range(1, 7)), "/robots.txt"]


@pytest.mark.parametrize(
    ("wall", "reason"),
    [
        (
            redirect("https://passport.jd.com/new/login.aspx?ReturnUrl=x"),
            "a login wall at https://passport.jd.com/new/login.aspx.",
        ),
        (Reply('<title>欢迎登录</title><form><input type="password"></form>'), "a login wall"),
        (Reply('<title>Robot Check</title><form action="/errors/validateCaptcha"></form>', 403), "a captcha"),
    ],
)
def test_a_wall_stops_the_crawl_and_keeps_what_came_before(wall, reason, web, settings, cli):
    store = Jd(80)
    server = web(lambda visit: wall if len(server.visits) > 40 else store(visit))
    done = cli("crawl", "store", "jd", env=manners(origins=f"jd={server.url}"), status=1)
    assert f"blocked: {reason}" in done.stderr
    assert len(server.visits) < 50
    assert not any(visit.host.startswith("passport") for visit in server.visits)
    assert {}.items() < catalogue(settings, "jd").items() < store.catalogue().items()


def test_a_failed_empty_or_shallow_crawl_erases_nothing(web, settings, cli, tmp_path):
    store = Amazon(1)
    (tmp_path / "feed.csv").write_text("store,item_id,category\namazon,B000000000,A > B > C\namazon,B0000000ZZ,A > D\n")
    cli("catalog", "import", tmp_path / "feed.csv")
    before = catalogue(settings, "amazon")
    for answer, state in [({}, State.FAILED), (lambda visit: "<p>A new design", State.FAILED), (store, State.DONE)]:
        assert crawl(Order("store", "amazon"), origins=f"amazon={web(answer).url}").state is state
        assert catalogue(settings, "amazon") == before


def test_a_capped_list_is_split_by_price(web, settings, home):
    store = Taobao(1500)
    store.max_pages = 2
    (folder := home / "crawler" / "stores").mkdir(parents=True)
    capped = (SHIPPED / "taobao.toml").read_text(encoding="utf-8").replace("max_pages = 100", "max_pages = 2")
    (folder / "taobao.toml").write_text(capped.replace("price_filter", "# price_filter"), encoding="utf-8")
    origins = f"taobao={web(store).url}"
    assert "cut at 88 items" in crawl(Order("store", "taobao"), origins=origins).tally.gaps[0].reason

    (folder / "taobao.toml").write_text(capped, encoding="utf-8")
    assert crawl(Order("store", "taobao"), origins=origins).tally.gaps == ()
    assert catalogue(settings, "taobao") == store.catalogue()


def test_cancel_and_resume(web, settings):
    store = Jd(60)
    server = web(store)
    slow = crawler_with(origins=f"jd={server.url}", delay=0.1)
    crawl_id = slow.plan(JD).crawl_id
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slow.run, crawl_id)
        while not slow.crawl(crawl_id).tally.items and not running.done():
            time.sleep(0.02)
        for refused in (slow.run, slow.remove):
            with pytest.raises(StateError, match="is running"):
                refused(crawl_id)
        cancelled = slow.cancel(crawl_id)
    assert cancelled.state is running.result().state is State.CANCELLED
    assert 0 < len(catalogue(settings, "jd")) == cancelled.tally.items < 60

    assert crawler_with(origins=f"jd={server.url}").run(crawl_id).state is State.DONE
    assert catalogue(settings, "jd") == store.catalogue()
    assert len([path for path in server.paths() if path[1].isdigit()]) <= 60 + 4  # those under way are fetched again
    slow.remove(crawl_id)
    with pytest.raises(NotFoundError):
        slow.crawl(crawl_id)


@pytest.mark.parametrize("limit", [{"max_pages": 5}, {"max_minutes": 0.001, "delay": 1}])
def test_a_limit_stops_the_crawl(limit, web):
    done = crawl(JD, origins=f"jd={web(Jd()).url}", **limit)
    assert done.state is State.STOPPED
    assert next(iter(limit)) in done.reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"li.gl-item"', '"li["', "not a CSS selector"),
        ("{page}", "{pgae}", "pgae"),
        ("levels = 3", "level = 3", "level"),
    ],
)
def test_a_wrong_store_file_is_named(old, new, message, home):
    (folder := home / "crawler" / "stores").mkdir(parents=True)
    (folder / "mine.toml").write_text((SHIPPED / "jd.toml").read_text(encoding="utf-8").replace(old, new))
    with pytest.raises(BadInputError, match=f"mine.toml.*{message}"):
        crawler_with().plan(Order("store", "mine"))
