"""The synthetic workload, and the other shapes of log made from its records."""

import sys
from collections.abc import Callable
from pathlib import Path

import polars as pl
from backports import zstd
from isal import igzip

from benchmarks.figures import run
from benchmarks.label_peers import HOSTS

ROWS = 10_000_000
KEPT = Path(__file__).parent.parent / ".scratch" / "workload"
IMSI, START, HOST, URL, AGENT, REFERER = (pl.col(f"c{n}") for n in (5, 14, 28, 29, 30, 32))
IS_STORE = HOST.str.contains("|".join(HOSTS.values()))
PATH = URL.str.replace("^http://[^/]*", "")
SECONDS = START.str.replace(r"(\d{3})$", ".$1")
ZEEK_FIELDS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p trans_depth method host uri referrer user_agent status"
Lines = Callable[[pl.DataFrame], pl.DataFrame]


def workload() -> Path:
    """Made once and kept, as it takes minutes."""
    if not (KEPT / "catalog.parquet").exists():
        run([sys.executable, Path(__file__).with_name("make_workload.py"), KEPT, "--rows", ROWS])
        pl.read_csv(KEPT / "catalog.tsv", separator="\t", infer_schema=False).write_parquet(KEPT / "catalog.parquet")
    return KEPT


def write_logs(folder: Path, lines: Lines, files: int = 4, header: str = "", packing: str = "") -> None:
    folder.mkdir()
    parts = sorted((workload() / "dpi").iterdir())
    schema = {f"c{n}": pl.String for n in range(38)}
    for number, part in enumerate(parts):
        records = pl.read_csv(part, separator="|", has_header=False, quote_char=None, schema=schema).fill_null("")
        text = lines(records)
        for piece, rows in enumerate(text.iter_slices(-(-text.height // max(files // len(parts), 1)))):
            path = folder / f"{number if files > 1 else 0}-{piece}.log{packing}"
            with {"": open, ".gz": igzip.open, ".zst": zstd.open}[packing](path, "ab") as file:
                file.write(header.encode())
                for batch in rows.iter_slices(200_000):
                    file.write(batch.write_csv(separator="|", include_header=False, quote_style="never").encode())


def as_they_are(records: pl.DataFrame) -> pl.DataFrame:
    return records


def with_store_share(share: float) -> Lines:
    def lines(records: pl.DataFrame) -> pl.DataFrame:
        count = round(records.height * share)
        store = records.filter(IS_STORE).sample(count, with_replacement=True, seed=1)
        other = records.filter(~IS_STORE).sample(records.height - count, with_replacement=True, seed=1)
        return pl.concat([store, other]).sort(START)

    return lines


def with_urls(urls: list[str]) -> Lines:
    def lines(records: pl.DataFrame) -> pl.DataFrame:
        real = pl.Series(urls).sample(records.height, with_replacement=True, shuffle=True, seed=1)
        host = real.str.extract("^(?:https?:)?(?://)?([^/]*)")
        return records.with_columns(
            c28=pl.when(IS_STORE).then(host).otherwise(HOST), c29=pl.when(IS_STORE).then(real).otherwise(URL)
        )

    return lines


def wide(records: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(pl.col(f"c{(16, 24, 25, 36)[n % 4]}").alias(f"c{n}") for n in range(38, 126))


def hosts_only(records: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(c29=pl.lit(""), c32=pl.lit(""))


def zeek(records: pl.DataFrame) -> pl.DataFrame:
    line = "{}\tC{}\t{}\t1673\t192.0.2.1\t80\t1\tGET\t{}\t{}\t{}\t{}\t200"
    return records.select(pl.format(line, SECONDS, "c3", IMSI, HOST, PATH, REFERER, AGENT))


def squid(records: pl.DataFrame) -> pl.DataFrame:
    line = "{}    {} {} TCP_MISS/200 {} GET {} - HIER_DIRECT/192.0.2.1 text/html"
    return records.select(pl.format(line, SECONDS, "c17", IMSI, "c23", URL))


def eve(records: pl.DataFrame) -> pl.DataFrame:
    time = START.cast(pl.Int64).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")
    http = pl.struct(hostname=HOST, url=PATH, http_user_agent=AGENT, http_refer=REFERER, status=200, length="c23")
    event = pl.struct(
        timestamp=time, flow_id="c11", event_type=pl.lit("http"), src_ip=IMSI, dest_ip="c20", dest_port=80, http=http
    )
    return records.select(event.struct.json_encode())
