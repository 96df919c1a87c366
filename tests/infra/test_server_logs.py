"""Known visits through Debian's nginx, Apache, Squid and dnsmasq, labelled from the files that they wrote."""

import base64
import http.client
import json
import socket
import struct
from datetime import UTC, datetime, timedelta

import pytest

from aislemap.privacy.pseudonyms import load_pseudonyms
from tests.app.logs import AGENT, events, write
from tests.infra.servers.daemons import Apache, Dnsmasq, Nginx, Squid

pytestmark = pytest.mark.infra
SHOP, ANN, BOB = "shop.example", "127.0.0.2", "127.0.0.3"
PAN, KETTLE, CUP = "/products/pan", "/products/%D1%87%D0%B0%D0%B9", "/products/%D1%87%D0%B0%D1%88"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
# Who, the path, the method and the agent. Only the first three are views.
VISITS = [
    (ANN, PAN + "?utm_source=a", "GET", AGENT),
    (BOB, KETTLE, "GET", 'Shop "App" \\ [1]'),
    (BOB, CUP, "GET", AGENT),
    (ANN, KETTLE, "HEAD", AGENT),
    (ANN, "/products/gone", "GET", AGENT),
    (ANN, "/products/private", "GET", AGENT),
    (BOB, PAN, "GET", GOOGLEBOT),
]
VIEWS = [("cup", BOB), ("kettle", BOB), ("pan", ANN)]
OUTCOMES = {"labelled": 3, "head_or_options": 1, "failed": 1, "denied": 1, "crawler": 1}
PAGES = """location = /products/gone { return 404; } location = /products/private { return 403; }
    location / { return 200 "a page"; }"""


@pytest.fixture
def label(cli, settings, tmp_path, monkeypatch):
    """Labels a log, checks the events' times, and gives the outcomes with each event's item and person."""
    monkeypatch.setenv("TZ", "Asia/Kolkata")  # the servers log local time
    links = {"pan": PAN, "kettle": KETTLE, "cup": CUP, "gone": "/products/gone", "private": "/products/private"}
    rows = [f"{item},Home > Kitchen,https://{SHOP}{link}" for item, link in links.items()]
    cli("catalog", "import", write(tmp_path, ["item_id,category,link", *rows], "items.csv"), "--store", SHOP)
    began = datetime.now(UTC) - timedelta(seconds=1)

    def labelled(log, layout, *options):
        command = ["label", log, "--layout", layout, "--consent", "all", "--leases", "fixed", "--json", *options]
        summary = json.loads(cli(*command).stdout)
        person = {load_pseudonyms(settings).of(name): name for name in (ANN, BOB, "ann", "böb")}
        stored = events(settings, "item_id", "subscriber", "start")
        assert all(began <= start <= datetime.now(UTC) for _, _, start in stored)
        outcomes = {name: count for name, count in summary["outcomes"].items() if count}
        return outcomes, sorted((item or "", person[subscriber]) for item, subscriber, _ in stored)

    return labelled


def visit(server, address, target, method="GET", agent=AGENT, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, source_address=(address, 0))
    connection.request(method, target, headers={"Host": SHOP, "User-Agent": agent, **headers})
    response = connection.getresponse()
    if method != "CONNECT":
        response.read()
    connection.close()


def test_nginx(label):
    own = """log_format own escape=json '{"at":$msec,"url":"$scheme://$host$request_uri","ip":"$remote_addr",'
        '"agent":"$http_user_agent","method":"$request_method","status":$status}';"""
    nginx = Nginx(PAGES)
    nginx.http = f"{own} access_log {nginx.folder}/own.log own;"
    with nginx:
        for each in VISITS:
            visit(nginx, *each)
        nginx.stop()
        outcomes, views = label(nginx.log, "combined", "--host", SHOP)
        assert (outcomes, views) == (OUTCOMES, VIEWS)
        # Its times have milliseconds, so these are the same views once more.
        outcomes, views = label(nginx.folder / "own.log", own)
        assert (outcomes, sorted(set(views))) == (OUTCOMES, VIEWS)


@pytest.mark.parametrize(
    ("name", "is_pasted"), [("combined", False), ("vhost_combined", False), ("vhost_combined", True)]
)
def test_apache(label, name, is_pasted):
    private = "<Location /products/private>\nRequire all denied\n</Location>"
    with Apache(f"ServerName {SHOP}\nCustomLog access.log {name}\n{private}") as apache:
        for page in ("pan", "чай", "чаш"):
            write(apache.pages, ["a page"], f"products/{page}")
        for each in VISITS:
            visit(apache, *each)
        apache.stop()
        layout = apache.folder / "apache.conf" if is_pasted else "combined"
        assert label(apache.log, layout, *["--host", SHOP] * (name == "combined")) == (OUTCOMES, VIEWS)


def test_squid(label):
    nginx = Nginx(PAGES)
    squid = Squid(SHOP, nginx)
    own = 'logformat own %{%Y-%m-%d %H:%M:%S}tl.%03tu %6tr %>a %[un %Ss/%03>Hs "%rm %>ru" "%{User-Agent}>h"'
    squid.directives = f"""{own}
        access_log stdio:{squid.folder}/own.log own
        auth_param basic program /usr/lib/squid/basic_fake_auth
        acl known proxy_auth REQUIRED
        acl private urlpath_regex private
        http_access deny !known
        http_access deny private"""
    with nginx, squid:
        site = f"{SHOP}:{nginx.port}"
        visit(squid, ANN, f"http://{site}{CUP}")  # the challenge before a login
        for address, path, *rest in [*VISITS[:-1], (BOB, "", "CONNECT")]:
            login = base64.b64encode({ANN: "ann:a", BOB: "böb:b"}[address].encode()).decode()
            target = f"http://{site}{path}" if path else site
            visit(squid, address, target, *rest, **{"Proxy-Authorization": f"Basic {login}"})
        squid.stop()
        outcomes = {"labelled": 3, "head_or_options": 1, "failed": 1, "denied": 2, "store_host_only": 1}
        outcomes["other_site"] = 1  # the connection that waited for Squid to start
        by_user = [(item, {ANN: "ann", BOB: "böb"}[address]) for item, address in VIEWS]
        assert label(squid.log, "squid") == (outcomes, VIEWS)
        assert label(squid.log, "squid", "--user", "user") == (outcomes, by_user)
        assert label(squid.folder / "own.log", own, "--user", "user")[1] == by_user


@pytest.mark.parametrize("log_queries", ["--log-queries", "--log-queries=extra"])
def test_dnsmasq(label, cli, tmp_path, log_queries):
    cli("sites", "import", write(tmp_path, ["toys.example"], "sites.txt"), "--category", "Toys")
    a, mx, aaaa, https = 1, 15, 28, 65
    with Dnsmasq(log_queries) as dnsmasq:
        for address, name, kind in [
            (ANN, "www.toys.example", a), (ANN, "www.toys.example", aaaa), (ANN, "www.toys.example", https),
            (BOB, "toys.example", mx), (BOB, SHOP, a),
        ]:  # fmt: skip
            question = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
            with socket.socket(type=socket.SOCK_DGRAM) as client:
                client.settimeout(10)
                client.bind((address, 0))
                query = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + question + struct.pack("!BHH", 0, kind, 1)
                client.sendto(query, ("127.0.0.1", dnsmasq.port))
                client.recv(512)
        dnsmasq.stop()
        outcomes, views = label(dnsmasq.log, "dnsmasq", "--sites")
    assert (views, outcomes["store_host_only"], "malformed" in outcomes) == ([("", ANN)], 1, False)
