"""One request as each program logs it. The lines follow the programs' own documentation of their formats."""

import json
import os
from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.storage import filesystem
from extractor_svc.reading.inspection import Inspector, OtherLogError
from extractor_svc.reading.preview import preview
from tests.extractor.reading import SHOP, layout_of, read, saved

TIME, SECONDS = datetime(2026, 12, 13, 10, 0, 1, tzinfo=UTC), 1797156001
AGENT, IP, HOST, PATH = "Mozilla/5.0 (X11; Linux)", "192.0.2.7", "www.shop.example", "/p/%D1%87?id=1"
REQUEST = {"url": HOST + PATH, "subscriber": IP, "is_address": True, "start": TIME, "end": None, "protocol": "http"}
REQUEST |= {"status": 200, "method": "GET", "agent": AGENT, "bytes": 512, "denied": False}
COMMON = f'{IP} - alice [13/Dec/2026:11:00:01 +0100] "GET {PATH} HTTP/1.1" 200 512'
COMBINED = f'{COMMON} "http://a.example/\\"x\\" " "{AGENT}"'
SQUID = f"{SECONDS}.250    250 {IP} TCP_MISS/200 512 GET http://{HOST}{PATH} alice HIER_DIRECT/192.0.2.1 text/html"
ALB = (
    f'h2 2026-12-13T10:00:01.000000Z app/lb/50dc {IP}:2817 10.0.0.1:80 0.000 0.001 0.000 200 200 34 512 "GET'
    f' https://{HOST}:443{PATH} HTTP/2.0" "{AGENT}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:tg "Root=1-5" "{HOST}"'
)
BLUE_COAT_FIELDS = (
    "#Fields: date time time-taken c-ip cs-username cs-auth-group x-exception-id sc-filter-result cs-categories"
    " cs(Referer) sc-status s-action cs-method rs(Content-Type) cs-uri-scheme cs-host cs-uri-port cs-uri-path"
    " cs-uri-query cs-uri-extension cs(User-Agent) s-ip sc-bytes cs-bytes x-virus-id"
)
BLUE_COAT = (
    f'2026-12-13 10:00:01 11 {IP} alice - - OBSERVED "Online Shopping" -  200 TCP_HIT GET text/html http {HOST} 80'
    f' /p/%D1%87 ?id=1 - "{AGENT}" 10.0.0.1 512 406 -'
)
CLOUDFLARE = {"ClientIP": IP, "ClientRequestHost": HOST, "ClientRequestMethod": "GET", "ClientRequestURI": PATH}
CLOUDFLARE |= {"ClientRequestUserAgent": AGENT, "Cookies": {}, "EdgeResponseBytes": 512, "EdgeResponseStatus": 200}
ZEEK = {"ts": SECONDS, "id.orig_h": IP, "method": "GET", "host": HOST, "uri": "/p/\\xd1\\x87?id=1", "username": "alice"}
ZEEK |= {"user_agent": AGENT, "response_body_len": 512, "status_code": 200}
EVE = {"timestamp": "2026-12-13T06:00:01.000000-0400", "src_ip": IP}
EVE_HTTP = {"hostname": HOST, "url": PATH, "http_user_agent": AGENT, "http_method": "GET", "status": 200, "length": 512}
CADDY = """syntax = "json"
[columns]
subscriber = "request.client_ip"
start = "ts"
host = "request.host"
url = "request.uri"
method = "method"
agent = "request.headers.User-Agent"
status = "status"
bytes = "size"
"""
CADDY_REQUEST = {"client_ip": IP, "method": "GET", "host": HOST, "uri": PATH, "headers": {"User-Agent": [AGENT]}}
SPLIT_TIME = """separator = ","
time_format = "%d.%m.%Y %H:%M:%S"
timezone = "Europe/Berlin"
[columns]
start = ["day", "clock"]
subscriber = "client"
agent = "agent"
host = "host"
url = "path"
query = "query"
"""


def zeek_tsv(record):
    return ["#separator \\x09", "\t".join(["#fields", *record]), "#types", "\t".join(map(str, record.values()))]


def cloudflare(time):
    return "cloudflare", [json.dumps(CLOUDFLARE | {"EdgeStartTimestamp": time, "SecurityAction": ""})], {}


NOTHING_MORE = {"status": None, "method": None, "agent": None, "bytes": None}
LOGS = {
    "combined": ("combined", [COMBINED], {}),
    "combined and more": ("combined", [COMBINED + ' "10.0.0.9" 0.003'], {}),
    "combined, virtual host": ("combined", [f"{HOST}:443 {COMBINED}"], {}),
    "combined, unnamed virtual host": ("combined", [f"_ {COMBINED}"], {}),
    "common": ("combined", [COMMON], {"agent": ""}),
    "squid": ("squid", [SQUID], {"agent": ""}),
    "squid with headers": ("squid", [SQUID + " [Host: a\\r\\n] []", SQUID.replace(HOST, "a.example")], {"agent": ""}),
    "alb": ("alb", [ALB], {}),
    "alb, IPv6": ("alb", [ALB.replace(IP, "2001:db8::7")], {"subscriber": "2001:db8::7"}),
    "alb, IPv6 in brackets": ("alb", [ALB.replace(IP, "[2001:db8::7]")], {"subscriber": "2001:db8::7"}),
    "cloudfront": (
        "w3c",
        [
            "#Version: 1.0",
            "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer)"
            " cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header",
            f"2026-12-13 10:00:01 FRA2 512 {IP} GET d1.cloudfront.net /p/%25D1%2587 200 -"
            f" {AGENT.replace(' ', '%20')} id=1 - Hit a== {HOST}".replace(" ", "\t"),
        ],
        {},
    ),
    "iis": (
        "w3c",
        [
            "#Software: Microsoft Internet Information Services 10.0\r",
            "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent)"
            " cs(Referer) sc-status sc-substatus sc-win32-status time-taken\r",
            f"2026-12-13 10:00:01 10.0.0.1 GET /p/ч id=1 443 alice {IP} {AGENT.replace(' ', '+')} - 200 0 0 15\r",
        ],
        {"bytes": None},
    ),
    "blue coat": ("w3c", [BLUE_COAT_FIELDS, BLUE_COAT], {}),
    "blue coat, denied": ("w3c", [BLUE_COAT_FIELDS, BLUE_COAT.replace("OBSERVED", "DENIED")], {"denied": True}),
    "blue coat, tunnel": (
        "w3c",
        [BLUE_COAT_FIELDS, BLUE_COAT.replace("GET", "CONNECT").replace("/p/%D1%87 ?id=1", "/ -")],
        {"url": HOST, "method": "CONNECT", "protocol": "tls"},
    ),
    "cloudflare": cloudflare("2026-12-13T10:00:01Z"),
    "cloudflare, seconds": cloudflare(SECONDS),
    "cloudflare, nanoseconds": cloudflare(SECONDS * 10**9 + 999),
    "zeek": ("zeek", zeek_tsv(ZEEK), {}),
    "zeek, JSON": ("zeek", [json.dumps(ZEEK)], {}),
    "eve": ("eve", [json.dumps(EVE | {"event_type": "http", "http": EVE_HTTP})], {}),
    "nested JSON": (
        CADDY,
        [json.dumps({"tls": {"status": 1}, "ts": SECONDS, "request": CADDY_REQUEST, "size": 512, "status": 200})],
        {},
    ),
    "a time in two columns": (
        SPLIT_TIME,
        ["clock,client,agent,host,path,query,day", f'11:00:01,{IP}:80,"a, b",{HOST},/p/ч,id=1,13.12.2026'],
        NOTHING_MORE | {"agent": "a, b"},
    ),
    "nginx's own": (
        "log_format main '$http_x_forwarded_for $remote_addr - $remote_user [$time_local] \"$request\" '\n"
        "   '$status $body_bytes_sent \"$http_referer\" '  # the rest\n '\"$http_user_agent\" rt=$request_time';",
        [f"10.0.0.8, 10.0.0.9 {COMBINED} rt=0.1"],
        {},
    ),
    "nginx's own, as JSON": (
        """log_format j escape=json '{"t":"$time_iso8601","ip":"$remote_addr","u":"$scheme://$host$request_uri",'"""
        """ '"ua":"$http_user_agent"}';""",
        [f'{{"t":"2026-12-13T11:00:01+01:00","ip":"{IP}","u":"https://{HOST}{PATH}","ua":"\\"a\\""}}'],
        NOTHING_MORE | {"agent": '"a"'},
    ),
    "nginx's own, bare": (
        "$time_local $remote_addr:$remote_port $uri $args $http_user_agent",
        [f"13/Dec/2026:11:00:01 +0100 {IP}:4711 /p/\\xD1\\x87 id=1 {AGENT}"],
        NOTHING_MORE | {"agent": AGENT},
    ),
    "apache's own": (
        r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"" vhost_combined',
        [f"{HOST}:80 {COMBINED}"],
        {},
    ),
    "apache's own, bare": (
        r"%{%Y-%m-%d %T}t.%{msec_frac}t %{%z}t\t%a\t%m\t%U%q\t%s 100%% %B",
        [f"2026-12-13 11:00:01.000 +0100\t{IP}\tGET\t{PATH}\t200 100% 512"],
        {"agent": ""},
    ),
    "squid's own": (
        "logformat squid %ts.%03tu %6tr %>a %Ss/%03>Hs %<st %rm %ru %[un %Sh/%<a %mt",
        [SQUID],
        {"agent": ""},
    ),
    "squid's own, bare": (
        '%>a %[ui %[un [%tl] "%rm %ru HTTP/%rv" %>Hs %<st "%{Referer}>h" "%{User-Agent}>h" %Ss:%Sh',
        [COMBINED.replace(PATH, f"http://{HOST}{PATH}") + " TCP_DENIED:HIER_NONE"],
        {"denied": True},
    ),
}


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


PRESET_LOGS = {name: LOGS[name][1] for name in ("squid", "alb", "cloudflare", "zeek", "eve")}
PRESET_LOGS |= {"combined": [COMBINED], "w3c": LOGS["blue coat"][1]}
PRESET_LOGS |= {"dnsmasq": [f"Dec 13 10:00:01 dnsmasq[462]: query[A] {HOST} from {IP}"]}


@pytest.mark.parametrize("right", PRESET_LOGS)
def test_any_wrong_preset_is_refused_and_names_the_right_one(tmp_path, right):
    path = saved(tmp_path, PRESET_LOGS[right])
    for wrong in PRESET_LOGS.keys() - {right}:
        with pytest.raises(BadInputError, match=f"it fits --layout {right}") as refusal:
            Inspector(layout_of(tmp_path, wrong, host=HOST)).fitted(str(path))
        assert IP not in str(refusal.value)


def test_files_in_different_formats_each_get_their_own_fit(tmp_path):
    inspector = Inspector(layout := layout_of(tmp_path, "combined", host=HOST))
    for line in [COMMON, COMBINED, COMBINED, f"{HOST} {COMBINED}", COMBINED, COMMON]:
        path = str(saved(tmp_path, [line]))
        assert inspector.fitted(path) == Inspector(layout).fitted(path)


def test_a_few_scanners_urls_do_not_hide_that_a_log_names_no_host(tmp_path):
    lines = [COMBINED, COMBINED.replace(PATH, "http://probe.example/"), COMBINED]
    with pytest.raises(BadInputError, match="--host"):
        read(saved(tmp_path, lines), layout_of(tmp_path, "combined"))


def test_a_dry_run_shows_each_first_record_or_its_problem(tmp_path):
    lines = [BLUE_COAT_FIELDS, BLUE_COAT.replace(HOST, "a.example"), "cut short", BLUE_COAT.replace("2026", "2099")]
    shown = preview(str(saved(tmp_path, [*lines, BLUE_COAT])), layout_of(tmp_path, "w3c"), SHOP, 3)
    assert shown.select("line", "code", "problem").rows() == [
        (2, -1, ""),
        (3, None, "too few fields"),
        (4, 0, "a time over a day ahead of the clock"),
    ]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("squid", f"{SECONDS}.000 0 {IP} NONE_NONE/000 0 - error:transaction-end-before-headers - HIER_NONE/- -"),
        ("combined", f'{IP} - - [13/Dec/2026:11:00:01 +0100] "\\x16\\x03\\x01" 400 0 "-" "-"'),
        (
            "cloudflare",
            json.dumps(CLOUDFLARE | {"EdgeStartTimestamp": SECONDS, "ClientRequestSource": "edgeWorkerFetch"}),
        ),
    ],
)
def test_a_quiet_hours_log_with_no_visit_still_fits(tmp_path, source, line):
    records, report = read(saved(tmp_path, [line]), layout_of(tmp_path, source))
    assert (records.height, report.passed_over) == (0, 1)


def test_a_status_that_a_spreadsheet_saved_is_still_a_failure(tmp_path):
    layout = layout_of(tmp_path, 'separator = ","\n[columns]\nsubscriber = 1\nstart = 2\nhost = 3\nstatus = 4')
    lines = [f"12:30:45,{SECONDS},{HOST},{status}" for status in ("404.0", "4.04E+02", "-")]
    records, _ = read(saved(tmp_path, lines), layout)
    assert records.select("status", "is_address").rows() == [(404, False), (404, False), (None, False)]


@pytest.mark.parametrize("name", ["_", "localhost:80"])
def test_a_default_servers_name_is_no_host(tmp_path, name):
    with pytest.raises(BadInputError, match="--host"):
        read(saved(tmp_path, [f"{name} {COMBINED}"]), layout_of(tmp_path, "combined"))
