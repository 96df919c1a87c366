"""One request as each program logs it. The lines follow the programs' own documentation of their formats."""

import json
from datetime import UTC, datetime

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
    "common": ("combined", [COMMON], {"agent": None}),
    "squid": ("squid", [SQUID], {"agent": None}),
    "squid with headers": ("squid", [SQUID + " [Host: a\\r\\n] []", SQUID.replace(HOST, "a.example")], {"agent": None}),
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
        {"agent": AGENT.replace(" ", "%20")},
    ),
    "iis": (
        "w3c",
        [
            "#Software: Microsoft Internet Information Services 10.0\r",
            "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent)"
            " cs(Referer) sc-status sc-substatus sc-win32-status time-taken\r",
            f"2026-12-13 10:00:01 10.0.0.1 GET /p/ч id=1 443 alice {IP} {AGENT.replace(' ', '+')} - 200 0 0 15\r",
        ],
        {"agent": AGENT.replace(" ", "+"), "bytes": None},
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
        {"agent": None},
    ),
    "squid's own": (
        "logformat squid %ts.%03tu %6tr %>a %Ss/%03>Hs %<st %rm %ru %[un %Sh/%<a %mt",
        [SQUID],
        {"agent": None},
    ),
    "squid's own, bare": (
        '%>a %[ui %[un [%tl] "%rm %ru HTTP/%rv" %>Hs %<st "%{Referer}>h" "%{User-Agent}>h" %Ss:%Sh',
        [COMBINED.replace(PATH, f"http://{HOST}{PATH}") + " TCP_DENIED:HIER_NONE"],
        {"denied": True},
    ),
}
