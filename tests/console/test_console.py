import csv
import json
import os
import re
import socket
import subprocess

import pytest
import requests
from selectolax.lexbor import LexborHTMLParser

from aislemap.ports.profile import Rule
from aislemap.privacy.audit import AuditLog
from aislemap_app.frontends.console.pages import PAGES
from aislemap_app.wiring.profile import open_audiences, open_privacy
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.console.conftest import FORMULA, IMAGE, SCRIPT, rows

CAMPING = {"category": "Outdoors > Camping"}
TENTS = {"store": "jd", "category": "户外 > 露营 > 帐篷"}


def test_the_report_is_one_file_in_which_names_stay_text(stocked, cli, settings, tmp_path):
    assert cli("report", tmp_path / "out.html").stdout.strip() == str(tmp_path / "out.html")
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    page = LexborHTMLParser(html)
    assert len(page.css("script")) == 2  # the treemap and its data
    assert not page.css("img, form, [src], [onerror], a[href], link[rel=stylesheet], .failure")
    assert {SCRIPT, IMAGE, FORMULA} <= {name for _, _, name, _, _ in json.loads(page.css_first("#tiles").text())}
    assert "<i" in page.css_first("#review").text()
    assert not re.search(r"https?://|10\.(9|20)\.\d+\.\d+|[0-9a-f]{64}", html)
    assert "Painkillers" not in page.css_first("#tiles").text()
    assert [entry.action for entry in AuditLog(settings).entries()].count("console report") == 2  # the demo made one


def test_no_spreadsheet_export_holds_a_formula(stocked, cli, settings, tmp_path):
    open_audiences(settings).save(FORMULA, Rule(**CAMPING))
    cli("taxonomy", "review", "export", "--all", tmp_path / "review.csv")
    cli("audience", "export", FORMULA, "--recipient", "dsp", "-o", tmp_path / "audience.csv")
    files = [(tmp_path / name).read_text(encoding="utf-8-sig") for name in ("review.csv", "audience.csv")]
    for text in [*files, cli("events", "export").stdout, cli("catalog", "export").stdout]:
        assert FORMULA in text
        assert not any(cell.startswith("=") for row in csv.reader(text.splitlines()) for cell in row)


def test_no_count_under_ten_is_shown_and_erasure_counts_at_once(stocked, console, settings):
    html = console.get("/runs").text
    assert ["jd", "88812", "10", "10"] in rows(html, "missed")
    assert "88809" not in html
    for number in range(3):
        open_privacy(settings).erase(f"10.9.0.{number}")
    assert "88812" not in console.get("/runs").text
    assert FORMULA in str(rows(console.get("/patterns").text, "rules"))
    open_privacy(settings).withdraw([f"10.9.0.{number}" for number in range(14)])
    assert "cmd()" not in console.get("/report.html").text.partition('id="review"')[0]
    assert console.post("/api/audiences/size", json={"category": FORMULA}).json()["members"] is None


def test_a_small_run_shows_no_small_count(cli, tmp_path):
    line = "1700000000 5 10.9.0.1 TCP_MISS/200 9 GET {} - HIER_NONE/- -\n"
    urls = [f"http://item.jd.com/5550{number}.html" for number in range(3)] + 54 * ["http://a.example/"]
    (tmp_path / "a.log").write_text("".join(map(line.format, urls)))
    cli("label", tmp_path / "a.log", "--layout", "squid", "--consent", "all", "--leases", "fixed")
    html = cli("report", "-").stdout
    assert [count.text() for count in LexborHTMLParser(html).css("#outcomes dd") if count.text() != "0"] == [
        "<10",
        "50",
    ]
    assert rows(html, "runs")[0][2] == "60"
    assert rows(html, "coverage") == [["jd", "<10", "0", "<10", "", "–"]]


def test_every_page_opens_on_an_empty_home_and_bad_requests_are_told_why(start):
    console = start("console")
    assert console.url.startswith("http://127.0.0.1:")
    for path in PAGES:
        response = console.get(path)
        assert 'class="empty"' in response.text
        assert 'class="failure"' not in response.text
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
    assert "there is no run &lt;b&gt;" in console.get("/runs?run=<b>").text
    welcome = LexborHTMLParser(console.get("/").text).css_first("#welcome").text()
    assert all(f"aislemap {command}" in welcome for command in ("demo", "label", "catalog import"))
    for path, status, words in (
        ("/?days=soon", 400, "days"),
        ("/reviwe", 404, "no such"),
        ("/static/..%2Fapp.py", 404, "no such"),
    ):
        response = console.get(path)
        page = LexborHTMLParser(response.text)
        assert (response.status_code, response.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
        assert words in page.css_first("#error").text()
        assert page.css("nav a[href='/runs']")
    as_json = {"Content-Type": "application/json"}
    bodies = {b"{": 400, b'{"colour": 1}': 400, b"\xff": 400, b'{"not":' * 50_000: 400, b" " * (2 << 20): 413}
    for body, status in bodies.items():
        assert console.post("/api/audiences/size", data=body, headers=as_json).status_code == status


def test_other_hosts_and_other_sites_are_refused(console):
    body = {"name": "nobody"}
    assert console.get("/", headers={"Host": "localhost:1"}).ok
    assert console.get("/", headers={"Host": "[::1]:1"}).ok
    for host in ("shop.example", "localhost.shop.example", "127.0.0.1.shop.example:7080"):
        assert console.get("/", headers={"Host": host}).status_code == 403
    for headers in ({"Origin": "http://shop.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert console.post("/api/audiences/delete", json=body, headers=headers).status_code == 403
    assert console.post("/api/audiences/delete", data='{"name": "nobody"}').status_code == 403
    assert console.post("/api/audiences/delete", json=body, headers={"Origin": console.url}).status_code == 404
    assert console.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).ok
    assert console.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}).status_code == 403


@pytest.mark.parametrize("command", [["console"], ["collect", "--origin", "https://shop.example"]])
def test_any_address_but_loopback_needs_mutual_tls(cli, command):
    assert "needs mutual TLS" in cli(*command, "--host", "0.0.0.0", status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")
def test_without_tls_other_users_are_refused_but_for_the_collectors_proxy(start):
    def status(url, user):
        script = (
            'exec 3<>/dev/tcp/127.0.0.1/$0; printf "GET $1 HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n" >&3; head -1 <&3'
        )
        port, path = re.fullmatch(r".*:(\d+)(/.*)", url).groups()
        return subprocess.check_output(["bash", "-c", script, port, path], user=user, cwd="/", env={}).split()[1]

    console, collector = start("console"), start("collect", "--origin", "https://shop.example", "--proxy-user", 4242)
    assert [status(f"{console.url}/static/api.js", user) for user in (0, 4242, 65534)] == [b"200", b"403", b"403"]
    assert [status(f"{collector.url}/aislemap.js", user) for user in (0, 4242, 65534)] == [b"200", b"200", b"403"]


def test_a_port_in_use_is_named(console, cli):
    assert "cannot listen" in cli("console", "--port", console.url.rpartition(":")[2], status=2).stderr


@pytest.mark.usefixtures("stocked")
def test_two_replicas_with_no_data_work_over_grpc_by_their_callers_roles(start, serve, cli, settings, tmp_path):
    certs = tmp_path / "certs"
    cli("certs", certs, "--host", "console.example")
    cli("certs", tmp_path / "strangers", "--caller", "eve=admin")
    server = serve(flags=["--tls", certs / "profile"])
    env = {**server.env, "AISLEMAP_CLIENT_CALL_SECONDS": "60"}
    console, other = (
        start("console", "--tls", certs / "console", env={**env, "AISLEMAP_HOME": str(tmp_path / pod)})
        for pod in ("pod-1", "pod-2")
    )
    console.verify = other.verify = str(certs / "ca.crt")

    def holder(folder):
        return {"cert": (str(folder / "tls.crt"), str(folder / "tls.key")), "headers": {"Connection": "close"}}

    for nobody in ({}, holder(tmp_path / "strangers" / "eve")):
        with pytest.raises(requests.ConnectionError):
            console.get("/", **nobody)
    reader, writer, admin = (holder(certs / role) for role in ("reader", "writer", "admin"))
    assert console.get("/runs", cert=reader["cert"], headers={"Host": "console.example"}).ok
    assert console.get("/runs", cert=reader["cert"], headers={"Host": "other.example"}).status_code == 403

    html = "".join(console.get(path, **reader).text for path in [*PAGES, "/report.html"])
    assert not LexborHTMLParser(html).css(".failure, [data-label], [data-delete], [data-export], #save")
    assert ["jd", "88812", "10", "10"] in rows(html, "missed")
    assert all(rows(html, panel) for panel in ("movers", "runs", "crawls", "rules", "paths", "review", "audiences"))
    assert console.post("/api/audiences/size", json=CAMPING, **reader).json()["members"] > 100
    assert console.post("/api/labels", json={"text": "stov"}, **reader).json() == ["Outdoors > Camping > Stoves"]
    # The console's own certificate is a writer's, so the page gives even an admin the command.
    assert "data-export" not in console.get("/audiences", **admin).text

    changes = {
        "/api/correct": {**TENTS, "label": "Outdoors > Camping"},
        "/api/hosts/decide": {"host": "tents.example", "category": "Outdoors > Camping", "seen": ""},
        "/api/audiences/save": {"name": "a", "rule": CAMPING},
        "/api/audiences/rename": {"name": "a", "new_name": "b"},
        "/api/audiences/delete": {"name": "b"},
    }
    for (path, body), replica in zip(changes.items(), [console, other] * 3, strict=False):
        assert "writer role" in replica.post(path, json=body, **reader).json()["message"]
        assert replica.post(path, json=body, **writer).ok
    export = {"name": "campers", "recipient": "dsp"}
    assert "admin role" in console.post("/api/audiences/export", json=export, **writer).json()["message"]
    assert "override" in {mapping.decision for mapping in open_taxonomy(settings).mappings()}
    logged = [
        entry for entry in AuditLog(settings).entries() if entry.actor == "console" and "analyst" in entry.details
    ]
    assert [entry.details["analyst"] for entry in logged] == ["reader"] + ["writer"] * len(changes)
    assert [path for pod in ("pod-1", "pod-2") for path in (tmp_path / pod).rglob("*")] == []

    server.stop()
    assert console.post("/api/audiences/size", json=CAMPING, **reader).status_code == 503


def test_an_audience_on_a_newly_sensitive_category_spoils_only_its_own_row(sample, console, cli, settings):
    open_audiences(settings).save("cats", Rule(category="宠物"))
    (sample / "sensitive.toml").write_text('[topics.tents]\nwords = ["camping"]\n')
    campers, cats = rows(console.get("/audiences").text, "audiences")
    assert ("sensitive category" in campers[1], campers[2]) == (True, "–")
    assert int(cats[2]) > 100
    assert [row[:3] for row in rows(cli("report", "-").stdout, "audiences")] == [campers[:3], cats[:3]]
    assert console.post("/api/labels", json={"text": "camping", "for_rule": True}).json() == []


def test_a_report_with_a_part_missing_says_so(sample, cli, tmp_path):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        env = {
            "AISLEMAP_ENDPOINTS_CRAWLER": f"127.0.0.1:{dead.getsockname()[1]}",
            "AISLEMAP_CLIENT_CALL_SECONDS": "0.2",
            "AISLEMAP_CLIENT_STREAM_SECONDS": "0.2",
        }
        assert "crawls: " in cli("report", tmp_path / "out.html", status=1, env=env).stderr
    assert rows((tmp_path / "out.html").read_text(encoding="utf-8"), "runs")
