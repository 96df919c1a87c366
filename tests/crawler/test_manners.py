"""Manners and safety. Every connection here is to a loopback server that the test started."""

import asyncio
import gzip
import os
import socket
import ssl
import time
from ipaddress import ip_address
from pathlib import Path

import pytest

from aislemap.errors import BadInputError
from aislemap.ports.crawler import Order, State
from crawler_svc.addresses import Guard, is_public, web_url
from crawler_svc.fetching.pace import Pace, seconds_to_wait
from crawler_svc.pages.page import Page
from crawler_svc.pages.walls import CAPTCHA, LOGIN, wall_at, wall_in
from tests.crawler.conftest import crawl, crawler_with
from tests.crawler.stores import Jd
from tests.crawler.web import Reply, redirect


def fronts(*sites, **settings):
    return {page.site: page for page in crawler_with(**settings).front_pages(sites)}


def test_which_addresses_are_public():
    private = (
        "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.200 255.255.255.255"
        " :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1"
    )
    assert [text for text in private.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822"))


def test_what_a_name_allows():
    guard = Guard(["Shop.internal", "10.1.0.0/16", "wiki.internal:8080"])
    assert all(guard.allows(*place) for place in [("shop.internal", 80), ("10.1.2.3", 80), ("wiki.internal", 8080)])
    others = [("a.shop.internal", 80), ("10.2.0.1", 80), ("10.1.2.3.evil.test", 80), ("wiki.internal", 22)]
    assert not any(guard.allows(*place) for place in others)


def test_one_private_answer_among_public_ones_refuses_the_name(monkeypatch):
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_: [(2, 1, 6, "", (ip, 80)) for ip in ("93.184.216.34", "10.0.0.1")]
    )
    with pytest.raises(socket.gaierror, match="not a public address"):
        Guard([]).getaddrinfo("mixed.test", 80)


@pytest.mark.parametrize(
    "text", ["", "file:///x", "ftp://a.test/", "http://", "http://a b/", "http://u:p@a.test/", "a.test:x"]
)
def test_only_plain_web_addresses_are_taken(text):
    with pytest.raises(BadInputError):
        web_url(text)


def test_loopback_is_refused_however_it_is_reached(web):
    hidden = web({"/": "secret"})
    spellings = [f"http://{host}:{hidden.port}/" for host in ("127.0.0.1", "localhost", "2130706433", "127.1")]
    allowed = web(
        {
            "/redirect": redirect(spellings[1]),
            "/refresh": f'<meta http-equiv="refresh" content="0; url={spellings[0]}">',
            "/framed": f'<iframe src="{spellings[0]}"></iframe>',
        }
    )
    indirect = [f"{allowed.url}/redirect", f"{allowed.url}/refresh"]
    pages = fronts(*spellings, *indirect, f"{allowed.url}/framed", allow_hosts=f"127.0.0.1:{allowed.port}")
    assert all("is a private address" in pages[site].error for site in spellings + indirect)
    assert (pages[f"{allowed.url}/framed"].error, pages[f"{allowed.url}/framed"].frames) == ("", {})
    assert hidden.visits == []


def test_by_default_nothing_private_is_allowed_and_no_proxy_is_used(web, cli):
    server, proxy = web({}), web({})
    done = cli("crawl", "shop", server.url, status=1, env={"http_proxy": proxy.url, "no_proxy": ""})
    assert "allow_hosts" in done.stderr
    assert server.visits == proxy.visits == []


def test_limits_of_size_and_time_and_a_failing_robots_file(web):
    bomb = Reply(gzip.compress(b" " * 5_000_000), headers={"Content-Encoding": "gzip"})
    pdf = Reply(b"%PDF", headers={"Content-Type": "application/pdf"})
    server = web(
        lambda visit: time.sleep(20) if visit.path == "/slow" else {"/bomb": bomb, "/pdf": pdf}.get(visit.path)
    )
    failing = web({"/robots.txt": Reply("", 500), "/": "page"})
    sites = [*(f"{server.url}/{name}" for name in ("bomb", "slow", "pdf")), failing.url]
    pages = fronts(*sites, max_page_bytes=100_000, timeout=2)
    for site, words in zip(sites, ["max_page_bytes", "timeout", "not a web page", "robots.txt cannot"], strict=True):
        assert words in pages[site].error
    assert "/" not in failing.paths()


def test_an_untrusted_certificate_is_refused(web, cli, tmp_path):
    cli("certs", tmp_path / "certs")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certs/crawler/tls.crt", tmp_path / "certs/crawler/tls.key")
    site = f"https://localhost:{web({'/': 'page'}, tls=tls).port}/"
    assert "certificate" in fronts(site, allow_hosts="localhost")[site].error
    trusting = {"SSL_CERT_FILE": str(tmp_path / "certs/crawler/ca.crt")}
    assert '"html":"page"' in cli("crawl", "fronts", "-", "--allow-host", "localhost", stdin=site, env=trusting).stdout


def test_it_names_itself_and_listens_on_no_port(web):
    listening = []

    def answer(visit):
        sockets = {
            line.split()[9] for line in Path("/proc/net/tcp").read_text().splitlines() if line.split()[3] == "0A"
        }
        for children in Path("/proc/self/task").glob("*/children"):
            for child in children.read_text().split():
                links = map(os.readlink, Path(f"/proc/{child}/fd").iterdir())
                listening.append([link for link in links if link.removeprefix("socket:[")[:-1] in sockets])

    server = web(answer)
    fronts(server.url, contact="https://ops.test/crawler")
    assert all(
        visit.headers["User-Agent"].startswith("aislemap/")
        and "(+https://ops.test/crawler)" in visit.headers["User-Agent"]
        for visit in server.visits
    )
    assert listening and not any(listening)


def test_a_long_retry_after_stops_the_crawl_and_outlasts_a_resume(web):
    server = web(lambda visit: None if visit.path == "/robots.txt" else Reply("", 429, {"Retry-After": "86400"}))
    done = crawl(Order("store", "jd"), origins=f"jd={server.url}")
    assert (done.state, "to wait 86" in done.reason) == (State.BLOCKED, True)
    assert crawler_with(origins=f"jd={server.url}").run(done.crawl_id).state is State.BLOCKED
    assert server.paths() == ["/robots.txt", "/allSort.aspx"]


@pytest.mark.parametrize(("rules", "reason"), [("Disallow: /", "robots.txt forbids"), ("Crawl-delay: 9000", "to wait")])
def test_robots_txt_can_block_a_store(rules, reason, web):
    store = Jd()
    server = web(lambda visit: f"User-agent: *\n{rules}" if visit.path == "/robots.txt" else store(visit))
    done = crawl(Order("store", "jd"), origins=f"jd={server.url}")
    assert (done.state, reason in done.reason, done.tally.items) == (State.BLOCKED, True, 0)


def test_pace_spaces_requests_and_holds_back_those_already_waiting(monkeypatch):
    now, started = 0.0, []
    pass_turn = asyncio.sleep

    async def sleep(seconds):
        nonlocal now
        due = now + seconds
        await pass_turn(0)
        now = max(now, due)

    async def request(pace):
        async with pace.turn():
            started.append(now)
            pace.answered(*((429, "30") if len(started) == 2 else (200, "")))

    async def four():
        pace = Pace("shop.test", delay=1, at_once=4, max_wait=60)
        await asyncio.gather(*(request(pace) for _ in range(4)))

    monkeypatch.setattr(
        "crawler_svc.fetching.pace.time", type("Clock", (), {"monotonic": lambda: now, "time": time.time})
    )
    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(four())
    assert started == pytest.approx([0, 1, 31, 32.8])


def test_retry_after_is_seconds_or_a_date():
    waits = [seconds_to_wait(text, 1798761600) for text in (" 120", "Fri, 01 Jan 2027 00:01:00 GMT", "soon", "-1", "")]
    assert waits == [120, 60, None, None, None]


def test_walls_are_told_from_pages_with_a_login_box():
    box = '<header>Sign in<form><input type="password"></form></header>'
    assert wall_in(Page(f"<title>Phones</title>{box}<p>No products match.</p>")) == ""
    assert wall_in(Page(f'<h1>Contact</h1><p>{"Write to us. " * 60}</p><div class="g-recaptcha"></div>')) == ""
    assert wall_in(Page('<p>Please log in to go on.</p><form><input type="password"></form>')) == LOGIN
    assert wall_in(Page("<title>Just a moment...</title>")) == CAPTCHA
    assert [wall_at(f"https://a.test/{path}") for path in ("ap/signin?x", "p/login-box", "passport/holders")] == [
        LOGIN,
        "",
        "",
    ]
