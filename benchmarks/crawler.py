"""The crawler's scores and speeds. Every site is a server that this script starts on loopback. For front pages,
each peer also fetches robots.txt first; none looks for frames, and Wget does not read the rules.
"""

import asyncio
import json
import os
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from aislemap.ports.crawler import FormOptions, Order
from aislemap.settings import Settings
from aislemap_app.wiring.crawler import open_crawler
from benchmarks import figures
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from tests.crawler.stores import Jd
from tests.crawler.tables import HiddenTable
from tests.crawler.web import Web
from tests.rpc.servers import RunningServer

LOCAL = {"AISLEMAP_CRAWLER_ALLOW_HOSTS": "127.0.0.1"}
UNSPACED = LOCAL | {"AISLEMAP_CRAWLER_DELAY": "0"}
LATENCY = 0.2
TABLES = {
    "diamonds": (["cut", "color", "clarity"], ["price", "carat100"], 100),
    "nycjobs": (
        ["posting_type", "full_part", "salary_frequency", "level", "agency", "category"],
        ["salary_from", "salary_to"],
        50,
    ),
}

# As Scrapy's manual advises for a broad crawl. It obeys robots.txt, as we do, but follows no frames.
STOCK_SCRAPY = """
import sys, scrapy
from scrapy.crawler import AsyncCrawlerProcess

class Fronts(scrapy.Spider):
    name = "fronts"
    start_urls = open(sys.argv[1]).read().split()
    def parse(self, response):
        print(len(response.text))

process = AsyncCrawlerProcess(dict(
    ROBOTSTXT_OBEY=True, CONCURRENT_REQUESTS=400, CONCURRENT_REQUESTS_PER_DOMAIN=400, COOKIES_ENABLED=False,
    REACTOR_THREADPOOL_MAXSIZE=64, RESPONSE_MAX_ACTIVE_SIZE=0, LOG_LEVEL="ERROR", TELNETCONSOLE_ENABLED=False,
    REMOTE_CONTROL_ENABLED=False, HTTPPROXY_ENABLED=False))
process.crawl(Fronts)
process.start()
"""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    yield from _breadcrumbs(data / "pages", scratch)
    yield from _forms(data / "tables", scratch)
    yield from _stores(scratch)
    yield from _fronts(scratch)


def _breadcrumbs(pages: Path, scratch: Path) -> Iterator[Figure]:
    expected = {page["file"]: page["category_path"] for page in json.loads((pages / "expected.json").read_bytes())}
    crawler = open_crawler(Settings(scratch / "pages"))
    saved = {name: (pages / name).read_bytes() for name in expected}
    right = sum(crawler.read_product(page).category == " > ".join(expected[name]) for name, page in saved.items())
    yield Figure("Breadcrumbs of real pages", f"{right} of {len(expected)}")
    seconds = timed(lambda: [crawler.read_product(page) for page in saved.values()], 3)
    yield Figure("A breadcrumb, client", duration(seconds / len(saved)))
    seconds = timed(lambda: aislemap(scratch / "pages", "crawl", "breadcrumb", pages / "otto_de.html"), 3)
    yield Figure("A breadcrumb, CLI", duration(seconds))


def _forms(folder: Path, scratch: Path) -> Iterator[Figure]:
    crawler = open_crawler(Settings(scratch / "forms", UNSPACED))
    for name, (choices, ranges, k) in TABLES.items():
        cells = pl.read_csv(folder / f"{name}.tsv.gz", separator="\t", infer_schema=False, quote_char=None)
        table = HiddenTable(cells.fill_null("").to_dicts(), choices, ranges, k)
        web, results = Web(table), []
        for method in ("adaptive", "paper"):
            table.queries = 0
            crawl = crawler.run(crawler.plan(Order("form", url=web.url, options=FormOptions(method))).crawl_id)
            found = pl.concat(crawler.rows(crawl.crawl_id))["id"].n_unique()
            results.append(f"{table.queries:,} queries, {found / cells.height:.1%} of rows, {duration(crawl.seconds)}")
        web.stop()
        yield Figure(
            f"Form over {name}, {cells.height:,} rows, k = {k}", results[0], f"the paper's method {results[1]}"
        )


def _stores(scratch: Path) -> Iterator[Figure]:
    for items in (150, 1500):
        store = Jd(items)
        store.page_size = 60
        web = Web(store)
        env = UNSPACED | {"AISLEMAP_CRAWLER_ORIGINS": f"jd={web.url}"}
        home = scratch / f"store-{items}"
        seconds = timed(lambda: aislemap(home, "crawl", "store", "jd", env=env))  # noqa: B023
        yield Figure(f"A store of {items:,} items into the catalogue, with no delay, CLI", duration(seconds))
        with _server(scratch / f"served-store-{items}", env) as remote:
            seconds = timed(lambda: aislemap(home, "crawl", "store", "jd", env=remote))  # noqa: B023
        yield Figure(f"A store of {items:,} items into the catalogue, with no delay, gRPC", duration(seconds))
        web.stop()


def _fronts(scratch: Path) -> Iterator[Figure]:
    home, listed = scratch / "fronts", scratch / "sites.txt"

    def fetch(sites: list[str], env: dict[str, str]) -> None:
        listed.write_text("\n".join(sites))
        pages = [json.loads(line) for line in aislemap(home, "crawl", "fronts", listed, env=env).splitlines()]
        assert sum(bool(page["html"]) for page in pages) == len(sites)

    with _slow_sites(1000) as sites:
        for count in (200, len(sites)):
            ours = timed(lambda: fetch(sites[:count], LOCAL))  # noqa: B023
            peers = {"Scrapy": timed(lambda: figures.run([sys.executable, "-c", STOCK_SCRAPY, listed]))}
            if shutil.which("wget"):
                wget = f"xargs -a {listed} -P 90 -I SITE wget -q --no-proxy -O /dev/null SITE/robots.txt SITE"
                peers["the paper's 90 Wgets"] = timed(lambda: figures.run(wget.split()))  # noqa: B023
            figure = beside(f"Front pages of {count:,} sites that answer after 200 ms, CLI", ours, peers)
            yield figure._replace(ours=f"{figure.ours}, {count / ours:.0f} sites/s")
        framed = [f"{site}/framed" for site in sites]
        crawler = open_crawler(Settings(home, LOCAL))
        seconds = timed(lambda: [page.frames.popitem() for page in crawler.front_pages(framed)])
        yield Figure(
            "Front pages of 1,000 such sites with an iframe each, client", f"{len(sites) / seconds:.0f} sites/s"
        )
        with _server(home, LOCAL) as remote:
            seconds = timed(lambda: fetch(sites, remote))
        yield Figure("Front pages of 1,000 such sites, gRPC", f"{len(sites) / seconds:.0f} sites/s")


@contextmanager
def _server(home: Path, env: dict[str, str]) -> Iterator[dict[str, str]]:
    """The variables that send a command to a crawler service."""
    command = [figures.AISLEMAP, "serve", "crawler", "--port", "0"]
    server = RunningServer(command, ["crawler"], home.with_suffix(".log"), {"AISLEMAP_HOME": os.fspath(home), **env})
    try:
        yield server.env
    finally:
        server.stop()


@contextmanager
def _slow_sites(count: int) -> Iterator[list[str]]:
    """A port a site, since the crawler spaces its requests to each."""
    import resource

    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536), hard)
    )
    page = b"<p>Some words of a front page, and <a href='/more'>a link</a>.</p>\n" * 400
    bodies = {b"/robots.txt": b"User-agent: *\nDisallow: /cart\n", b"/framed": page + b"<iframe src='/f'></iframe>"}

    class Site(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            self._transport = transport

        def data_received(self, request: bytes) -> None:
            body = bodies.get(request.split()[1], page)
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: %d\r\n\r\n"
            loop.call_later(LATENCY, self._transport.write, head % len(body) + body)

    with closing(asyncio.new_event_loop()) as loop:
        sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        servers = [loop.run_until_complete(loop.create_server(Site, sock=one)) for one in sockets]
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield [f"http://127.0.0.1:{one.getsockname()[1]}" for one in sockets]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            for server in servers:
                server.close()
