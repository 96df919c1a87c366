"""The whole `aislemap label` command on 10 million records, with default settings, all twelve stores, a consent table
with a time for each of 200,000 subscribers, and duplicates dropped, beside the same job in other engines
(`benchmarks/label_peers.py`). Each time is the best of two runs (five in the first row), taken in turn, with the input
in the page cache; a peer over three times as slow as the best runs once. The first row's events are compared with the
workload's truth, and the other rows' counts with ClickHouse's. 6% of the records go to a store and the catalogue has a
million items, unless a row says otherwise. Memory is the peak resident size, with mapped files.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import label_inputs as inputs
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed

PEERS = str(Path(__file__).with_name("label_peers.py"))
CLICKHOUSE = ("ClickHouse",)


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.work = scratch, inputs.workload()
        self.base, self.home = scratch / "base", scratch / "home"
        self.catalog, self.consent = self.work / "catalog.parquet", inputs.write_consent(scratch / "consent.csv")

    def import_catalog(self) -> float:
        aislemap(self.base, "extract", "item.jd.com/100001.html")  # compiles the kernel, if nothing has yet
        return timed(lambda: aislemap(self.base, "catalog", "import", self.work / "catalog.tsv"))

    def compare(
        self,
        what: str,
        logs: Path,
        peers: Sequence[str] = CLICKHOUSE,
        layout: object = None,
        same_events: bool = True,
        runs: int = 2,
        **job: object,
    ) -> Figure:
        out = self.scratch / "peer.parquet"
        usual = {"format": "dpi", "fields": 38, "catalog": self.catalog, "consent": self.consent}
        job = {**usual, "logs": logs, "out": out, **job}
        call = [AISLEMAP, "label", logs, "--layout", layout or self.work / "layout.toml", "--timezone", "UTC"]
        call += ["--consent", job["consent"], "--leases", job.get("leases", "fixed"), *["--sites"] * ("sites" in job)]
        commands = {name: [sys.executable, PEERS, name, json.dumps(job, default=str)] for name in reversed(peers)}
        os.sync()
        seconds, memory = dict.fromkeys(["aislemap", *peers], float("inf")), 0
        for _ in range(runs):
            shutil.rmtree(self.home, ignore_errors=True)
            shutil.copytree(self.base, self.home)
            for name, command in {**commands, "aislemap": call}.items():
                if name != "aislemap" and float("inf") > seconds[name] > 3 * min(seconds[peer] for peer in peers):
                    continue
                taken, peak = measured(command, self.home)
                seconds[name] = min(seconds[name], taken)
            memory = max(memory, peak)
        theirs = pl.scan_parquet(out).filter(pl.col("category") != "").select(pl.len()).collect().item()
        ours = self.events().select(pl.len()).collect().item() if any(self.home.glob("events/*/*")) else 0
        assert ours == theirs or not same_events, f"{what}: {ours} events, where the peer has {theirs}"
        what += "" if ours == theirs else f" ({ours:,} events; the peer has {theirs:,})"
        figure = beside(what, seconds.pop("aislemap"), seconds)
        return figure._replace(ours=f"{figure.ours}, {memory:,} MB")

    def variant(
        self, what: str, tables: Iterable[pl.DataFrame], files: int = 4, header: str = "", packing: str = "", **job: Any
    ) -> Figure:
        logs = self.scratch / "logs"
        inputs.write_logs(logs, tables, files, header, packing)
        try:
            return self.compare(what, logs, **job)
        finally:
            shutil.rmtree(logs)

    def events(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.home / "events")

    def check_truth(self) -> None:
        truth = pl.read_csv(self.work / "truth.tsv", separator="\t", infer_schema=False).drop_nulls("category")
        ours = self.events().select(pl.col("start").dt.epoch("ms").cast(pl.String), "store", "item_id", "label")
        assert sorted(ours.collect().rows()) == sorted(truth.drop("imsi").rows())


def measured(command: Sequence[object], home: Path) -> tuple[float, int]:
    """Wall seconds and peak megabytes. GNU time keeps this process's own size out of the child's peak."""
    started = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *map(str, command)],
        env={**os.environ, "AISLEMAP_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started, int(done.stderr.split()[-1]) // 1024


def real_urls(data: Path) -> list[str]:
    return pl.read_csv(data / "urls" / "urls.tsv", separator="\t", quote_char=None)["url"].to_list()


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bench = Bench(scratch)
    dpi, imported = bench.work / "dpi", bench.import_catalog()
    subprocess.run(["cat", *dpi.iterdir()], stdout=subprocess.DEVNULL, check=True)
    yield bench.compare("**38 fields in four files, 4.3 GB**", dpi, (*CLICKHOUSE, "Polars", "DuckDB"), runs=5)
    bench.check_truth()
    yield Figure("`events export`, 233,000 events", duration(timed(lambda: aislemap(bench.home, "events", "export"))))
    dry_run = ["label", dpi, "--layout", bench.work / "layout.toml", "--dry-run"]
    yield Figure("`label --dry-run` on the same", duration(timed(lambda: aislemap(bench.home, *dry_run), 3)))
    leases = inputs.write_leases(scratch / "leases.csv")
    yield bench.variant(
        "The same by address, with a million leases", map(inputs.by_address, inputs.parts()), leases=leases
    )
    yield bench.variant("100 records", [next(inputs.parts()).head(100)], files=1)

    consent = scratch / "consent.txt"
    pl.select(inputs.imsi(pl.int_range(10_000_000) * 2).shuffle(1)).write_csv(consent, include_header=False)
    yield bench.compare("A consent list of 10 million", dpi, consent=consent)

    items, larger = pl.scan_parquet(bench.catalog), scratch / "larger.parquet"
    copies = (items.with_columns(store=pl.format(f"{{}}{copy}", "store")) for copy in range(19))
    pl.concat([items, *copies]).sink_parquet(larger)
    bench.base, bench.catalog = scratch / "larger", larger
    imported_larger, memory = measured([AISLEMAP, "catalog", "import", larger], bench.base)
    yield bench.compare("A catalogue of 20 million, in 120 stores", dpi)

    yield Figure("`catalog import`, 1 million items from TSV", duration(imported))
    yield Figure("`catalog import`, 20 million from Parquet", f"{duration(imported_larger)}, {memory:,} MB")
    urls = real_urls(data)
    for what, call in (("`--help`", ["--help"]), ("`extract`, one URL", ["extract", urls[0]])):
        yield Figure(what, duration(timed(lambda call=call: aislemap(bench.home, *call), 5)))
    many = "\n".join(urls * 6330)
    yield Figure("`extract`, 1 million URLs", duration(timed(lambda: aislemap(bench.home, "extract", stdin=many))))
