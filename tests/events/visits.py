"""The same numbered visits in every log format, and what a home has made of them."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from tests.app.logs import AGENT, run

ANN, BOB = "10.0.0.71", "10.0.0.82"
PHONE, KITE, UNKNOWN = "100001", "10000112", "999999"  # half of the kite's ID is the phone's
CATALOG = [("jd", PHONE, "Electronics > Phones"), ("jd", KITE, "Toys > Kites")]
FIRST, STEP = (int(time.time()) // 86400 - 9) * 86400, 3660  # further apart than one visit to a site lasts
HOST = "item.m.jd.com"
PIPES = 'separator = "|"\ntime_format = "%Y%m%d%H%M%S"\n[columns]\nsubscriber = 1\nstart = 2\nurl = 3\n'
SHANGHAI, SHANGHAI_SECONDS = 'timezone = "Asia/Shanghai"\n' + PIPES, 8 * 3600


class Format(NamedTuple):
    layout: str
    line: Callable[[str, datetime, str], str]  # of a subscriber, a time and a path
    header: str = ""
    sites: bool = False

    def lines(self, first, end, who=ANN, item=KITE):
        times = (datetime.fromtimestamp(FIRST + STEP * number, UTC) for number in range(first, end))
        return "".join(self.line(who, at, f"/ware/view.action?wareId={item}") + "\n" for at in times)

    def log(self, first, end, **fields):
        return (self.header + self.lines(first, end, **fields)).encode()

    def label(self, settings, *paths, **options):
        return run(settings, *paths, **{"layout": self.layout, "sites": self.sites, **options})


def _zeek(who, at, path):
    return json.dumps({"ts": at.timestamp(), "id.orig_h": who, "host": HOST, "uri": path})


def _eve(who, at, path):
    request = {"hostname": HOST, "url": path, "http_method": "GET", "status": 200}
    return json.dumps({"timestamp": f"{at:%FT%T.%f%z}", "event_type": "http", "src_ip": who, "http": request})


def _cloudflare(who, at, path):
    request = {"ClientIP": who, "ClientRequestHost": HOST, "ClientRequestMethod": "GET", "ClientRequestURI": path}
    return json.dumps(request | {"EdgeResponseStatus": 200, "EdgeStartTimestamp": f"{at:%FT%TZ}"})


def _alb(who, at, path):
    return (
        f"https {at:%FT%T.%fZ} app/shop/50dc6c495c0c9188 {who}:2817 10.9.0.1:80 0.000 0.001 0.000 200 200 34 366"
        f' "GET https://{HOST}:443{path} HTTP/1.1" "{AGENT}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:group'
        f' "Root=1-58337281" "{HOST}" "-" 0 {at:%FT%T.%fZ} "forward" "-" "-" "10.9.0.1:80" "200" "-" "-"'
    )


def _squid(who, at, path):
    return f"{at.timestamp():.3f} 0 {who} TCP_MISS/200 9 GET http://{HOST}{path} - HIER_DIRECT/192.0.2.1 text/html"


def _combined(who, at, path):
    return f'{HOST}:80 {who} - - [{at:%d/%b/%Y:%T %z}] "GET {path} HTTP/1.1" 200 9 "-" "{AGENT}"'


FORMATS = {
    "file": Format(PIPES, lambda who, at, path: f"{who}|{at:%Y%m%d%H%M%S}|http://{HOST}{path}"),
    "zeek": Format("zeek", _zeek),
    "zeek tsv": Format(
        "zeek",
        lambda who, at, path: f"{at.timestamp():.6f}\t{who}\t{HOST}\t{path}",
        "#separator \\x09\n#path\thttp\n#fields\tts\tid.orig_h\thost\turi\n#types\ttime\taddr\tstring\tstring\n",
    ),
    "eve": Format("eve", _eve),
    "squid": Format("squid", _squid),
    "combined": Format("combined", _combined),
    "w3c": Format(
        "w3c",
        lambda who, at, path: f"{at:%F %T} {who} GET {HOST} 200 {path.replace('?', ' ')}",
        "#Version: 1.0\n#Fields: date time c-ip cs-method cs-host sc-status cs-uri-stem cs-uri-query\n",
    ),
    "alb": Format("alb", _alb),
    "cloudflare": Format("cloudflare", _cloudflare),
    "dnsmasq": Format(
        "dnsmasq", lambda who, at, _: f"{at:%b %e %T} dnsmasq[7]: query[A] www.jd.com from {who}", sites=True
    ),
}
FILE = FORMATS["file"]


def stored(settings, *columns):
    """As a reader of the public folder sees the events: the columns, or who, when in seconds, and which item."""
    files = list((EventLog(settings).root / "events").rglob("*.parquet"))
    names = {load_pseudonyms(settings).of(who): who for who in (ANN, BOB)}
    plain = pl.col("subscriber").replace(names), pl.col("start").dt.epoch("s"), "item_id"
    return sorted(pl.read_parquet(files).select(columns or plain).rows()) if files else []


def numbers(settings, who=ANN):
    """Of the visits that are stored."""
    return [(second - FIRST) / STEP for subscriber, second, _ in stored(settings) if subscriber == who]


def expire(settings):
    """As if retention had passed for all that is stored."""
    return EventLog(settings).purge(datetime.now(UTC) + timedelta(microseconds=1), lambda rows: rows)
