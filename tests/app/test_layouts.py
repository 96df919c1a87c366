"""Logs as they really are give the same events as clean ones, and a wrong layout says what is wrong."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from backports import zstd
from hypothesis import HealthCheck, given
from hypothesis import settings as settings_of
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.settings import Settings
from aislemap_app.wiring.runs import open_runs
from extractor_svc.kernel.memory import COLUMN_NAMES, DELIMITED
from extractor_svc.reading.plans import VALUE_SEPARATOR, Format
from extractor_svc.reading.realign import Realigner
from tests.app.logs import AGENT, LAYOUT, START_MS, events, import_items, outcomes, record, run, write

JD, TAOBAO = "http://item.jd.com/100001.html", "http://item.taobao.com/item.htm?spm=a&id=555000100001"
CLEAN = [record(JD), record("http://news.example/a", second=1, referer=JD), record(TAOBAO, second=2)]
TEXT = "".join(line + "\n" for line in CLEAN)
EXPECTED = [(0, "100001"), (2, "555000100001")]
NAMES = {"2": '"IMSI"', "3": '"start time"', "4": '"end"', "5": '"host"', "6": '"url"'}
NAMED = "".join(
    line[:-1] + NAMES[line[-1]] + "\n" if line[-2:-1] == " " and line[-1] in NAMES else line + "\n"
    for line in LAYOUT.splitlines()
)
HEADER = "x|imsi|Start Time|END|host|url|agent|referer\n"


@pytest.fixture(autouse=True)
def catalog(settings):
    import_items(settings)


def with_times(spell):
    text = TEXT
    for milliseconds in range(START_MS, START_MS + 3000, 500):
        text = text.replace(str(milliseconds), spell(datetime.fromtimestamp(milliseconds / 1000, UTC)))
    return text.encode()


def chinese(time):
    return time.astimezone(timezone(timedelta(hours=8)))


VARIANTS = {
    "crlf": (TEXT.replace("\n", "\r\n").encode(), LAYOUT),
    "no last line end": (TEXT[:-1].encode(), LAYOUT),
    "byte order mark": (TEXT.encode("utf-8-sig"), LAYOUT),
    "empty rows": (("\n" + TEXT.replace("\n", "\n\n|||||||\n  \n")).encode(), LAYOUT),
    "gzip members": (gzip.compress(TEXT[:70].encode()) + gzip.compress(TEXT[70:].encode()), LAYOUT),
    "zstd frames": (zstd.compress(TEXT[:70].encode()) + zstd.compress(TEXT[70:].encode()), LAYOUT),
    "tabs": (TEXT.replace("|", "\t").encode(), LAYOUT.replace('"|"', '"\\t"')),
    "long separator": (TEXT.replace("|", "|~|").encode(), LAYOUT.replace('"|"', '"|~|"')),
    "trailing separator": (TEXT.replace("\n", "|\n").encode(), LAYOUT),
    "padded": (TEXT.replace("|", " | ").encode(), LAYOUT),
    "quoted csv": (
        "".join('"' + line.replace("|", '","').replace("; ", ", ") + '"\n' for line in CLEAN).encode(),
        LAYOUT.replace('"|"', '","'),
    ),
    "utf-16": (TEXT.encode("utf-16"), 'encoding = "utf-16"\n' + LAYOUT),
    "gbk separator byte": (TEXT.replace("x|", "東|").encode("gbk"), 'encoding = "gbk"\n' + LAYOUT),
    "broken bytes": (TEXT.encode().replace(b"Android", b'"\xff\x96'), LAYOUT),
    "title and header": (("Export of 1 January\n\n" + HEADER + TEXT).encode(), NAMED),
    "header over positions": (("Export\n" + HEADER + TEXT).encode(), LAYOUT),
    "gbk broken byte": (
        TEXT.replace("Android", "a|b", 1).encode().replace(b"x|", b"\xb9|", 1),
        'encoding = "gbk"\n' + LAYOUT,
    ),
    "joined milliseconds": (
        with_times(lambda time: f"{time:%Y%m%d%H%M%S%f}"[:-3]),
        LAYOUT.replace("unix_ms", "%Y%m%d%H%M%S%f"),
    ),
    "chinese dates": (
        with_times(lambda time: f"{time:%Y年%m月%d日 %T}"),
        LAYOUT.replace("unix_ms", "%Y年%m月%d日 %H:%M:%S"),
    ),
    "paths only": (
        TEXT.replace("|http://item.jd.com/1", "|/1", 1).replace("|http://item.taobao.com", "|").encode(),
        LAYOUT,
    ),
    "no scheme": (TEXT.replace("http://", "").encode(), LAYOUT),
    "escaped whole": (TEXT.replace("http://", "http%3A//").encode(), LAYOUT),
    "upper case and ports": (TEXT.replace("item.jd.com", "ITEM.JD.COM:80").encode(), LAYOUT),
    "no host column": (TEXT.encode(), LAYOUT.replace("host = 5\n", "")),
    "separator in the url": (TEXT.replace("spm=a", "spm=a|b=1||c").encode(), LAYOUT),
    "separator in the agent": (TEXT.replace("Android", "An|droid").encode(), LAYOUT),
    "separator before the host": (TEXT.replace("x|001", "x|y|001", 1).encode(), LAYOUT),
    "compact local times": (
        with_times(lambda time: f"{chinese(time):%Y%m%d%H%M%S}"),
        'timezone = "Asia/Shanghai"\n' + LAYOUT.replace("unix_ms", "%Y%m%d%H%M%S"),
    ),
    "seven fraction digits": (
        with_times(lambda time: f"{time:%Y-%m-%d %H:%M:%S.%f}0"),
        LAYOUT.replace("unix_ms", "%Y-%m-%d %H:%M:%S.%f"),
    ),
    "iso with an offset": (with_times(lambda time: chinese(time).isoformat()), LAYOUT.replace("unix_ms", "iso")),
    "seconds": (with_times(lambda time: str(time.timestamp())), LAYOUT.replace("unix_ms", "unix_s")),
}


@pytest.mark.parametrize(("content", "layout"), VARIANTS.values(), ids=list(VARIANTS))
def test_gives_the_clean_events(settings, tmp_path, content, layout):
    summary = run(settings, write(tmp_path, content), layout=layout)
    assert events(settings) == EXPECTED
    assert len(set(events(settings, "subscriber"))) == 1
    assert outcomes(summary) == {"labelled": 2, "other_site": 1}


def test_a_separator_in_the_referer_does_not_make_it_a_visit(settings, tmp_path):
    lines = [
        record("http://item.taobao.com/item.htm?spm=a", agent="okhttp/4.12", referer=TAOBAO + "|a|b|c"),
        record("http://news.example/", agent="a|b|item.jd.com", referer=JD),
        record("/item.htm?x=1", host="item.taobao.com", agent="", referer=TAOBAO + "|a|b"),
        *[record("http://news.example/")] * 3,
    ]
    assert outcomes(run(settings, write(tmp_path, lines))) == {"store_page": 2, "other_site": 4}


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (TEXT.replace("|", "\t").encode(), LAYOUT, r"separator looks like '\\t'"),
        (TEXT.encode() * 9, LAYOUT.replace("fields = 8", "fields = 6"), "have 8 fields"),
        (TEXT.encode(), LAYOUT.replace("fields = 8", "fields = 9"), "have 8 fields"),
        (TEXT.encode("utf-16"), LAYOUT, "UTF-16"),
        (TEXT.encode(), 'encoding = "utf-16"\n' + LAYOUT, "encoding"),
        (TEXT.encode(), LAYOUT.replace("unix_ms", "unix_s"), "they fit unix_ms"),
        (TEXT.encode(), LAYOUT.replace("url = 6", "url = 7"), "url column"),
        (TEXT.replace("http://", "/").encode(), LAYOUT.replace("host = 5", "host = 4"), "host"),
        (TEXT.encode(), LAYOUT.replace("url = 6", "url = 9"), "past the 8 fields"),
        (TEXT.encode(), NAMED, "no header line"),
        (TEXT.encode(), 'timezone = "Beijing"\n' + LAYOUT.replace("unix_ms", "iso"), "time zone"),
        (TEXT.replace("\n", "\r").encode(), LAYOUT, "CR alone"),
        (gzip.compress(TEXT.encode())[:-20], LAYOUT, "cut short"),
        (TEXT.encode(), "zeek", "not a Zeek log"),
        (TEXT.encode(), "eve", "not a JSON object"),
        (TEXT.encode(), "squid", "does not fit"),
        (b'{"ts":1798761600,"host":"item.jd.com"}\n', "eve", "no event_type"),
        (TEXT.encode(), "caddy", "neither a file nor a preset"),
    ],
)
def test_a_wrong_layout_names_the_cause(settings, tmp_path, content, layout, message):
    with pytest.raises(BadInputError, match=message):
        run(settings, write(tmp_path, content), layout=layout)
    assert events(settings) == []


USUAL = {"start": str(START_MS), "imsi": "001010000000001", "imei": "867530912345678", "agent": AGENT, "size": "512"}
USUAL |= {"host": "news.example", "url": "http://news.example/a", "referer": "http://news.example/"}


@settings_of(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.permutations(list(USUAL)),
    st.sampled_from([AGENT, "App|1.0"]),
    st.sampled_from([JD, JD + "?a=1|b=2", "http://www.baidu.com/s?wd=a|b", ""]),
    st.sampled_from([TAOBAO, TAOBAO.replace("spm=a", "spm=a|b=1"), TAOBAO.partition(".com")[2]]),
)
def test_separators_in_free_text_never_give_a_wrong_value(order, agent, referer, url):
    odd = USUAL | {"agent": agent, "referer": referer, "url": url, "host": "item.taobao.com"}
    regular, line = ("|".join(values[name] for name in order).encode() for values in (USUAL, odd))
    wanted = {"url": "url", "subscriber": "imsi", "start": "start", "host": "host"}
    columns = tuple((order.index(wanted[name]),) if name in wanted else () for name in COLUMN_NAMES)
    mended = Realigner(Format(DELIMITED, columns, ord("|"), len(order)), "utf-8", [regular]).mended(line)
    assert mended.decode().split(VALUE_SEPARATOR) == [odd.get(wanted.get(name), "") for name in COLUMN_NAMES]


def test_a_later_file_in_another_layout_fails_by_name(settings, tmp_path):
    for second in range(4):
        write(tmp_path, [record(JD, second=second)], f"logs/{second}")
    write(tmp_path, [f"x|1|{START_MS}|{START_MS}|200|GET|item.jd.com|{JD}"], "logs/other")
    summary = run(settings, tmp_path / "logs")
    assert (summary.events_added, ["logs/other" in failure for failure in summary.failures]) == (4, [True])


def zeek(fields, *requests):
    values = [
        {"ts": f"{START_MS // 1000 + second}.000000", "id.orig_h": "10.0.0.1", "host": host, "uri": uri}
        for second, host, uri in requests
    ]
    rows = ["\t".join(row.get(name, "-") for name in fields) for row in values]
    return ["#separator \\x09", "#path\thttp", "\t".join(["#fields", *fields]), "#types\ttime", *rows, "#close\t2027"]


ZEEK_REQUESTS = [
    (0, "item.jd.com", "/100001.html"),
    (1, "-", "-"),
    (2, "item.taobao.com", "/item.htm?a=#\\x7c&id=555000100001"),
]
OLD, NEW = ["ts", "id.orig_h", "host", "uri"], ["uid", "ts", "id.orig_h", "method", "uri", "host", "origin"]


def test_zeek_headers_recur_and_differ(settings, tmp_path):
    path = write(tmp_path, zeek(OLD, *ZEEK_REQUESTS[:2]) + zeek(NEW, ZEEK_REQUESTS[2]))
    assert outcomes(run(settings, path, layout="zeek")) == {"labelled": 2, "other_site": 1}
    assert events(settings) == EXPECTED


def test_a_split_zeek_file_follows_its_headers(settings, tmp_path):
    requests = [(second, "item.jd.com", "/100001.html") for second in range(9000)]
    path = write(tmp_path, zeek(OLD, *requests[:100]) + zeek(NEW, *requests[100:]))
    summary = run(Settings(settings.home, {"AISLEMAP_DRIVER_SHARD_BYTES": "250000"}), path, layout="zeek")
    assert sum(summary.shards_by_worker.values()) > 1
    assert outcomes(summary) == {"labelled": 9000}


@pytest.mark.parametrize("spell", [float, lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%FT%T.%fZ}"])
def test_zeek_json(settings, tmp_path, spell):
    lines = [
        json.dumps(
            {"ts": spell(START_MS // 1000 + second), "id.orig_h": "::1", "host": host, "uri": uri, "referrer": JD}
        )
        for second, host, uri in ZEEK_REQUESTS
    ]
    summary = run(settings, write(tmp_path, [*lines, lines[0][:-9]]), layout="zeek")
    assert events(settings) == EXPECTED
    assert summary.outcomes["malformed"] == 1


def test_eve_counts_a_request_once(settings, tmp_path):
    def line(kind, second, **more):
        time = f"2027-01-01T08:00:0{second}.000000+0800"
        return json.dumps({"timestamp": time, "event_type": kind, "src_ip": "10.0.0.1", **more}).replace("/", "\\/")

    jd = {"hostname": "item.jd.com", "url": "/100001.html"}
    lines = [
        line("stats", 0),
        *(line(kind, 0, http=jd) for kind in ("alert", "http", "fileinfo")),
        line("tls", 1, tls={"sni": "item.jd.com"}),
        line("http", 2, http={"url": "/item.htm?id=555000100001", "hostname": "item.taobao.com", "http_refer": JD}),
    ]
    summary = run(settings, write(tmp_path, lines), layout="eve")
    assert events(settings) == EXPECTED
    assert outcomes(summary) == {"labelled": 2, "store_host_only": 1, "other_site": 3}


def test_squid_logs_the_end_and_may_strip_queries(settings, tmp_path):
    requests = [f"GET {JD}", "CONNECT item.jd.com:443", f"GET {TAOBAO}", "GET http://item.taobao.com/item.htm?"]
    lines = [
        f"{START_MS // 1000 + second}.250    250 10.0.0.1 TCP_MISS/200 512 {request} - HIER_DIRECT/192.0.2.1 text/html"
        for second, request in enumerate(requests)
    ]
    summary = run(settings, write(tmp_path, lines), layout="squid")
    assert events(settings) == EXPECTED
    assert outcomes(summary) == {"labelled": 2, "store_host_only": 1, "store_page": 1}
    assert any("strip_query_terms" in note for note in summary.notes)


def test_rejects_are_a_file_a_line_and_a_reason_across_pieces(settings, tmp_path):
    lines = [record(JD, second=second, agent=AGENT * 3) for second in range(4000)]
    lines[9], lines[2999], lines[3998] = "cut|short", record(JD, subscriber=""), record(JD).replace(str(START_MS), "x")
    path = write(tmp_path, lines)
    summary = run(Settings(settings.home, {"AISLEMAP_DRIVER_SHARD_BYTES": "250000"}), path)
    assert outcomes(summary) == {"labelled": 3997, "malformed": 3}
    assert [(reject.file, reject.line, reject.reason) for reject in open_runs(settings).rejects("")] == [
        (str(path), 10, "too few fields"),
        (str(path), 3000, "no subscriber"),
        (str(path), 3999, "unreadable time"),
    ]
