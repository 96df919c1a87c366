"""Each format reads as the same request."""

import json
import os
from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.storage import filesystem
from extractor_svc.reading.inspection import OtherLogError
from tests.extractor.reading import layout_of, read, saved
from tests.extractor.sample_logs import (
    ALB,
    BLUE_COAT,
    BLUE_COAT_FIELDS,
    CLOUDFLARE,
    COMBINED,
    EVE,
    EVE_HTTP,
    HOST,
    IP,
    LOGS,
    NOTHING_MORE,
    PATH,
    REQUEST,
    SECONDS,
    SQUID,
    TIME,
    ZEEK,
    zeek_tsv,
)


@pytest.mark.parametrize(("source", "lines", "differences"), LOGS.values(), ids=list(LOGS))
def test_a_request_is_read_the_same(tmp_path, source, lines, differences):
    layout = layout_of(tmp_path, source, host="" if HOST in "".join(lines) else HOST)
    records, report = read(saved(tmp_path, lines), layout)
    assert (records.select(*REQUEST).to_dicts(), report.malformed) == ([REQUEST | differences], 0)


@pytest.mark.parametrize("name", ["combined", "squid", "iis", "blue coat", "zeek", "apache's own", "squid's own"])
def test_one_option_picks_the_user(tmp_path, name):
    source, lines, _ = LOGS[name]
    records, _ = read(saved(tmp_path, lines), layout_of(tmp_path, source, host=HOST, subscriber="user"))
    assert records.select("subscriber", "is_address").rows() == [("alice", False)]


@pytest.mark.parametrize(
    ("source", "column", "line", "subscriber"),
    [
        ("squid", "user", SQUID.replace("alice", "CORP%5cj%C3%B6rg").encode(), "CORP\\jörg"),
        ("combined", "user", COMBINED.replace("alice", "j\\xc3\\xb6 rg").encode(), "jö rg"),
        ("combined", "user", COMBINED.replace("alice", "\\xff").encode(), "\\xff"),
        ("eve", "name", json.dumps(EVE | {"event_type": "tls", "name": "C\\张😀", "sni": HOST}).encode(), "C\\张😀"),
        ('separator = "|"\nencoding = "gbk"\n[columns]\nsubscriber = 1\nstart = 2\nhost = 3', "1",
         f"张三|{SECONDS}|{HOST}".encode("gbk"), "张三"),
        ("$msec $remote_addr $request_uri $cookie_uid", "$cookie_uid", f"{SECONDS} {IP} /a c1".encode(), "c1"),
        ("%{sec}t %a %U %{uid}C", "%{uid}C", f"{SECONDS} {IP} /a 00:1a:2b:3c:4d:5e".encode(), "00:1a:2b:3c:4d:5e"),
    ],
)  # fmt: skip
def test_a_subscriber_is_decoded(tmp_path, source, column, line, subscriber):
    records, _ = read(saved(tmp_path, line), layout_of(tmp_path, source, host=HOST, subscriber=column))
    assert records.select("subscriber", "is_address").rows() == [(subscriber, False)]


@pytest.mark.parametrize(
    ("source", "lines", "is_followed"),
    [
        ("combined", [COMBINED], True),
        ("alb", [ALB], True),
        ("combined", [COMBINED.replace(PATH, f"http://{HOST}{PATH}")], False),
        ("w3c", [BLUE_COAT_FIELDS, BLUE_COAT], False),
        ("squid", [SQUID], False),
    ],
)
def test_only_a_sites_own_log_holds_the_request_after_a_redirect(tmp_path, source, lines, is_followed):
    path = saved(tmp_path, [line.replace("200 ", "301 ") for line in lines])
    records, _ = read(path, layout_of(tmp_path, source, host=HOST))
    assert records.select("status", "redirected").rows() == [(301, is_followed)]


@pytest.mark.parametrize("host", ["", f"{HOST} "])
def test_a_syslog_header_is_not_the_client(tmp_path, host):
    path = saved(tmp_path, [f"Dec  3 10:00:01 web1 nginx[7]: {host}{COMBINED}"])
    records, _ = read(path, layout_of(tmp_path, "combined", host="" if host else HOST))
    assert records.select(*REQUEST).to_dicts() == [REQUEST]


def test_a_virtual_host_in_only_some_lines_is_not_the_client(tmp_path):
    path = saved(tmp_path, [COMBINED, f"{HOST}:443 {COMBINED}"])
    assert read(path, layout_of(tmp_path, "combined", host=HOST))[0]["subscriber"].to_list() == [IP, ""]


@pytest.mark.parametrize("as_json", [False, True])
def test_zeek_logs_joined_behind_one_that_holds_no_requests(tmp_path, as_json):
    def log(kind, **more):
        record = {"ts": SECONDS, "id.orig_h": IP, **more}
        if as_json:
            return [json.dumps({"_path": kind} | record)] * 100
        return [f"#path\t{kind}", "\t".join(["#fields", *record]), *["\t".join(map(str, record.values()))] * 100]

    path = saved(tmp_path, log("conn", proto="tcp") + log("ssl", server_name=HOST), "all.log")
    records, report = read(path, layout_of(tmp_path, "zeek"))
    assert (records["url"].to_list(), report.passed_over) == ([HOST] * 100, 100)


def test_a_name_that_does_not_exist_is_not_visited(tmp_path):
    query = {"ts": SECONDS, "id.orig_h": IP, "query": HOST, "qtype_name": "A"}
    path = saved(tmp_path, [json.dumps(query | {"rcode_name": code}) for code in ("NOERROR", "NXDOMAIN")], "dns.log")
    assert read(path, layout_of(tmp_path, "zeek"))[0]["denied"].to_list() == [False, True]


def test_a_remote_parquet_file_reads_like_a_local_one(tmp_path):
    with filesystem.location(remote := f"memory://{tmp_path.name}/part-0").open("wb") as file:
        pl.DataFrame({"subscriber": [IP], "start": [TIME], "url": [HOST + PATH]}).write_parquet(file)
    assert read(remote, layout_of(tmp_path, "parquet"))[0]["url"].to_list() == [HOST + PATH]


def test_a_servers_configuration_file_is_a_layout(tmp_path):
    lines = ["ServerName a", '# LogFormat "%t %U %a" old', r'LogFormat "%h %l %u %t \"%r\" %>s %O" common']
    lines += ['LogFormat "%{Referer}i -> %U %h" referer', LOGS["apache's own"][0].replace("%v:%p ", "\\\n")]
    layout = layout_of(tmp_path, str(saved(tmp_path, lines, "apache2.conf")), host=HOST)
    assert read(saved(tmp_path, [COMBINED]), layout)[0].select(*REQUEST).to_dicts() == [REQUEST]


def test_eve_keeps_tls_quic_and_dns_queries_but_no_answers(tmp_path):
    query = {"rrname": HOST, "rrtype": "A"}
    kept = [("tls", {"sni": HOST}), ("quic", {"extensions": [{"type": 0}], "sni": HOST})]
    kept += [("dns", {"type": "query", **query}), ("dns", {"version": 3, "type": "request", "queries": [query]})]
    others = [("dns", {"type": "answer", **query}), ("dns", {"type": "response", "queries": [query]})]
    others += [("dns", {"type": "query", "rrname": HOST, "rrtype": "MX"}), ("alert", EVE_HTTP), ("flow", {})]
    lines = [json.dumps(EVE | {"event_type": kind, kind: details}) for kind, details in kept + others]
    records, report = read(saved(tmp_path, lines), layout_of(tmp_path, "eve"))
    assert records.select("url", "protocol").rows() == [(HOST, "tls")] * 2 + [(HOST, "dns")] * 2
    assert report.passed_over == len(others)


@pytest.mark.parametrize("spell", [zeek_tsv, lambda record: [json.dumps(record)]])
def test_zeek_reads_its_logs_of_requests_and_passes_over_the_others(tmp_path, spell):
    layout, ends = layout_of(tmp_path, "zeek"), {"ts": SECONDS, "id.orig_h": IP}

    def protocols(name, **more):
        return read(saved(tmp_path, spell(ends | more), name), layout)[0]["protocol"].to_list()

    assert protocols("ssl.log", server_name=HOST) == protocols("quic.log", version=1, server_name=HOST) == ["tls"]
    assert (protocols("dns.log", query=HOST, qtype_name="A"), protocols("a", query=HOST, qtype_name="MX")) == (
        ["dns"],
        [],
    )
    others = {"conn.log": {}, "sip.log": {"uri": HOST}, "software.log": {"host": IP}, "websocket.log": ZEEK}
    others["extract-1797156001.5-HTTP-F1"] = ZEEK
    for name, more in others.items():
        with pytest.raises(OtherLogError):
            protocols(name, **more)


@pytest.mark.parametrize(
    "start",
    [
        "Dec 13 11:00:01 dnsmasq[462]:",
        "Dec 13 11:00:01 gateway dnsmasq[462]: 17 192.0.2.7/5353",
        "Sun Dec 13 11:00:01 2026 daemon.info dnsmasq[1]:",
        "2026-12-13 11:00:01 dnsmasq[462]:",
        "2026-12-13 11:00:01.000 dnsmasq[462]:",
        "2026-12-13T10:00:01.000000+00:00 gateway dnsmasq[462]:",
    ],
)
def test_dnsmasq(tmp_path, start):
    said = ["started, version 2.90", f"query[A] {HOST} from {IP}", f"reply {HOST} is 1", f"query[MX] {HOST} from {IP}"]
    path = saved(tmp_path, [f"{start} {text}" for text in said])
    os.utime(path, (SECONDS, SECONDS))
    records, report = read(path, layout_of(tmp_path, "dnsmasq", timezone="Europe/Berlin"))
    assert (records.select("url", "subscriber", "start").rows(), report.passed_over) == ([(HOST, IP, TIME)], 3)


def test_a_time_with_no_year_gets_the_last_that_its_file_allows(tmp_path):
    days = ["Feb 29", "Dec 31", "Jan  1"]
    path = saved(tmp_path, [f"{day} 10:00:00 dnsmasq[1]: query[A] {HOST} from {IP}" for day in days])
    os.utime(path, (datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp(),) * 2)
    records, _ = read(path, layout_of(tmp_path, "dnsmasq", timezone="UTC"))
    assert records["start"].dt.strftime("%F").to_list() == ["2024-02-29", "2025-12-31", "2026-01-01"]


@pytest.mark.parametrize(
    ("source", "table", "differences"),
    [
        ("cloudflare", CLOUDFLARE | {"Cookies": "", "EdgeStartTimestamp": TIME}, {}),
        ("zeek", ZEEK | {"ts": float(SECONDS), "uri": "/p/ч?id=1", "status_code": 200.0}, {}),
        ("eve", EVE | {"event_type": "http", "http": EVE_HTTP}, {}),
        (
            "eve",
            EVE | {"event_type": "quic", "tls": {"sni": None}, "quic": {"sni": HOST}},
            NOTHING_MORE | {"url": HOST, "protocol": "tls"},
        ),
        (
            "parquet",
            {"Subscriber": 4711, "Time": datetime(2026, 12, 13, 10, 0, 1), "URL": f"http://{HOST.upper()}{PATH}"},
            NOTHING_MORE | {"subscriber": "4711", "is_address": False},
        ),
        (
            'timezone = "Asia/Shanghai"\n[columns]\nsubscriber = 1\nstart = 2\nurl = 3',
            {"a": IP, "b": datetime(2026, 12, 13, 18, 0, 1), "c": HOST + PATH},
            NOTHING_MORE,
        ),
    ],
)
def test_parquet(tmp_path, source, table, differences):
    other = json.loads(json.dumps(table, default=str).replace("shop", "news").replace("SHOP", "NEWS"))
    other |= {name: value for name, value in table.items() if isinstance(value, datetime)}
    pl.DataFrame([other, table, other]).write_parquet(tmp_path / "part-0")
    records, report = read(tmp_path / "part-0", layout_of(tmp_path, source))
    assert (records.select("line", *REQUEST).to_dicts(), report.passed_over) == (
        [{"line": 2} | REQUEST | differences],
        2,
    )


def test_a_status_that_a_spreadsheet_saved_is_still_a_failure(tmp_path):
    layout = layout_of(tmp_path, 'separator = ","\n[columns]\nsubscriber = 1\nstart = 2\nhost = 3\nstatus = 4')
    lines = [f"12:30:45,{SECONDS},{HOST},{status}" for status in ("404.0", "4.04E+02", "-")]
    records, _ = read(saved(tmp_path, lines), layout)
    assert records.select("status", "is_address").rows() == [(404, False), (404, False), (None, False)]
