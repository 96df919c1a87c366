import csv
import re

import pytest
import requests
from selectolax.lexbor import LexborHTMLParser

from aislemap.ports.profile import Rule
from aislemap.privacy.audit import AuditLog
from aislemap_app.frontends.console.pages import PAGES
from aislemap_app.wiring.profile import open_audiences, open_privacy
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.console.conftest import FORMULA, IMAGE, SCRIPT

CAMPING = {"category": "Outdoors > Camping"}
TENTS = {"store": "jd", "category": "户外 > 露营 > 帐篷"}


def rows(html, panel):
    found = LexborHTMLParser(html).css(f"#{panel} tbody tr")
    return [[cell.text(separator=" ", strip=True).strip() for cell in row.css("td")] for row in found]


def test_the_report_is_one_file_in_which_names_stay_text(stocked, cli, settings, tmp_path):
    assert cli("report", tmp_path / "out.html").stdout.strip() == str(tmp_path / "out.html")
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    page = LexborHTMLParser(html)
    assert len(page.css("script")) == 2  # the treemap and its data
    assert not page.css("img, form, [src], [onerror], a[href], link[rel=stylesheet], .failure")
    assert all(name in page.css_first("#movers").text() for name in (SCRIPT, IMAGE, FORMULA))
    assert "<i" in page.css_first("#review").text()
    assert not re.search(r"https?://|10\.(9|20)\.\d+\.\d+|[0-9a-f]{64}", html)
    assert "Painkillers" not in page.css_first("#tiles").text()
    assert [entry.action for entry in AuditLog(settings).entries()].count("report") == 2  # the demo made one


def test_no_spreadsheet_export_holds_a_formula(stocked, cli, settings, tmp_path):
    open_audiences(settings).save(FORMULA, Rule(**CAMPING))
    cli("taxonomy", "review", "export", "--all", tmp_path / "review.csv")
    cli("audience", "export", FORMULA, "--recipient", "dsp", "-o", tmp_path / "audience.csv")
    files = [(tmp_path / name).read_text(encoding="utf-8-sig") for name in ("review.csv", "audience.csv")]
    for text in [*files, cli("events", "export").stdout, cli("catalog", "export").stdout]:
        assert FORMULA in text
        assert not any(cell.startswith("=") for row in csv.reader(text.splitlines()) for cell in row)


def test_no_count_under_ten_is_shown_and_erasure_counts_at_once(stocked, start, settings):
    console = start("console")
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
    (tmp_path / "a.log").write_text(
        3 * line.format("http://item.jd.com/55501.html") + 54 * line.format("http://a.example/")
    )
    cli("label", tmp_path / "a.log", "--layout", "squid", "--consent", "all")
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
    assert "days" in console.get("/?days=soon").json()["message"]
    assert console.get("/static/..%2Fapp.py").status_code == 404
    as_json = {"Content-Type": "application/json"}
    bodies = {b"{": 400, b'{"colour": 1}': 400, b"\xff": 400, b'{"not":' * 50_000: 400, b" " * (2 << 20): 413}
    for body, status in bodies.items():
        assert console.post("/api/audiences/size", data=body, headers=as_json).status_code == status


def test_other_hosts_and_other_sites_are_refused(start):
    console, body = start("console"), {"name": "nobody"}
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


def test_a_port_in_use_is_named(start, cli):
    assert "cannot listen" in cli("console", "--port", start("console").url.rpartition(":")[2], status=2).stderr


def test_certificates_give_roles_and_name_the_analyst_in_the_audit_log(stocked, start, cli, settings, tmp_path):
    certs = tmp_path / "certs"
    cli("certs", certs, "--host", "console.example")
    cli("certs", tmp_path / "strangers", "--caller", "eve=admin")
    console = start("console", "--tls", certs / "console")
    console.verify = str(certs / "ca.crt")

    def holder(folder):
        return {"cert": (str(folder / "tls.crt"), str(folder / "tls.key")), "headers": {"Connection": "close"}}

    for nobody in ({}, holder(tmp_path / "strangers" / "eve")):
        with pytest.raises(requests.ConnectionError):
            console.get("/", **nobody)
    reader, writer = holder(certs / "reader"), holder(certs / "writer")
    assert console.get("/runs", cert=reader["cert"], headers={"Host": "console.example"}).ok
    assert console.get("/runs", cert=reader["cert"], headers={"Host": "other.example"}).status_code == 403
    assert "data-label" not in console.get("/review", **reader).text
    assert console.post("/api/audiences/size", json=CAMPING, **reader).json()["members"] > 100
    changes = {
        "/api/correct": {**TENTS, "label": "Outdoors > Camping"},
        "/api/audiences/save": {"name": "a", "rule": CAMPING},
        "/api/audiences/delete": {"name": "a"},
    }
    for path, body in changes.items():
        assert "writer role" in console.post(path, json=body, **reader).json()["message"]
        assert console.post(path, json=body, **writer).ok
    logged = [entry.actor for entry in AuditLog(settings).entries() if entry.action.startswith("console")]
    assert logged == ["writer"] * 3


def test_it_works_against_remote_services_and_outlives_them(stocked, start, serve, settings, tmp_path):
    server = serve()
    env = {**server.env, "AISLEMAP_HOME": str(tmp_path / "laptop"), "AISLEMAP_CLIENT_CALL_SECONDS": "60"}
    console = start("console", env=env)
    html = console.get("/report.html").text
    assert not LexborHTMLParser(html).css(".failure")
    assert ["jd", "88812", "10", "10"] in rows(html, "missed")
    assert "88809" not in html
    assert all(rows(html, panel) for panel in ("movers", "runs", "crawls", "rules", "paths", "review", "audiences"))
    assert console.post("/api/correct", json={**TENTS, "label": "Outdoors > Camping"}).json()["relabelled_items"]
    assert "override" in {mapping.decision for mapping in open_taxonomy(settings).mappings()}
    server.stop()
    assert console.post("/api/audiences/size", json=CAMPING).status_code == 503


def test_a_report_with_a_part_missing_says_so(stocked, cli, tmp_path):
    next((stocked / "audiences").glob("*.json")).write_text("{")
    assert "audiences: " in cli("report", tmp_path / "out.html", status=1).stderr
    assert rows((tmp_path / "out.html").read_text(encoding="utf-8"), "runs")
