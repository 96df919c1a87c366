"""Site categorisation on 5,154 LibreOffice help pages in English, German and Czech, and domain lists.

The default method's features were chosen on these same folds, so its accuracy here is a little flattering.
The peer is TF-IDF with a linear SVM in scikit-learn. It neither detects languages nor stems nor reads frames, and uses
one core, where aislemap uses all.
A starter category is right if it falls under one of the host's root topics in Chrome's Topics. No entry was taken
from those hosts, but a few name words were dropped for their errors there. The page loads are real lists of embedded
hosts, with made-up times.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from aislemap.ports.sites import Judging, Page
from aislemap.privacy.sensitive import current_sensitivity
from aislemap.settings import Settings
from aislemap_app.wiring.sites import open_sites
from benchmarks import figures, sites_peer, sites_scores
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.servers import served
from extractor_svc.visits import Visits

_Rows = list[dict[str, Any]]


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    source = data / "sites" / "lohelp.jsonl.gz"
    rows = [json.loads(line) for line in gzip.decompress(source.read_bytes()).splitlines()]
    yield from _accuracy(source, rows, scratch)
    yield from _speed(rows, scratch)
    yield from _lists(100_000, scratch)
    yield from _lists(1_000_000, scratch)
    yield from _starter(data, scratch)


def _accuracy(source: Path, rows: _Rows, scratch: Path) -> Iterator[Figure]:
    texts, right = [(sites_peer.text_of(row["html"]), row["label"], row["fold"]) for row in rows], 0
    for fold in {row["fold"] for row in rows}:
        kept, held = ([each for each in texts if (each[2] == fold) == out] for out in (False, True))
        model = sites_peer.trained([text for text, _, _ in kept], [label for _, label, _ in kept])
        right += (model.predict([text for text, _, _ in held]) == [label for _, label, _ in held]).sum()
    for method in ("phrases", "published"):
        scores = json.loads(aislemap(scratch / "home", "sites", "evaluate", source, "--method", method, "--json"))
        ours = f"{scores['accuracy']:.3f} (macro-F1 {scores['macro_f1']:.3f})"
        yield Figure(f"Accuracy over five folds, `none` counted wrong, {method}", ours, f"{right / len(rows):.3f}")


def _speed(rows: _Rows, scratch: Path) -> Iterator[Figure]:
    home, held = scratch / "home", [row for row in rows if row["fold"] == 0]

    def both(action: str, pages: _Rows) -> Figure:
        path = scratch / "pages.jsonl"
        path.write_text("".join(json.dumps(page) + "\n" for page in pages))
        peer = timed(lambda: figures.run([sys.executable, sites_peer.__file__, action, path, scratch / "peer.model"]))
        ours = timed(lambda: aislemap(home, "sites", action, path))
        figure = beside(f"`sites {action}`, {len(pages):,} pages", ours, {"scikit-learn": peer})
        return figure._replace(ours=f"{figure.ours} ({len(pages) / ours:,.0f} pages/s)")

    training = [row for row in rows if row["fold"] != 0]
    yield both("train", training[::10])
    yield both("train", training)
    yield both("classify", held)
    yield both("classify", rows * 2)
    with served(home, scratch, "taxonomy") as server:
        for name, environment in (("embedded client", {}), ("gRPC", server.env)):
            sites = open_sites(Settings(home, environment))
            for chosen in (held, rows * 2):
                pages = [Page(row["id"], row["html"]) for row in chosen]
                seconds = timed(lambda: list(sites.classify(pages, Judging())))  # noqa: B023
                yield Figure(f"Classify {len(pages):,} pages, {name}", f"{len(pages) / seconds:,.0f} pages/s")


def _lists(size: int, scratch: Path) -> Iterator[Figure]:
    home, path = scratch / f"lists-{size}", scratch / "domains.csv"
    categories = ("News", "Sports", "Travel", "gambling")
    lines = (f"{'m.' * (n % 7 == 0)}site{n * 7919 % size}.example,{categories[n % 4]}\n" for n in range(size))
    path.write_text("domain,category\n" + "".join(lines))
    yield Figure(f"`sites import`, {size:,} domains", duration(timed(lambda: aislemap(home, "sites", "import", path))))
    seconds = timed(lambda: open_sites(Settings(home, {})).site_labels(), 3)
    yield Figure(f"Load {size:,} domains for `label --sites`", duration(seconds))
    seconds = timed(lambda: aislemap(home, "sites", "show", "www.site1.example"))
    yield Figure(f"`sites show`, one host among {size:,} domains", duration(seconds))
    with served(home, scratch, "taxonomy") as server:
        sites, hosts = open_sites(Settings(home, server.env)), [f"www.site{n}.example" for n in range(10_000)]
        seconds = timed(lambda: sites.look_up(hosts), 2)
    yield Figure(f"Look 10,000 hosts up among {size:,} domains, gRPC", duration(seconds))


def _starter(data: Path, scratch: Path) -> Iterator[Figure]:
    settings = Settings(scratch / "starter", {})
    sites = open_sites(settings)
    hosts = sites_scores.categorised_hosts(sites, data)
    shops, named = hosts.filter("shop"), hosts.filter(source="name")
    share, right = shops.select((pl.col("category") != "").mean(), pl.col("right").mean()).row(0)
    yield Figure(
        f"Of {shops.height:,} shopping hosts that Google labelled", f"{share:.1%} get a category, {right:.1%} right"
    )
    yield Figure(f"Of {named.height:,} hosts that their own words decide", f"{named['right'].mean():.1%} right")

    visits = Visits(sites, current_sensitivity(settings))
    for own_connection, condition in ((True, "with"), (False, "without")):
        judged = sites_scores.judged_page_loads(visits, data, own_connection)
        wrong = judged.filter(fate="visit", own=False)["load"].n_unique() / judged["load"].n_unique()
        yield Figure(f"Page loads that label another site, {condition} the visited host's connection", f"{wrong:.2%}")
        if own_connection:
            lost = judged.filter("own").group_by("load").agg((pl.col("fate") == "background").all())["fate"].mean()
            yield Figure("Visits taken for background, whether or not the site has a category", f"{lost:.2%}")
    seconds = timed(lambda: Visits(open_sites(settings), current_sensitivity(settings)).judge(judged.head()), 3)
    yield Figure("Load the starter labels and judge the first records", duration(seconds))
