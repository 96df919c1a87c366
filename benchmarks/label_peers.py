"""The labelling job in each engine that a user could pick instead: `label_peers.py ENGINE JOB.json`.

Each peer keeps consent times, leases and real views as aislemap does, and drops duplicates. It has it easier in four
ways: it gets only the rules that the workload needs, hashes without HMAC, tells crawlers by three words, and counts no
outcomes.
"""

import hashlib
import json
import sys
from typing import Any, NamedTuple

KEY = "benchmark-key"
STORES = {
    "jd": (r"jd\.com", r"(?:jd\.com/(?:product/)?|wareId=|skuId=)(\d+)"),
    "taobao": (r"taobao\.com|tmall\.com", r"[?&]id=(\d+)"),
    "suning": (r"suning\.com", r"/\d{10}/(\d+)\.html"),
    "gome": (r"gome\.com\.cn", r"[/-](A\d{10})-"),
    "dangdang": (r"dangdang\.com", r"dangdang\.com/(\d+)\.html"),
    "amazon": (r"amazon\.cn", r"/(?:dp|gp/product)/([A-Z0-9]{10})"),
}
HOSTS = {store: rf"(?:^|\.)(?:{domains})$" for store, (domains, _) in STORES.items()}
RULES = {store: rule for store, (_, rule) in STORES.items()}
SUFFIXES = [domain.replace("\\", "") for domains, _ in STORES.values() for domain in domains.split("|")]
Job = dict[str, Any]


class Reading(NamedTuple):
    """How ClickHouse reads a format. `f` is the split line, and times are in milliseconds."""

    split: str
    subscriber: str
    start: str
    host: str
    path: str
    status: str = "'200'"
    method: str = "'GET'"
    agent: str = "''"
    only: str = "1"


def key(name: str) -> str:
    return f"simpleJSONExtractString(f, '{name}')"


def iso(time: str) -> str:
    return f"toUnixTimestamp64Milli(toDateTime64OrZero(left({time}, 23), 3, 'UTC'))"


def seconds(time: str) -> str:
    return f"toInt64(round(toFloat64OrZero({time}) * 1000))"


TABS, SPACES = "splitByChar('\\t', line, {})", "splitByChar(' ', line, {})"
AGENT_IN_QUOTES = "splitByChar('\"', line, {0})[{0}]"
READINGS = {
    "dpi": Reading("splitByChar('|', line, 31)", "f[6]", "toInt64(f[15])", "f[29]", "pathFull(f[30])"),
    "urls": Reading("splitByChar('|', line, 31)", "f[6]", "toInt64(f[15])", "lower(domain(f[29]))", "f[30]"),
    "parquet": Reading(
        "", "subscriber", "toUnixTimestamp64Milli(time)", "host", "path", "toString(status)", "method", "agent"
    ),
    "zeek": Reading(TABS.format(14), "f[3]", seconds("f[1]"), "f[9]", "f[10]", "f[14]", "f[8]", "f[12]"),
    "ssl": Reading(TABS.format(8), "f[3]", seconds("f[1]"), "f[8]", "''"),
    "squid": Reading(
        "splitByWhitespace(line, 8)", "f[3]", f"{seconds('f[1]')} - toInt64(f[2])", "domain(f[7])", "pathFull(f[7])",
        "right(f[4], 3)", "f[6]", only="position(f[4], 'DENIED') = 0",
    ),
    "combined": Reading(
        SPACES.format(10), "f[2]", "toInt64(parseDateTime(f[5] || f[6], '[%d/%b/%Y:%H:%i:%S%z]')) * 1000", "f[1]",
        "f[8]", "f[10]", "substring(f[7], 2)", AGENT_IN_QUOTES.format(6),
    ),
    "w3c": Reading(
        TABS.format(16), "f[5]", "toInt64(toDateTimeOrZero(f[1] || ' ' || f[2], 'UTC')) * 1000", "f[16]",
        "f[8] || '?' || f[12]", "f[9]", "f[6]", "f[11]",
    ),
    "alb": Reading(
        SPACES.format(14), "splitByChar(':', f[4])[1]", iso("f[2]"), "domain(f[14])", "pathFull(f[14])", "f[9]",
        "substring(f[13], 2)", AGENT_IN_QUOTES.format(4),
    ),
    "dnsmasq": Reading(
        "splitByWhitespace(line, 8)", "f[8]",
        "toInt64(parseDateTimeOrZero(if(f[1] = 'Dec', '2026', '2027') || f[1] || leftPad(f[2], 2, '0') || f[3],"
        " '%Y%b%d%H:%i:%S', 'UTC')) * 1000",
        "f[6]", "''", only="f[5] IN ('query[A]', 'query[AAAA]', 'query[HTTPS]')",
    ),
    "eve": Reading(
        "line", key("src_ip"), iso(key("timestamp")), key("hostname"), key("url"), "simpleJSONExtractRaw(f, 'status')",
        key("http_method"), key("http_user_agent"), f"{key('event_type')} = 'http'",
    ),
    "cloudflare": Reading(
        "line", key("ClientIP"), iso(f"left({key('EdgeStartTimestamp')}, 19)"), key("ClientRequestHost"),
        key("ClientRequestURI"), "simpleJSONExtractRaw(f, 'EdgeResponseStatus')", key("ClientRequestMethod"),
        key("ClientRequestUserAgent"),
    ),
}  # fmt: skip


def case(branches: dict[str, str], otherwise: str = "''") -> str:
    return "CASE " + " ".join(f"WHEN {when} THEN {then}" for when, then in branches.items()) + f" ELSE {otherwise} END"


def text(pattern: str) -> str:
    return "'" + pattern.replace("\\", "\\\\").replace("'", "\\'") + "'"


def clickhouse(job: Job) -> None:
    import chdb

    records = _views(job)
    if job.get("sites"):
        hits = f"""SELECT imsi, start, site.domain AS store, '' AS item_id, category FROM ({records}) AS record
                   JOIN file('{job["sites"]}') AS site ON cutToFirstSignificantSubdomain(host) = site.domain"""
    elif job.get("rules"):
        hits = _items_by_rules(records, job["rules"])
    else:
        store = case({f"match(host, {text(pattern)})": f"'{name}'" for name, pattern in HOSTS.items()})
        item = case({f"store = '{name}'": f"extract(host || path, {text(rule)})" for name, rule in RULES.items()})
        hits = f"SELECT imsi, start, {store} AS store, {item} AS item_id FROM ({records}) WHERE item_id <> ''"
    if job.get("leases"):
        leases = f"""SELECT address, toInt64(start) * 1000 AS since, toInt64(end) * 1000 AS until, subscriber
            FROM file('{job["leases"]}', CSVWithNames, 'address String, start DateTime(\\'UTC\\'),
                      end DateTime(\\'UTC\\'), subscriber String')"""
        hits = f"""SELECT lease.subscriber AS imsi, hit.* EXCEPT imsi FROM ({hits}) AS hit
                   ASOF JOIN ({leases}) AS lease ON hit.imsi = lease.address AND hit.start >= lease.since
                   WHERE hit.start < lease.until"""
    if job["consent"].endswith(".csv"):
        listed = f"file('{job['consent']}', CSVWithNames, 'subscriber String, since DateTime(\\'UTC\\')')"
        hits = f"""SELECT hit.* FROM ({hits}) AS hit JOIN {listed} AS listed ON hit.imsi = listed.subscriber
                   WHERE hit.start >= toInt64(listed.since) * 1000"""
    else:
        hits = f"""SELECT hit.* FROM file('{job["consent"]}', LineAsString) AS listed
                   RIGHT SEMI JOIN ({hits}) AS hit ON hit.imsi = listed.line"""
    if job.get("sites"):
        labelled = f"""SELECT imsi, min(hit.start) AS start, store, item_id, category FROM ({hits}) AS hit
                       GROUP BY imsi, store, item_id, category, intDiv(hit.start, 1800000)"""
    else:
        labelled = f"""SELECT imsi, start, hit.store AS store, hit.item_id AS item_id, category
                       FROM file('{job["catalog"]}') AS catalog RIGHT JOIN (SELECT DISTINCT * FROM ({hits})) AS hit
                       ON hit.store = catalog.store AND hit.item_id = catalog.item_id"""
    chdb.query(f"""INSERT INTO FUNCTION file('{job["out"]}', Parquet)
                   SELECT hex(SHA256('{KEY}' || imsi)) AS subscriber, start, store, item_id, category FROM ({labelled})
                   SETTINGS engine_file_truncate_on_insert = 1""")


def _views(job: Job) -> str:
    """A search of the whole line for the stores' domains first spares ClickHouse splitting the others."""
    reading = READINGS[job["format"]]
    domains = [domain for store in job["rules"].values() for domain in store["domains"]] if "rules" in job else SUFFIXES
    if job["format"] == "parquet":
        lines, searched = f"SELECT * FROM file('{job['logs']}/*', Parquet)", "host"
    else:
        lines, searched = f"SELECT line, {reading.split} AS f FROM file('{job['logs']}/*', LineAsString)", "line"
    if not job.get("sites"):
        lines += f" WHERE multiSearchAny({searched}, {domains})"
    return f"""SELECT {reading.subscriber} AS imsi, {reading.start} AS start, {reading.host} AS host,
               {reading.path} AS path FROM ({lines})
               WHERE {reading.only} AND toUInt16OrZero({reading.status}) BETWEEN 1 AND 399
               AND {reading.method} NOT IN ('HEAD', 'OPTIONS')
               AND NOT multiSearchAny({reading.agent}, ['bot', 'crawl', 'spider'])"""


def _items_by_rules(records: str, stores: dict[str, Any]) -> str:
    """With aislemap's own rules: the first that matches wins, a list gives each ID, and a wrapper is opened."""

    def normal(url: str) -> str:
        bare = f"replaceRegexpOne({url}, '(?i)^(https?:)?//([^/:?]*)(:\\\\d+)?', '\\\\2')"
        return f"decodeURLComponent(replaceRegexpAll({bare}, '(?i)%(2F|3F|23|26|3D|25)', '%25\\\\1'))"

    def for_store(name: str, store: dict[str, Any]) -> str:
        found = {}
        for kind, pattern, each in store["rules"]:
            ids = f"extractAll({'url' if each else f'extract(url, {text(pattern)})'}, {text(each or store['id'])})"
            found[f"match(url, {text(pattern)})"] = "[]" if kind in ("none", "wrapper") else ids
        return case(found, "[]")

    store = case({f"match(host, {text(store['host'])})": f"'{name}'" for name, store in stores.items()})
    opened = {
        f"store = '{name}' AND match(written, {text(pattern)})": normal(
            f"decodeURLComponent(extract(written, {text(pattern)}))"
        )
        for name, each in stores.items()
        for kind, pattern, _ in each["rules"]
        if kind == "wrapper"
    }
    urls = f"""SELECT imsi, start, {store} AS store, {normal("path")} AS written, {case(opened, "written")} AS url
               FROM ({records}) WHERE store <> ''"""
    ids = case({f"store = '{name}'": for_store(name, each) for name, each in stores.items()}, "[]")
    return f"SELECT imsi, start, store, upper(arrayJoin({ids})) AS item_id FROM ({urls})"


def polars(job: Job) -> None:
    import polars as pl

    schema = {f"c{n}": pl.String for n in range(job["fields"])}
    shop = pl.scan_csv(f"{job['logs']}/*", separator="|", has_header=False, quote_char=None, schema=schema)
    listed = pl.scan_csv(job["consent"], schema={"subscriber": pl.String, "since": pl.Datetime("ms")})
    store = pl.coalesce(pl.when(pl.col("c28").str.contains(host)).then(pl.lit(name)) for name, host in HOSTS.items())
    item = pl.coalesce(
        pl.when(pl.col("store") == name).then(pl.col("c29")).str.extract(rule) for name, rule in RULES.items()
    )
    hits = (
        shop.filter(pl.col("c28").str.contains(rf"(?:^|\.)(?:{'|'.join(domains for domains, _ in STORES.values())})$"))
        .with_columns(store=store)
        .select("c5", "store", item_id=item, start=pl.col("c14").cast(pl.Int64))
        .drop_nulls("item_id")
        .join(listed, left_on="c5", right_on="subscriber")
        .filter(pl.col("start") >= pl.col("since").dt.epoch("ms"))
        .drop("since")
        .unique()
        .join(pl.scan_parquet(job["catalog"]), on=["store", "item_id"], how="left")
        .collect(engine="streaming")
    )
    subscriber = pl.Series([hashlib.sha256((KEY + imsi).encode()).hexdigest() for imsi in hits["c5"].to_list()])
    hits.with_columns(subscriber=subscriber).drop("c5").write_parquet(job["out"])


def duckdb(job: Job) -> None:
    import duckdb

    columns = {f"c{n}": "VARCHAR" for n in range(job["fields"])}
    store = case({f"regexp_matches(c28, '{host}')": f"'{name}'" for name, host in HOSTS.items()})
    item = case({f"store = '{name}'": f"regexp_extract(c29, '{rule}', 1)" for name, rule in RULES.items()})
    duckdb.sql(f"""
        COPY (
          WITH shop AS (
            SELECT c5, c14, c29, {store} AS store
            FROM read_csv('{job["logs"]}/*', delim='|', quote='', header=false, auto_detect=false, columns={columns})
            WHERE {" OR ".join(f"suffix(c28, '{suffix}')" for suffix in SUFFIXES)}),
          hit AS (SELECT DISTINCT c5, c14::BIGINT AS start, store, {item} AS item_id FROM shop WHERE item_id <> '')
          SELECT sha256('{KEY}' || c5) AS subscriber, start, store, item_id, category
          FROM hit JOIN read_csv('{job["consent"]}', types={{'subscriber': 'VARCHAR'}}) ON c5 = subscriber
          LEFT JOIN '{job["catalog"]}' USING (store, item_id) WHERE start >= epoch_ms(since)
        ) TO '{job["out"]}'""")


def decompressing(job: Job) -> None:
    """No labelling at all: each file is unpacked on a thread of its own, by the fastest library that was tried."""
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path

    def unpack(path: Path) -> None:
        if path.suffix == ".gz":
            from isal import igzip

            content = igzip.open(path)
        else:
            import pyarrow

            content = pyarrow.input_stream(str(path), "zstd")
        block = memoryview(bytearray(1 << 18))
        while content.readinto(block):
            pass

    with ThreadPoolExecutor() as threads:
        list(threads.map(unpack, Path(job["logs"]).iterdir()))


ENGINES = {"ClickHouse": clickhouse, "Polars": polars, "DuckDB": duckdb, "only decompressing": decompressing}

if __name__ == "__main__":
    ENGINES[sys.argv[1]](json.loads(sys.argv[2]))
