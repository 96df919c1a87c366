import json
import os
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

import pytest
import requests
import uvicorn
from selectolax.lexbor import LexborHTMLParser

from aislemap.ports.taxonomy import Correction
from aislemap.rpc.access import LOOPBACK
from aislemap.settings import Settings
from aislemap_app.frontends.console.app import Console
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.conftest import AISLEMAP

SCRIPT = "<script src=x onerror=window.hacked=1 </script"  # ">" would split the path
IMAGE = "\"'<img src=x onerror=window.hacked=1 {{7*7}}"
FORMULA = "=cmd()"


class Demo(NamedTuple):
    home: Path
    output: str
    users_home: Path


def run(home, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AISLEMAP_")}
    environment |= {"AISLEMAP_HOME": str(home), **variables}
    done = subprocess.run([AISLEMAP, *map(str, arguments)], capture_output=True, encoding="utf-8", env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(html, panel):
    found = LexborHTMLParser(html).css(f"#{panel} tbody tr")
    return [[" ".join(cell.text(separator=" ").split()) for cell in row.css("td")] for row in found]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """One run of the demo, by a user whose own settings would break it, behind a proxy that reaches nothing."""
    folder = tmp_path_factory.mktemp("demo")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        proxies = dict.fromkeys(["http_proxy", "https_proxy"], f"http://127.0.0.1:{dead.getsockname()[1]}")
        variables = {"AISLEMAP_KEY_FILE": str(folder / "no-key"), "HF_HOME": str(folder / "hub"), "no_proxy": ""}
        output = run(folder / "user", "demo", "--folder", folder / "scratch", **variables, **proxies)
    return Demo(folder / "scratch", output, folder / "user")


@pytest.fixture(scope="session")
def _hostile_home(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    home = shutil.copytree(demo.home, folder / "home")
    paths = [f"{SCRIPT} > {FORMULA}", f"{FORMULA} > {IMAGE}", "户外 > 露营 > 帐篷<i"]
    rows = [{"store": "jd", "item_id": f"7770{at}", "category": path} for at, path in enumerate(paths)]
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run(home, "catalog", "import", folder / "items.jsonl")
    open_taxonomy(Settings(home, {})).override([Correction("jd", path, f"new: {path}") for path in paths[:2]])
    # 23 subscribers see those items, 12 see one that the catalogue lacks, and 9 see another.
    seen = {"77700": 23, "77701": 23, "88812": 12, "88809": 9}
    start = time.time() // 86400 * 86400 - 3600
    lines = [
        f"{start + 60 * step} 5 10.9.0.{number} TCP_MISS/200 9 GET https://item.jd.com/{item}.html - HIER_NONE/- -\n"
        for step, (item, subscribers) in enumerate(seen.items())
        for number in range(subscribers)
    ]
    (folder / "access.log").write_text("".join(lines))
    run(home, "label", folder / "access.log", "--layout", "squid", "--consent", "all", "--leases", "fixed")
    return home


@pytest.fixture
def stocked(_hostile_home, home):
    """Fills the test's home with the demo's data, and with categories whose names are markup and formulas."""
    return shutil.copytree(_hostile_home, home)


@pytest.fixture
def sample(demo, home):
    """Fills the test's home with the demo's data alone."""
    return shutil.copytree(demo.home, home)


class Visitor(requests.Session):
    def __init__(self, url=""):
        super().__init__()
        self.trust_env, self.url = False, url

    def request(self, method, url, **options):
        return super().request(method, self.url + url, timeout=120, **options)


@pytest.fixture
def console(settings):
    """A client of a console in this process, which starts much sooner than the command. Name it after the data."""
    app = Console(settings)

    async def as_own_user(scope, receive, send):
        await app({**scope, "state": {"caller": LOOPBACK}}, receive, send)

    server = uvicorn.Server(uvicorn.Config(as_own_user, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        with Visitor(f"http://127.0.0.1:{listener.getsockname()[1]}") as visitor:
            yield visitor
        server.should_exit = server.force_exit = True
        thread.join()


class Site(Visitor):
    """A running `console` or `collect`, and a client of it."""

    def __init__(self, arguments, env, log):
        super().__init__()
        self.log = log
        with log.open("wb") as errors:
            self.process = subprocess.Popen(
                [AISLEMAP, *map(str, arguments)], stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | env
            )
        self.url = self.process.stdout.readline().strip()
        assert self.url, log.read_text()

    def stop(self):
        self.close()
        self.process.terminate()
        self.process.communicate(timeout=40)


@pytest.fixture
def start(home, tmp_path):
    started = []

    def start(*arguments, env=None, port=0):
        started.append(Site([*arguments, "--port", port], env or {}, tmp_path / f"site-{len(started)}.log"))
        return started[-1]

    yield start
    for site in started:
        if site.process.poll() is None:
            site.stop()
        assert '"fault"' not in site.log.read_text()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as one:
        yield one


@pytest.fixture
def page(browser):
    """A tab that fails the test on a script error or a breach of the page's policy. `.requested` lists its URLs."""
    context = browser.new_context(viewport={"width": 1360, "height": 860})
    context.set_default_timeout(60_000)
    tab, problems = context.new_page(), []
    tab.requested = []
    context.on("request", lambda request: tab.requested.append(request.url))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield tab
    context.close()
    assert not problems
