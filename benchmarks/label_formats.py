"""`aislemap label` as in the part `label`, on the same 10 million requests as each program would log them. Subscribers
are addresses, which a million leases give to people. A twentieth of the requests fail and a fiftieth are a crawler's.
With `--sites`, half of the hosts are on the starter list; ClickHouse only joins them to it and keeps one record for
each half hour, while aislemap also tells visits from background requests.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from aislemap import Client
from aislemap.sites.directory import starter_sites
from benchmarks import label_inputs as inputs
from benchmarks.figures import Figure, aislemap, duration, timed
from benchmarks.label import Bench
from benchmarks.servers import served

TIME, SECONDS = pl.col("time"), pl.col("time").dt.strftime("%s%.3f")
ZEEK_START = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p"
ZEEK_HTTP = f"{ZEEK_START} trans_depth method host uri referrer user_agent response_body_len status_code"
CLOUDFRONT = (
    "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status"
    " cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header\n"
)
NGINX = """$host $remote_addr - $remote_user [$time_local] "$request" $status $bytes_sent "$a" "$http_user_agent\""""


def requests(records: pl.DataFrame) -> pl.DataFrame:
    chance = pl.col("c11").cast(pl.Int64) % 100
    return records.select(
        time=inputs.START.cast(pl.Int64).cast(pl.Datetime("ms", "UTC")),
        subscriber=inputs.ADDRESS,
        method=pl.lit("GET"),
        host=inputs.HOST,
        path=inputs.URL.str.replace("^http://[^/]*", ""),
        status=pl.when(chance < 5).then(404).otherwise(200),
        bytes=pl.col("c23").cast(pl.Int64),
        agent=pl.when(chance >= 98).then(pl.lit("Mozilla/5.0 (compatible; Googlebot/2.1)")).otherwise(inputs.AGENT),
        referer=inputs.REFERER.replace("", "-"),
        id="c3",
    )


def zeek_header(fields: str) -> str:
    return "\t".join(["#fields", *fields.split()]) + "\n"


def zeek(*more: object) -> pl.Expr:
    start = pl.format("{}\tC{}\t{}\t1673\t192.0.2.1\t80", SECONDS, pl.col("id").str.head(17), "subscriber")
    return pl.concat_str(start, *more, separator="\t")


def lines() -> dict[str, pl.Expr]:
    """By the peer's name for each format."""
    iso, (stem, query) = TIME.dt.strftime("%FT%T%.6f"), (pl.col("path").str.splitn("?", 2).struct[n] for n in (0, 1))
    http = pl.struct(
        "status", hostname="host", url="path", http_user_agent="agent", http_method="method", length="bytes"
    )
    return {
        "combined": pl.format(
            '{} {} - - [{}] "GET {} HTTP/1.1" {} {} "{}" "{}"',
            "host", "subscriber", TIME.dt.strftime("%d/%b/%Y:%T +0000"), "path", "status", "bytes", "referer", "agent",
        ),
        "w3c": pl.format(
            "{}\tFRA2\t{}\t{}\tGET\td1.cloudfront.net\t{}\t{}\t{}\t{}\t{}\t-\tHit\t{}\t{}",
            TIME.dt.strftime("%F\t%T"), "bytes", "subscriber", stem, "status", "referer",
            pl.col("agent").str.replace_all(" ", "%20"), query.fill_null("-"), "id", "host",
        ),
        "alb": pl.format(
            'h2 {}Z app/lb/50dc6c495c0c9188 {}:2817 10.0.0.1:80 0.000 0.001 0.000 {} {} 34 {} "GET https://{}:443{}'
            ' HTTP/2.0" "{}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:tg "Root=1-{}" "{}" "-" 0',
            iso, "subscriber", "status", "status", "bytes", "host", "path", "agent", "id", "host",
        ),
        "cloudflare": pl.struct(
            ClientIP="subscriber", ClientRequestHost="host", ClientRequestMethod="method",
            ClientRequestReferer="referer", ClientRequestURI="path", ClientRequestUserAgent="agent",
            EdgeResponseBytes="bytes", EdgeResponseStatus="status", EdgeStartTimestamp=TIME.dt.strftime("%FT%TZ"),
            RayID="id",
        ).struct.json_encode(),
        "zeek": zeek(1, "method", "host", "path", "referer", "agent", "bytes", "status"),
        "ssl": zeek(pl.lit("TLSv13"), "host", pl.lit("F\tT")),
        "eve": pl.struct(
            timestamp=iso + "+0000", flow_id="id", event_type=pl.lit("http"), src_ip="subscriber", dest_port=80,
            http=http,
        ).struct.json_encode(),
        "squid": pl.format(
            "{}     42 {} TCP_MISS/{} {} GET http://{}{} - HIER_DIRECT/192.0.2.1 text/html",
            SECONDS, "subscriber", "status", "bytes", "host", "path",
        ),
        "dnsmasq": pl.format("{} dnsmasq[4]: query[A] {} from {}", TIME.dt.strftime("%b %e %T"), "host", "subscriber"),
    }  # fmt: skip


def small_runs(bench: Bench, log: pl.DataFrame) -> Iterator[Figure]:
    path, what = bench.scratch / "access.log", f"{log.height:,} records by a pasted `log_format`"
    log.write_csv(path, include_header=False, quote_style="never")
    embedded, remote = (shutil.copytree(bench.base, bench.scratch / name) for name in ("embedded", "served"))
    seconds = timed(lambda: aislemap(embedded, "label", path, "--layout", NGINX, "--consent", "all"))
    yield Figure(f"{what}, CLI", duration(seconds))
    with served(remote, bench.scratch) as server, Client(server.endpoint) as client:
        seconds = timed(lambda: client.runs.label([str(path)], NGINX, "all"))
    yield Figure(f"{what}, client over gRPC", duration(seconds))


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bench, line = Bench(scratch), lines()
    bench.import_catalog()
    tables, leases = list(map(requests, inputs.parts())), inputs.write_leases(scratch / "leases.csv")

    def variant(what: str, name: str, layout: str = "", **options: object) -> Figure:
        logs = (table.select(line[name]) if name in line else table for table in tables)
        return bench.variant(what, logs, layout=layout or name, format=name, leases=leases, **options)

    yield variant("nginx or Apache, `combined`", "combined")
    yield variant("The same by a pasted `log_format`", "combined", NGINX)
    yield variant("CloudFront, `w3c`", "w3c", header=CLOUDFRONT)
    yield variant("`alb`", "alb")
    yield variant("`cloudflare`", "cloudflare")
    yield variant("`zeek`", "zeek", header=zeek_header(ZEEK_HTTP))
    yield variant("`eve`", "eve")
    yield variant("`squid`", "squid")
    yield variant("`dnsmasq`, which names no item", "dnsmasq")
    yield variant("Parquet", "parquet", packing=".parquet")
    yield from small_runs(bench, tables[0].head(10_000).select(line["combined"]))

    sites = starter_sites().drop_nulls("category").select("domain", pl.col("category").cast(pl.String))
    sites.write_parquet(scratch / "sites.parquet")
    number = pl.col("host").str.extract(r"site(\d+)").cast(pl.Int64)
    listed = pl.when(number % 2 == 0).then("www." + pl.lit(sites["domain"]).gather(number % sites.height))
    tables = [table.with_columns(host=listed.otherwise("host")) for table in tables]
    first_run = ["--layout", "parquet", "--consent", "all", "--sites"]  # puts the starter categories in the tree
    tables[0].head(1).write_parquet(scratch / "first.parquet")
    aislemap(bench.base, "label", scratch / "first.parquet", *first_run)
    by_site = {"sites": scratch / "sites.parquet", "same_events": False}
    header = zeek_header(f"{ZEEK_START} version server_name resumed established")
    yield variant("Zeek's ssl.log with `--sites`", "ssl", "zeek", header=header, **by_site)
    yield variant("`dnsmasq` with `--sites`", "dnsmasq", **by_site)
