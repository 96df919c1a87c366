"""The demo; the console's pages, the report and audiences on the profile benchmark's events; the collector over HTTP.

A page is timed at its first view after the console starts, and again once warm. For the overview, DuckDB's job is the
treemap's counts alone: distinct subscribers by week, at each level of the tree. For an export, it joins the same table
to the members' IDs in the clear, hashes and sorts; it evaluates no rule, makes no pseudonym and keeps no record.
`SUBSCRIBERS=10000,100000` sets other sizes. Command times include start-up.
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

from aislemap import Client
from aislemap.ports.profile import MAX_BATCH_PROFILES, Rule
from aislemap.settings import Settings
from aislemap_app.frontends.console.pages import PAGES
from aislemap_app.wiring.profile import open_audiences, open_privacy
from benchmarks import profile
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed
from benchmarks.profile_events import EVENTS_EACH, LAST_DAY, add_days, lay_down
from tests.rpc.servers import RunningServer

_ORIGIN = "https://shop.example"
_CLIENTS = 32
_AUDIENCES = {
    "trial": profile.RULE,
    "abandoned": profile.ABANDONED,
    "everyone": Rule(not_=Rule(kind="purchase", within_days=1)),
}
_TRENDS = f"""
    SELECT left(label_id, 3 * level), (DATE '{LAST_DAY.date()}' - day) // 7, count(DISTINCT subscriber)
    FROM read_parquet($files, hive_partitioning = true), range(1, 4) AS levels(level)
    WHERE kind IN ('view', 'cart') GROUP BY ALL"""
_EXPORT = """
    COPY (SELECT DISTINCT sha256(lower(trim(email))) AS email FROM read_csv('{table}', all_varchar = true)
          SEMI JOIN (SELECT range::VARCHAR AS subscriber FROM range({members})) USING (subscriber) ORDER BY email)
    TO '{output}'"""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    demo = scratch / "demo"
    yield Figure("The demo, CLI", duration(timed(lambda: aislemap(scratch / "unused", "demo", "--folder", demo))))
    for subscribers in map(int, os.environ.get("SUBSCRIBERS", "10000,1000000").split(",")):
        settings = _populated(scratch / str(subscribers), subscribers)
        size = f"{subscribers:,} subscribers and {subscribers * EVENTS_EACH:,} events"
        for figure in (*_pages(settings), *_exports(settings, subscribers)):
            yield figure._replace(what=f"{size}: {figure.what}")
    for requests in (500, 5000):
        yield _collected(demo, requests)


def _populated(home: Path, subscribers: int) -> Settings:
    settings = Settings(home, {})
    lay_down(home, subscribers)
    add_days(settings, subscribers, [0])
    aislemap(home, "profile", "fold")
    for name, rule in _AUDIENCES.items():
        open_audiences(settings).save(name, rule)
    return settings


def _pages(settings: Settings) -> Iterator[Figure]:
    files = {"files": str(settings.home / "events" / "*" / "*.parquet")}
    peer = {"DuckDB": timed(lambda: duckdb.execute(_TRENDS, files).fetchall())}
    with _listening(settings.home, "console") as address, closing(HTTPConnection(address)) as console:
        _ask(console, "/review")  # waits for the server to start
        for path, page in PAGES.items():
            first, warm = (timed(partial(_ask, console, path)) for _ in range(2))
            yield beside(f"the console's {page.title}, first view", first, peer if path == "/" else {})
            yield Figure(f"the console's {page.title}, warm", duration(warm))
        seconds = timed(partial(_ask, console, "/api/audiences/size", Rule(category="004", within_days=7)))
        yield Figure("the audience builder's size of a new rule", duration(seconds))
        yield Figure("the report, from the warm console", duration(timed(partial(_ask, console, "/report.html"))))


def _exports(settings: Settings, subscribers: int) -> Iterator[Figure]:
    home, ids = settings.home, pl.int_range(subscribers, eager=True).cast(pl.String)
    table, output = pl.DataFrame({"subscriber": ids, "email": "Person." + ids + "@Example.org"}), home / "upload.csv"
    table.write_csv(path := home / "ids.csv")
    peer = {"DuckDB": timed(lambda: duckdb.execute(_EXPORT.format(table=path, members=subscribers, output=output)))}
    expected = pl.read_csv(output).to_series()

    def export(name: str, *options: str) -> float:
        command = ["audience", "export", name, "--recipient", f"meta {name}", "--ids", path, "-o", output, *options]
        return timed(lambda: aislemap(home, *command))

    yield beside("export everyone, joined to as many e-mail addresses, CLI", export("everyone"), peer)
    if not pl.read_csv(output).to_series().sort().equals(expected):
        raise RuntimeError("the export differs from DuckDB's")
    open_privacy(settings).withdraw(ids.gather_every(100).to_list(), count_data=False)
    yield Figure("the changes after 1% withdrew, CLI", duration(export("everyone", "--changes")))
    seconds = export("trial")
    yield Figure(f"export {pl.read_csv(output).height:,} members, joined to that table, CLI", duration(seconds))
    command = [AISLEMAP, "serve", "profile", "--port", "0"]
    server = RunningServer(command, ["profile"], home / "server.log", {"AISLEMAP_HOME": str(home)})
    try:
        client = Client(server.endpoint)
        for what, call, repeats in (
            ("the audiences of one subscriber", partial(client.audiences.memberships, "1"), 5),
            (
                f"{MAX_BATCH_PROFILES:,} profiles in a call",
                partial(client.profiles.profiles, ids.head(MAX_BATCH_PROFILES)),
                1,
            ),
            ("export everyone, joined", lambda: list(client.audiences.export("everyone", "acme", ids=table)), 1),
        ):
            yield Figure(f"{what}, client over gRPC", duration(timed(call, repeats)))
    finally:
        server.stop()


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
