"""Site categorisation on 5,154 LibreOffice help pages in English, German and Czech, and domain lists.

The default method's features were chosen on these same folds, so its accuracy here is a little flattering.
The peer is TF-IDF with a linear SVM in scikit-learn. It neither detects languages nor stems nor reads frames.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aislemap.ports.sites import Judging, Page
from aislemap.privacy.sensitive import Sensitivity
from aislemap.settings import Settings
from aislemap_app.wiring.sites import open_sites
from benchmarks import figures, sites_peer
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.servers import served

_Rows = list[dict[str, Any]]


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    source = data / "sites" / "lohelp.jsonl.gz"
    rows = [json.loads(line) for line in gzip.decompress(source.read_bytes()).splitlines()]
    yield from _accuracy(source, rows, scratch)
    yield from _speed(rows, scratch)
    yield from _lists(100_000, scratch)
    yield from _lists(1_000_000, scratch)
    yield _sensitivity(data, scratch)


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


def _sensitivity(data: Path, scratch: Path) -> Figure:
    paths = (data / "taxonomy" / "shopify-zh.txt").read_text(encoding="utf-8").splitlines()
    seconds = timed(lambda: list(map(Sensitivity(Settings(scratch / "home", {})).is_sensitive, paths)), 3)
    return Figure(f"Load the sensitive rules and judge {len(paths):,} paths", duration(seconds))
