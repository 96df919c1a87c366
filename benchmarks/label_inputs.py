"""The synthetic workload, its consent table and leases, and the other shapes of log made from its records."""

import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
from backports import zstd
from isal import igzip

from benchmarks.figures import run
from benchmarks.label_peers import HOSTS
from benchmarks.make_workload import DAY_START_MS

ROWS, SUBSCRIBERS, LEASES_A_DAY = 10_000_000, 200_000, 5
KEPT = Path(__file__).parent.parent / ".scratch" / "workload"
IMSI, START, HOST, URL, AGENT, REFERER = (pl.col(f"c{n}") for n in (5, 14, 28, 29, 30, 32))
IS_STORE = HOST.str.contains("|".join(HOSTS.values()))
Lines = Callable[[pl.DataFrame], pl.DataFrame]


def workload() -> Path:
    """Made once and kept, as it takes minutes."""
    if not (KEPT / "catalog.parquet").exists():
        script = Path(__file__).with_name("make_workload.py")
        run([sys.executable, script, KEPT, "--rows", ROWS, "--subscribers", SUBSCRIBERS])
        pl.read_csv(KEPT / "catalog.tsv", separator="\t", infer_schema=False).write_parquet(KEPT / "catalog.parquet")
    return KEPT


def imsi(number: pl.Expr) -> pl.Expr:
    return pl.format("00101{}", number.cast(pl.String).str.zfill(10))


def address(number: pl.Expr) -> pl.Expr:
    return pl.format("10.{}.{}.{}", number // 65536, number // 256 % 256, number % 256)


ADDRESS = address(IMSI.str.tail(10).cast(pl.Int64))


def write_consent(path: Path) -> Path:
    """Everyone opted in, each at a time of their own before the workload's day."""
    number = pl.int_range(SUBSCRIBERS)
    since = pl.lit(datetime(2026, 1, 1)) + pl.duration(seconds=number * 97)
    pl.select(subscriber=imsi(number), since=since).write_csv(path, datetime_format="%F %T")
    return path


def write_leases(path: Path) -> Path:
    """Each address changes hands several times in the day."""
    number, turn = pl.int_range(SUBSCRIBERS * LEASES_A_DAY) % SUBSCRIBERS, pl.int_range(SUBSCRIBERS * LEASES_A_DAY)
    turn, length = turn // SUBSCRIBERS, timedelta(hours=25) / LEASES_A_DAY
    start = pl.lit(DAY_START_MS - 60_000).cast(pl.Datetime("ms")) + turn * length
    holder = imsi((number + turn) % SUBSCRIBERS)
    leases = pl.select(address=address(number), start=start, end=start + length, subscriber=holder)
    leases.write_csv(path, datetime_format="%F %T")
    return path


def parts() -> Iterator[pl.DataFrame]:
    schema = {f"c{n}": pl.String for n in range(38)}
    for part in sorted((workload() / "dpi").iterdir()):
        yield pl.read_csv(part, separator="|", has_header=False, quote_char=None, schema=schema).fill_null("")


def write_logs(
    folder: Path, tables: Iterable[pl.DataFrame], files: int = 4, header: str = "", packing: str = ""
) -> None:
    """From the workload's four parts."""
    folder.mkdir()
    for number, table in enumerate(tables):
        for piece, rows in enumerate(table.iter_slices(-(-table.height // max(files // 4, 1)))):
            path = folder / f"{number if files > 1 else 0}-{piece}.log{packing}"
            if packing == ".parquet":
                rows.write_parquet(path)
                continue
            with {"": open, ".gz": igzip.open, ".zst": zstd.open}[packing](path, "ab") as file:
                file.write(header.encode())
                for batch in rows.iter_slices(200_000):
                    file.write(batch.write_csv(separator="|", include_header=False, quote_style="never").encode())


def with_store_share(share: float) -> Lines:
    def lines(records: pl.DataFrame) -> pl.DataFrame:
        count = round(records.height * share)
        store = records.filter(IS_STORE).sample(count, with_replacement=True, seed=1)
        other = records.filter(~IS_STORE).sample(records.height - count, with_replacement=True, seed=1)
        # Each keeps a subscriber and a time of its own, or most would be duplicates.
        mixed = pl.concat([store, other]).sample(fraction=1, shuffle=True, seed=1)
        return mixed.with_columns(records.select("c5", "c14", "c15"))

    return lines


def with_urls(urls: list[str]) -> Lines:
    def lines(records: pl.DataFrame) -> pl.DataFrame:
        real = pl.Series(urls).sample(records.height, with_replacement=True, shuffle=True, seed=1)
        # A parameter of its own makes each URL distinct, as tracking does.
        own = pl.lit(real) + pl.when(real.str.contains(r"\?")).then("&_=" + pl.col("c11")).otherwise(pl.lit(""))
        host = real.str.extract("^(?:https?:)?(?://)?([^/]*)")
        return records.with_columns(
            c28=pl.when(IS_STORE).then(host).otherwise(HOST), c29=pl.when(IS_STORE).then(own).otherwise(URL)
        )

    return lines


def wide(records: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(pl.col(f"c{(16, 24, 25, 36)[n % 4]}").alias(f"c{n}") for n in range(38, 126))


def by_address(records: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(c5=ADDRESS)
