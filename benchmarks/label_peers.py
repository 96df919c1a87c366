"""The labelling job in each engine that a user could pick instead: `label_peers.py ENGINE JOB.json`.

The peers get only the rules that the synthetic workload needs, hash without HMAC, and count no outcomes.
"""

import hashlib
import json
import sys
from typing import Any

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

# For each format: what follows a host, how a line splits, and its subscriber, time, host and URL.
CLICKHOUSE_FORMATS = {
    "dpi": ("|", "splitByChar('|', line, 31)", "f[6]", "toInt64(f[15])", "f[29]", "f[30]"),
    "zeek": ("\t", "splitByChar('\\t', line, 11)", "f[3]", "toFloat64OrZero(f[1])", "f[9]", "concat(f[9], f[10])"),
    "squid": (
        "/",
        "splitByWhitespace(line, 8)",
        "f[3]",
        "toFloat64(f[1]) - toInt64(f[2]) / 1000",
        "domain(f[7])",
        "f[7]",
    ),
    "eve": (
        '"',
        "line",
        "simpleJSONExtractString(f, 'src_ip')",
        "parseDateTime64BestEffort(simpleJSONExtractString(f, 'timestamp'), 6)",
        "if(simpleJSONExtractString(f, 'event_type') = 'http', simpleJSONExtractString(f, 'hostname'), '')",
        "concat(simpleJSONExtractString(f, 'hostname'), simpleJSONExtractString(f, 'url'))",
    ),
}


def case(branches: dict[str, str]) -> str:
    return "CASE " + " ".join(f"WHEN {when} THEN {then}" for when, then in branches.items()) + " END"


def clickhouse(job: dict[str, Any]) -> None:
    import chdb

    def text(pattern: str) -> str:
        return "'" + pattern.replace("\\", "\\\\") + "'"

    after, split, imsi, start, host, url = CLICKHOUSE_FORMATS[job["format"]]
    needles = [suffix + after for suffix in SUFFIXES]
    lines = f"SELECT {split} AS f FROM file('{job['logs']}/*', LineAsString)"
    if not job.get("sites"):
        lines += f" WHERE multiSearchAny(line, {needles})"
    records = f"SELECT {imsi} AS imsi, {start} AS start, {host} AS host, {url} AS url FROM ({lines})"
    store = case({f"match(host, {text(pattern)})": f"'{name}'" for name, pattern in HOSTS.items()})
    item = case({f"store = '{name}'": f"extract(url, {text(rule)})" for name, rule in RULES.items()})
    hits = f"""SELECT imsi, start, assumeNotNull({store}) AS store, assumeNotNull({item}) AS item_id
               FROM ({records}) WHERE item_id <> ''"""
    if job.get("consent"):
        hits = f"""SELECT hit.* FROM file('{job["consent"]}', LineAsString) AS listed
                   RIGHT SEMI JOIN ({hits}) AS hit ON hit.imsi = listed.line"""
    labelled = f"""SELECT imsi, start, hit.store AS store, hit.item_id AS item_id, category
                   FROM file('{job["catalog"]}') AS catalog RIGHT JOIN ({hits}) AS hit
                   ON hit.store = catalog.store AND hit.item_id = catalog.item_id"""
    if job.get("sites"):
        labelled = f"""SELECT imsi, start, domain AS store, '' AS item_id, category FROM ({records}) AS record
                       JOIN file('{job["sites"]}') AS site ON cutToFirstSignificantSubdomain(host) = site.domain
                       WHERE url = ''"""
    chdb.query(f"""INSERT INTO FUNCTION file('{job["out"]}', Parquet)
                   SELECT hex(SHA256('{KEY}' || imsi)) AS subscriber, start, store, item_id, category FROM ({labelled})
                   SETTINGS engine_file_truncate_on_insert = 1""")


def polars(job: dict[str, Any]) -> None:
    import polars as pl

    schema = {f"c{n}": pl.String for n in range(job["fields"])}
    shop = pl.scan_csv(f"{job['logs']}/*", separator="|", has_header=False, quote_char=None, schema=schema)
    store = pl.coalesce(pl.when(pl.col("c28").str.contains(host)).then(pl.lit(name)) for name, host in HOSTS.items())
    item = pl.coalesce(
        pl.when(pl.col("store") == name).then(pl.col("c29")).str.extract(rule) for name, rule in RULES.items()
    )
    hits = (
        shop.filter(pl.col("c28").str.contains(rf"(?:^|\.)(?:{'|'.join(domains for domains, _ in STORES.values())})$"))
        .with_columns(store=store)
        .select("c5", "store", item_id=item, start=pl.col("c14").cast(pl.Int64))
        .drop_nulls("item_id")
        .join(pl.scan_parquet(job["catalog"]), on=["store", "item_id"], how="left")
        .collect(engine="streaming")
    )
    subscriber = pl.Series([hashlib.sha256((KEY + imsi).encode()).hexdigest() for imsi in hits["c5"].to_list()])
    hits.with_columns(subscriber=subscriber).drop("c5").write_parquet(job["out"])


def duckdb(job: dict[str, Any]) -> None:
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
          hit AS (SELECT c5, c14, store, {item} AS item_id FROM shop)
          SELECT sha256('{KEY}' || c5) AS subscriber, c14::BIGINT AS start, store, item_id, category
          FROM hit LEFT JOIN '{job["catalog"]}' USING (store, item_id) WHERE item_id <> ''
        ) TO '{job["out"]}'""")


if __name__ == "__main__":
    {"ClickHouse": clickhouse, "Polars": polars, "DuckDB": duckdb}[sys.argv[1]](json.loads(sys.argv[2]))
