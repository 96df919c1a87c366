"""The services over gRPC on loopback, beside the same work embedded: one `aislemap serve` process, which shares the
machine's cores with its caller. Labelling is the whole command on 10 million records, the best of two runs taken in
turn. The rows of calls a second are `make load-test`'s, from ghz with 8 callers; a batch has 100 records, and a stream
two batches. The empty handler is grpcio's threaded server, as its asyncio server is no faster;
it checks no caller and counts nothing. Those rows are the best of three runs taken in turn.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from aislemap import Client
from aislemap.settings import Settings
from aislemap_app.wiring.extractor import embedded_extractor
from aislemap_app.wiring.labeler import embedded_labeler
from benchmarks import load
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.label_inputs import workload
from benchmarks.servers import Served, served, without_own_settings

SINGLE_CALLS = 6000


def labelling(server: Served, home: Path, scratch: Path) -> Iterator[Figure]:
    command = ["label", workload() / "dpi", "--layout", workload() / "layout.toml", "--consent", "all", "--json"]
    ways = {
        "embedded": partial(aislemap, home, *command),
        "the caller drives": partial(aislemap, home, *command, "--engine", "grpc", env=server.env),
        "as a job": partial(aislemap, scratch / "operator", *command, env=server.env),
    }
    seconds, outputs = dict.fromkeys(ways, float("inf")), []
    for _ in range(2):
        for name, way in ways.items():
            seconds[name] = min(seconds[name], timed(lambda way=way: outputs.append(way())))
            aislemap(home, "events", "revert", json.loads(outputs[-1])["run"])
    assert len({json.loads(output)["events_added"] for output in outputs}) == 1
    embedded = seconds.pop("embedded")
    for name, taken in seconds.items():
        ours = f"{duration(taken)}, {embedded / taken:.0%} of the embedded throughput"
        yield Figure(f"Label through gRPC: {name}", ours, f"embedded {duration(embedded)}")


def bulk_calls(server: Served, home: Path) -> Iterator[Figure]:
    item_ids = pl.read_parquet(workload() / "catalog.parquet").filter(store="jd")["item_id"]
    extractor, labeler = embedded_extractor(Settings(home)), embedded_labeler(Settings(home))
    with Client(server.endpoint) as client:
        for count in (100_000, 1_000_000):
            wanted = item_ids.sample(count, with_replacement=True, seed=1)
            urls = ("https://item.jd.com/" + wanted + ".html").to_list()
            for what, remote, local, arguments in (
                (f"Extract {count:,} URLs", client.extractor.extract, extractor.extract, [urls]),
                (f"Look {count:,} items up", client.labeler.look_up, labeler.look_up, ["jd", wanted]),
            ):
                theirs = {"embedded": timed(partial(local, *arguments), 2)}
                yield beside(f"{what}, Python client", timed(partial(remote, *arguments), 2), theirs)._replace(
                    ratio=None
                )


def single_calls(server: Served) -> Iterator[Figure]:
    def rate(called: Served, call: str) -> tuple[float, float]:
        """Calls a second, and the server's CPU microseconds for each."""
        before, done = called.cpu_seconds(), load.drive(called, call, SINGLE_CALLS, 8)
        return done.per_second, 1e6 * (called.cpu_seconds() - before) / done.codes.total()

    get_label, extract_url = "LabelerService/GetLabel", "ExtractorService/ExtractUrl"
    command = [sys.executable, "-m", "benchmarks.empty_server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            empty = Served(process.stdout.readline().strip(), "", process.pid)
            turns = [(rate(empty, get_label), rate(server, get_label), rate(server, extract_url)) for _ in range(3)]
        finally:
            process.terminate()
    ceiling, *ours = map(max, zip(*turns, strict=True))
    shown = "{:,.0f} a second, {:.0f} µs of CPU each".format
    for call, best in zip((get_label, extract_url), ours, strict=True):
        peer = f"an empty handler {shown(*ceiling)}"
        yield Figure(f"`{call}`, {SINGLE_CALLS:,} calls", shown(*best), peer, best[0] / ceiling[0])


def under_load(folder: Path) -> Iterator[Figure]:
    folder.mkdir()
    with served(folder / "home", folder) as server:
        load.seed(server, folder)
        for each in load.each_service(server, calls=1000, concurrency=8, seconds=1.5):
            figures = f"{each.per_second:,.0f} a second, p50 {each.p50_ms:.1f} ms, p99 {each.p99_ms:.1f} ms"
            yield Figure(f"`{each.call}`", f"{figures}, {each.errors} errors")
        yield from single_calls(server)
    during, probe_ms, after = load.overload(folder / "home", folder, calls=3000)
    refused = during.codes["ResourceExhausted"] / during.codes.total()
    yield Figure(
        "Overload: 64 callers, 8 places",
        f"{refused:.0%} refused, with p99 {during.refusal_p99_ms:.1f} ms; slowest health probe {probe_ms:.1f} ms;"
        f" {after.errors} errors afterwards",
    )


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    without_own_settings()
    subprocess.run(["make", "--silent", ".tools/api/bin/ghz"], cwd=Path(__file__).parents[1], check=True)
    home, catalog = scratch / "home", workload() / "catalog.tsv"
    embedded = timed(lambda: aislemap(scratch / "embedded", "catalog", "import", catalog))
    with served(home, workload(), "extractor", "labeler") as server:
        uploaded = timed(lambda: aislemap(scratch / "operator", "catalog", "import", catalog, env=server.env))
        yield Figure("Import a million items through gRPC", duration(uploaded), f"embedded {duration(embedded)}")
        yield from labelling(server, home, scratch)
        yield from bulk_calls(server, home)
    yield from under_load(scratch / "load")
