"""Drives each service with ghz, on a server that this starts on loopback and fills with invented data."""

import argparse
import base64
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.figures import aislemap, run, timed
from benchmarks.servers import Served, served, without_own_settings
from tests.infra import workload

GHZ = Path(__file__).parents[1] / ".tools" / "api" / "bin" / "ghz"
MAX_SECONDS = 15  # of one call's load, however slow the machine
BATCH = 100
_PAGE = '<div class="breadcrumb"><a href="/">Home</a><a href="/k">Kitchen</a><a href="/p">Pans</a></div><h1>A pan</h1>'


class Load(NamedTuple):
    call: str
    per_second: float
    p50_ms: float
    p99_ms: float
    codes: Counter[str]
    refusal_p99_ms: float

    @property
    def errors(self) -> int:
        return self.codes.total() - self.codes["OK"]


def requests() -> dict[str, object]:
    """By method. A list is a stream of requests, or else requests to take in turn."""
    urls = [f"https://item.jd.com/{item}.html" for item in workload.ITEMS[:BATCH]]
    keys = [{"store": "jd", "item_id": str(item)} for item in workload.ITEMS[:BATCH]]
    return {
        "ExtractorService/ExtractUrl": [{"url": url} for url in urls],
        "ExtractorService/BatchExtractUrls": {"urls": urls},
        "ExtractorService/StreamUrls": [{"urls": urls}] * 2,
        "RunService/ListRuns": {},
        "LabelerService/GetLabel": keys,
        "LabelerService/BatchGetLabels": {"items": keys},
        "LabelerService/StreamLabels": [{"items": keys}] * 2,
        "TaxonomyService/LookUpPaths": {"paths": [{"store": "jd", "category": workload.CATEGORIES[0]}]},
        "TaxonomyService/FindLabels": {"text": workload.CATEGORIES[0], "limit": 10},
        "TaxonomyService/SearchMappings": {"store": "jd", "limit": 10},
        "SensitiveService/ExplainItem": keys,
        "SiteService/LookUpSites": {"hosts": ["www.news.example", "unknown.example"]},
        "SiteService/ListUnknownHosts": {},
        "CrawlerService/ReadProduct": {"page": base64.b64encode(_PAGE.encode()).decode()},
        "ProfileService/GetProfile": [{"subscriber": subscriber} for subscriber in workload.CONSENTING],
        "ProfileService/GetOverview": {},
        "ProfileService/ListTrends": {},
        "AudienceService/SizeAudience": {"rule": {"category": "001"}},
        "PrivacyService/ListAuditEntries": {"subscriber": workload.CONSENTING[0]},
        "RecommenderService/Search": {"queries": ["red phone"]},
        "RecommenderService/PredictNextStep": {"sessions": [{"items": ["item1", "item2"]}]},
        "JobService/ListJobs": {},
        "StatusService/GetStatus": {},
        "StoreService/ListStoreDefinitions": {},
    }


def seed(server: Served, folder: Path) -> None:
    """Through the server, from a home of its own, as an operator's machine would."""
    colours, things = ["red", "blue", "green"], ["phone", "pan", "lamp", "kettle", "chair"]
    documents = ({"id": str(n), "title": f"{colours[n % 3]} {things[n % 5]} {n}"} for n in range(5000))
    steps = (f"{n // 5}\titem{(n // 5 + n % 5) % 300}\n" for n in range(20_000))
    texts = {
        "documents.jsonl": "\n".join(map(json.dumps, documents)),
        "sessions.tsv": "session\titem\n" + "".join(steps),
        "sites.txt": "news.example\n",
    }
    logs = {"log.txt": workload.log(0, 0, views=20_000).content}
    workload.write(folder, workload.inputs() | logs | {name: text.encode() for name, text in texts.items()})
    for command in (
        ["catalog", "import", folder / "catalog.tsv"],
        ["label", folder / "log.txt", "--layout", folder / "layout.toml", "--consent", folder / "consent.txt"],
        ["sites", "import", folder / "sites.txt", "--category", workload.CATEGORIES[0]],
        ["search", "index", folder / "documents.jsonl"],
        ["next", "train", folder / "sessions.tsv"],
    ):
        aislemap(folder / "operator", *command, env=server.env)


def drive(server: Served, call: str, calls: int, concurrency: int, seconds: float = MAX_SECONDS) -> Load:
    # With --max-duration, ghz ignores --total. Interrupted, it reports on the calls so far.
    command: list[object] = ["timeout", "--preserve-status", "--signal=INT", seconds, GHZ, "--duration-stop=wait"]
    command += ["--insecure", "--format=json", f"--call=aislemap.v1.{call}", f"-n{calls}", f"-c{concurrency}"]
    report = json.loads(run([*command, f"--data={json.dumps(requests()[call])}", server.endpoint]))

    def percentile(status: str, share: float) -> float:
        times = sorted(each["latency"] for each in report["details"] if each["status"] == status)
        return times[int(share * (len(times) - 1))] / 1e6 if times else 0.0

    codes = Counter[str](report["statusCodeDistribution"])
    per_second = report["rps"] * codes["OK"] / codes.total()
    return Load(
        call, per_second, percentile("OK", 0.5), percentile("OK", 0.99), codes, percentile("ResourceExhausted", 0.99)
    )


def each_service(server: Served, calls: int, concurrency: int, seconds: float = MAX_SECONDS) -> Iterator[Load]:
    for call in requests():
        drive(server, call, 1, 1)  # models load at their first use
        yield drive(server, call, calls, concurrency, seconds)


class Overload(NamedTuple):
    during: Load
    slowest_probe_ms: float
    after: Load


def overload(home: Path, folder: Path, calls: int) -> Overload:
    """Eight times as many callers as a small server has places. A probe that is not SERVING raises."""
    # A quicker call ends before gRPC hands over the next, and so never fills the places.
    call, limits = "SensitiveService/ExplainItem", {"AISLEMAP_SERVER_THREADS": "2", "AISLEMAP_SERVER_QUEUE": "6"}
    with (
        served(home, folder, env=limits) as server,
        grpc.insecure_channel(server.health, [("grpc.enable_http_proxy", 0)]) as channel,
        ThreadPoolExecutor(1) as pool,
    ):

        def probe() -> None:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=5)
            if answer.status != answer.SERVING:
                raise RuntimeError("the overloaded server is not healthy")

        drive(server, call, 1, 1)
        flood, probes = pool.submit(drive, server, call, max(calls, 64), 64), [timed(probe)]
        while wait([flood], 0.05).not_done:
            probes.append(timed(probe))
        return Overload(flood.result(), 1000 * max(probes), drive(server, call, 200, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000, help=f"of each method, within {MAX_SECONDS} s")
    parser.add_argument("--concurrency", type=int, default=8)
    arguments = parser.parse_args()
    without_own_settings()
    errors = 0
    with tempfile.TemporaryDirectory(prefix="aislemap-load-") as scratch:
        folder = Path(scratch)
        with served(folder / "home", folder) as server:
            seed(server, folder)
            print(f"{'call':<38}{'calls/s':>9}{'p50 ms':>9}{'p99 ms':>9}{'errors':>8}")
            for load in each_service(server, arguments.calls, arguments.concurrency):
                errors += load.errors
                figures = f"{load.per_second:>9,.0f}{load.p50_ms:>9.1f}{load.p99_ms:>9.1f}{load.errors:>8}"
                print(f"{load.call:<38}{figures}", dict(load.codes) if load.errors else "", flush=True)
        during, probe_ms, after = overload(folder / "home", folder, arguments.calls)
    refused = during.codes["ResourceExhausted"]
    print(
        f"\nOverload: {during.codes['OK']:,} answered and {refused:,} refused (p99 {during.refusal_p99_ms:.1f} ms)."
        f" The slowest health probe took {probe_ms:.1f} ms. Afterwards, {after.errors} errors."
    )
    if errors or after.errors or not refused or during.errors > refused:
        raise SystemExit("The load test failed.")


if __name__ == "__main__":
    main()
