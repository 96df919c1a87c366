"""The whole `aislemap label` command on 10 million records, with default settings, all twelve stores and every privacy
rule on, beside the same job in other engines (`benchmarks/label_peers.py`). Each time is the best of three runs, taken
in turn, with the input in the page cache; a peer over three times as slow as the best runs once. The first row's events
are compared with the workload's truth, and most other rows' counts with ClickHouse's. 6% of the records go to a store
and the catalogue has a million items, unless a row says otherwise. Memory is the peak resident size, with mapped files.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import label_inputs as inputs
from benchmarks.figures import AISLEMAP, Figure, aislemap, beside, duration, timed

PEERS = str(Path(__file__).with_name("label_peers.py"))
BOTH = ("ClickHouse", "Polars")


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.work = scratch, inputs.workload()
        self.base, self.home = scratch / "base", scratch / "home"
        self.catalog = self.work / "catalog.parquet"

    def compare(
        self,
        what: str,
        logs: Path,
        peers: Sequence[str] = BOTH,
        layout: object = None,
        same_events: bool = True,
        **job: object,
    ) -> Figure:
        out = self.scratch / "peer.parquet"
        job = {"format": "dpi", "fields": 38, "logs": logs, "catalog": self.catalog, "out": out, **job}
        call = [AISLEMAP, "label", logs, "--layout", layout or self.work / "layout.toml"]
        call += ["--consent", job.get("consent", "all"), *["--sites"] * ("sites" in job)]
        commands = {name: [sys.executable, PEERS, name, json.dumps(job, default=str)] for name in reversed(peers)}
        os.sync()
        subprocess.run(["cat", *logs.iterdir()], stdout=subprocess.DEVNULL, check=True)
        seconds, memory = dict.fromkeys(["aislemap", *peers], float("inf")), 0
        for _ in range(3):
            shutil.rmtree(self.home, ignore_errors=True)
            shutil.copytree(self.base, self.home, copy_function=os.link)
            for name, command in {**commands, "aislemap": call}.items():
                if name != "aislemap" and float("inf") > seconds[name] > 3 * min(seconds[peer] for peer in peers):
                    continue
                taken, peak = measured(command, self.home)
                seconds[name] = min(seconds[name], taken)
            memory = max(memory, peak)
        theirs = pl.scan_parquet(out).filter(pl.col("category") != "").select(pl.len()).collect().item()
        ours = self.events().select(pl.len()).collect().item()
        assert ours == theirs or not same_events, f"{what}: {ours} events, where the peer has {theirs}"
        figure = beside(what, seconds.pop("aislemap"), seconds)
        return figure._replace(ours=f"{figure.ours}, {memory:,} MB")

    def variant(
        self, what: str, lines: inputs.Lines, files: int = 4, header: str = "", packing: str = "", **options: Any
    ) -> Figure:
        logs = self.scratch / "logs"
        inputs.write_logs(logs, lines, files, header, packing)
        try:
            return self.compare(what, logs, **options)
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


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bench = Bench(scratch)
    work, dpi = bench.work, bench.work / "dpi"
    aislemap(bench.base, "extract", "item.jd.com/100001.html")
    imported = timed(lambda: aislemap(bench.base, "catalog", "import", work / "catalog.tsv"))

    yield bench.compare("**38 fields in four files, 4.3 GB**", dpi, (*BOTH, "DuckDB"))
    bench.check_truth()
    for share in (0.01, 0.5, 1):
        yield bench.variant(f"{share:.0%} store traffic", inputs.with_store_share(share))
    urls = pl.read_csv(data / "urls" / "urls.tsv", separator="\t", quote_char=None)["url"].to_list()
    yield bench.variant(
        "158 real URL shapes (the peer misses most)", inputs.with_urls(urls), peers=BOTH[:1], same_events=False
    )
    (scratch / "wide.toml").write_text((work / "layout.toml").read_text().replace("38", "126"))
    yield bench.variant("126 fields", inputs.wide, layout=scratch / "wide.toml", fields=126)
    yield bench.variant("gzip", inputs.as_they_are, packing=".gz", peers=BOTH[:1])
    yield bench.variant("zstd", inputs.as_they_are, packing=".zst", peers=BOTH[:1])
    header = "\t".join(["#fields", *inputs.ZEEK_FIELDS.split()]) + "\n"
    yield bench.variant("Zeek", inputs.zeek, header=header, layout="zeek", format="zeek", peers=BOTH[:1])
    yield bench.variant("Suricata EVE", inputs.eve, layout="eve", format="eve", peers=BOTH[:1])
    yield bench.variant("Squid", inputs.squid, layout="squid", format="squid", peers=BOTH[:1])
    yield bench.variant("One file", inputs.as_they_are, files=1)
    yield bench.variant("10,000 files", inputs.as_they_are, files=10_000)

    consent = scratch / "consent.txt"
    imsis = pl.format("00101{}", (pl.int_range(10_000_000) * 2).cast(pl.String).str.zfill(10))
    pl.select(imsis.shuffle(1)).write_csv(consent, include_header=False)
    yield bench.compare("A consent list of 10 million", dpi, BOTH[:1], consent=consent)

    sites = pl.select(
        domain=pl.format("site{}.example", pl.int_range(0, 20_000, 10)), category=pl.lit("图书 > 科技 > 计算机")
    )
    sites.write_parquet(scratch / "sites.parquet")
    sites.select("domain").write_csv(scratch / "sites.txt", include_header=False)
    aislemap(bench.base, "sites", "import", scratch / "sites.txt", "--category", sites["category"][0])
    what = "`--sites`: hosts alone, a tenth of them categorised"
    yield bench.variant(what, inputs.hosts_only, peers=BOTH[:1], sites=scratch / "sites.parquet")

    items, larger = pl.scan_parquet(bench.catalog), scratch / "larger.parquet"
    copies = (items.with_columns(pl.col("item_id") + f"{copy:03d}") for copy in range(19))
    pl.concat([items, *copies]).sink_parquet(larger)
    bench.base, bench.catalog = scratch / "larger", larger
    imported_larger, memory = measured([AISLEMAP, "catalog", "import", larger], bench.base)
    yield bench.compare("A catalogue of 20 million", dpi, same_events=False)

    yield Figure("`catalog import`, 1 million items from TSV", duration(imported))
    yield Figure("`catalog import`, 20 million from Parquet", f"{duration(imported_larger)}, {memory:,} MB")
    yield Figure("`events export`, 233,000 events", duration(timed(lambda: aislemap(bench.home, "events", "export"))))
    for what, call in (("`--help`", ["--help"]), ("`extract`, one URL", ["extract", urls[0]])):
        yield Figure(what, duration(timed(lambda call=call: aislemap(bench.home, *call), 5)))
    many = "\n".join(urls * 6330)
    yield Figure("`extract`, 1 million URLs", duration(timed(lambda: aislemap(bench.home, "extract", stdin=many))))
