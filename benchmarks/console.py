"""The demo, the console's pages and the report on benchmarks.profile's events, and the collector over HTTP.

A page is timed at its first view after the console starts, and again once warm. DuckDB's job is the treemap's counts
alone: distinct subscribers by week, at each level of the tree.
"""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import duckdb
import msgspec
import polars as pl

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from benchmarks import profile
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed

_ORIGIN = "https://shop.example"
_CLIENTS = 32
_TRENDS = f"""
    SELECT left(label_id, 3 * level), (DATE '{profile.LAST_DAY.date()}' - day) // 7, count(DISTINCT subscriber)
    FROM read_parquet($files, hive_partitioning = true), range(1, 4) AS levels(level)
    WHERE kind IN ('view', 'cart') GROUP BY ALL"""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    demo = scratch / "demo"
    yield Figure("The demo, CLI", duration(timed(lambda: aislemap(scratch / "unused", "demo", "--folder", demo))))
    for subscribers in (10_000, 100_000):
        yield from _pages(Settings(scratch / str(subscribers), {}), subscribers)
    for requests in (500, 5000):
        yield _collected(demo, requests)


def _pages(settings: Settings, subscribers: int) -> Iterator[Figure]:
    size = f"{subscribers:,} subscribers and {subscribers * profile.EVENTS_EACH:,} events"
    pseudonyms = pl.Series(load_pseudonyms(settings).of_many(b"%d" % number for number in range(subscribers)))
    for age in reversed(range(profile.DAYS)):
        profile.add_day(settings, pseudonyms, age)
    aislemap(settings.home, "profile", "fold")
    files = {"files": str(settings.home / "events" / "*" / "*.parquet")}
    peer = {"DuckDB": timed(lambda: duckdb.execute(_TRENDS, files).fetchall())}
    with _listening(settings.home, "console") as address, closing(HTTPConnection(address)) as console:
        _ask(console, "/runs")  # waits for the server to start
        yield beside(f"{size}: the console's overview, first view", timed(partial(_ask, console, "/")), peer)
        yield beside(f"{size}: the console's overview, again", timed(partial(_ask, console, "/"), 3), peer)
        first, again = (duration(timed(partial(_ask, console, "/patterns"))) for _ in range(2))
        yield Figure(f"{size}: the console's rules and paths", f"{first}, then {again}")
        seconds = timed(partial(_ask, console, "/api/audiences/size", profile.RULE), 3)
        yield Figure(f"{size}: the audience builder's live size", duration(seconds))
    seconds = timed(lambda: aislemap(settings.home, "report", settings.home / "report.html"))
    yield Figure(f"{size}: the report, CLI", duration(seconds))


def _collected(home: Path, requests: int) -> Figure:
    def visit(address: str, client: int) -> None:
        with closing(HTTPConnection(address)) as collector:
            for number in range(client, requests, _CLIENTS):
                now = datetime.now(UTC)
                view = {"action": "view", "time": now, "url": f"{_ORIGIN}/tents", "category": "Outdoors > Camping"}
                batch = {"session": f"{requests}-{number:016}", "consented": True, "sent": now, "actions": [view]}
                _ask(collector, "/v1/actions", batch)

    with _listening(home, "collect", "--origin", _ORIGIN) as address, ThreadPoolExecutor(_CLIENTS) as pool:
        seconds = timed(lambda: list(pool.map(partial(visit, address), range(_CLIENTS))))
    what = f"The collector stores {requests:,} views, one a request, from {_CLIENTS} connections on the same machine"
    return Figure(what, f"{duration(seconds)}, {requests / seconds:,.0f} a second")


@contextmanager
def _listening(home: Path, *arguments: str) -> Iterator[str]:
    environment = {**os.environ, "AISLEMAP_HOME": str(home)}
    with subprocess.Popen([AISLEMAP, *arguments, "--port", "0"], stdout=subprocess.PIPE, env=environment) as server:
        try:
            yield server.stdout.readline().decode().strip().removeprefix("http://")
        finally:
            server.terminate()


def _ask(server: HTTPConnection, path: str, body: object = None) -> None:
    headers = {"Content-Type": "application/json"} | ({"Origin": _ORIGIN} if path.startswith("/v1/") else {})
    server.request("POST" if body else "GET", path, msgspec.json.encode(body) if body else None, headers)
    response = server.getresponse()
    if b'class="failure"' in (answer := response.read()) or response.status >= 300:
        raise RuntimeError(f"{path} failed: {answer[-500:]!r}")
