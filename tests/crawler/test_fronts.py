"""Front pages, with what they embed."""

import json

from tests.crawler.conftest import crawler_with, manners
from tests.crawler.web import Reply, redirect


def test_frames_and_written_frames_are_followed_to_any_depth_within_the_limit(web):
    pages = {
        "/": redirect("/de/"),
        "/de/": '<iframe src="a"></iframe><iframe src="gone"></iframe>'
        '<script src="/w.js"></script><script src="/lib.js"></script>',
        "/de/a": Reply(
            "<iframe src='/de/'></iframe><frame src='x'>陶喆".encode("gbk"),
            headers={"Content-Type": "text/html; charset=gb2312"},
        ),
        "/w.js": "document.write('<ifr' + 'ame src=\"deep\"></iframe>')",
        "/lib.js": "var x = 1",
    }
    server = web(lambda visit: f'<iframe src="{visit.path}p">' if "deep" in visit.path else pages.get(visit.path))
    site = f"127.0.0.1:{server.port}"
    [page] = crawler_with().front_pages([site, site])
    assert (page.site, page.url, page.html) == (site, f"{server.url}/de/", pages["/de/"])
    paths = {url.removeprefix(server.url) for url in page.frames}
    assert paths == {"/de/a", "/w.js", "/de/deep", "/de/deepp", "/de/deeppp", "/de/deepppp"}
    assert page.frames[f"{server.url}/de/a"].endswith("陶喆")


def test_each_site_gets_a_line_whatever_befalls_it(web, cli, tmp_path):
    server = web({"/": "<p>hello", "/loop": redirect("/loop"), "/walled": redirect("/login")})
    sites = [server.url, f"{server.url}/loop", f"{server.url}/walled", "not a site"]
    (tmp_path / "sites.txt").write_text("\ufeff# sites\r\n" + "\r\n\r\n".join(sites), encoding="utf-8")
    done = cli("crawl", "fronts", tmp_path / "sites.txt", env=manners())
    pages = {page["id"]: page for page in map(json.loads, done.stdout.splitlines())}
    assert [(pages[site]["html"], bool(pages[site]["error"])) for site in sites] == [("<p>hello", False)] + [
        ("", True)
    ] * 3


def test_a_reader_that_stops_early_ends_the_fetching(web):
    server = web(lambda visit: "page")
    pages = crawler_with(delay=0.05, sites_at_once=2).front_pages([f"{server.url}/{n}" for n in range(10_000)])
    next(pages)
    pages.close()
    assert len(server.visits) < 1000
