"""Mapping and merging category trees. Times are with the model downloaded; "cold" has no name's vector cached yet.

The matcher never trained on the held-out branches. It did train on other, model-labelled paths of the store trees,
and its design was checked against the 80 SMZDM paths and the sampled merges and additions, which flatters those.
"""

import csv
import io
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import CONFIDENT, Mapping, PathMatch, StorePath, TaxonomyService
from aislemap.settings import Settings
from aislemap_app.wiring.taxonomy import embedded_taxonomy, open_taxonomy
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.servers import served, without_own_settings
from benchmarks.taxonomy_gold import SETS, STORES, GoldSet, digest, gold_set, paths_in
from benchmarks.taxonomy_lessons import STORE_LABELS
from taxonomy_svc.names import Levels, levels_of

AUDIT = Path(__file__).with_name("taxonomy_audit.tsv")
SAMPLE = 100
TITLES = {"google": "Google 2012 → 2015", "shopify": "Shopify → Google", "iab": "IAB", "smzdm": "SMZDM → JD"}


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    without_own_settings()
    home = scratch / "home"
    yield from _merging(data, home)
    taxonomy = open_taxonomy(Settings(home))
    for name in SETS:
        yield from _accuracy(gold_set(data, name), home, taxonomy)
    yield _wmd_search(gold_set(data, "google"), home)
    yield from _interfaces(data, home, scratch)


def audit_sample(mappings: list[Mapping], decision: str) -> list[Mapping]:
    """A fixed random sample of the later stores' paths, less those that the matcher trained on."""
    trained = {line.split("\t")[2] for line in STORE_LABELS.read_text(encoding="utf-8").splitlines()[2:]}
    named = {digest(("audit", each.store), levels_of(each.category)): each for each in mappings}
    return [
        each
        for _, each in sorted(named.items())
        if each.decision == decision and each.store != "smzdm" and digest(levels_of(each.category)) not in trained
    ][:SAMPLE]


def audit_key(mapping: Mapping) -> str:
    return digest((mapping.decision,), levels_of(mapping.category), levels_of(mapping.label))


def _merging(data: Path, home: Path) -> Iterator[Figure]:
    files = [data / "taxonomy" / file for file in STORES.values()]
    seconds = timed(lambda: aislemap(home, "taxonomy", "import", *files))
    mappings = open_taxonomy(Settings(home)).mappings()
    yield Figure(f"Merge five store trees, {len(mappings):,} paths, cold (CLI)", duration(seconds))
    verdicts = dict(line.split("\t") for line in AUDIT.read_text(encoding="utf-8").splitlines()[1:])
    for decision, noun in (("merged", "merges"), ("added", "additions")):
        found = [verdicts.get(audit_key(each)) for each in audit_sample(mappings, decision)]
        unjudged = f", and {found.count(None)} not judged" * (None in found)
        yield Figure(f"Sampled {noun} that are right (model-labelled)", f"{found.count('right')} of {SAMPLE}{unjudged}")
    yield Figure("Rebuild that tree (CLI)", duration(timed(lambda: aislemap(home, "taxonomy", "rebuild"))))


def _accuracy(gold: GoldSet, home: Path, taxonomy: TaxonomyService) -> Iterator[Figure]:
    output: list[str] = []
    arguments = "taxonomy", "map", gold.source_file, "--onto", gold.target_file
    seconds = timed(lambda: output.append(aislemap(home, *arguments)))
    rows = csv.DictReader(io.StringIO(output[0]), delimiter="\t", quoting=csv.QUOTE_NONE)
    ours = {levels_of(row["source"]): (levels_of(row["target"]), float(row["score"])) for row in rows}
    scored = [path for path, answers in gold.answers.items() if answers]
    targets = paths_in(gold.target_file)
    published = _best(taxonomy.map_paths(list(map(join_path, scored)), list(map(join_path, targets)), method="wmd"))
    peers = {"WMD as published": published, "character TF-IDF": _tf_idf(scored, targets)}

    def share(found: dict[Levels, Levels], paths: list[Levels]) -> str:
        right = sum(found[path] in gold.answers[path] for path in paths)
        return f"{right} of {len(paths)}" if len(paths) < 100 else f"{right / len(paths):.1%}"

    title, best = TITLES[gold.name], {path: target for path, (target, _) in ours.items()}
    held_out = [path for path in scored if gold.is_held_out(path)]
    parts = {"all": scored} if held_out == scored else {"held-out branches": held_out, "all": scored}
    for part, paths in parts.items():
        theirs = ", ".join(f"{name} {share(found, paths)}" for name, found in peers.items())
        yield Figure(f"Top-1, {title}, {part} ({len(paths):,} paths)", share(best, paths), theirs)
    sure = [path for path in held_out if ours[path][1] >= CONFIDENT]
    yield Figure(
        f"Confident on {title}, held out: share, and right", f"{len(sure) / len(held_out):.0%}, {share(best, sure)}"
    )
    yield Figure(f"Map {title}, {len(ours):,} onto {len(targets):,} paths, mostly cold (CLI)", duration(seconds))


def _best(matches: list[PathMatch]) -> dict[Levels, Levels]:
    return {levels_of(match.source): levels_of(match.candidates[0].target) for match in matches}


def _tf_idf(sources: list[Levels], targets: list[Levels]) -> dict[Levels, Levels]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3)).fit_transform(map(" ".join, sources + targets))
    nearest = (rows[: len(sources)] @ rows[len(sources) :].T).toarray().argmax(axis=1)
    return {path: targets[at] for path, at in zip(sources, nearest, strict=True)}


def _wmd_search(gold: GoldSet, home: Path) -> Figure:
    from gensim.models import KeyedVectors

    from taxonomy_svc.wmd import WmdIndex, path_words

    embed = embedded_taxonomy(Settings(home)).embed_names
    queries, targets = list(gold.answers), paths_in(gold.target_file)
    found: list[list[tuple[float, int]]] = []
    seconds = timed(lambda: found.extend(WmdIndex(targets, embed).nearest(queries))) / len(queries)
    documents = list(map(path_words, targets))
    words = sorted({word for path in queries + targets for word in path_words(path)})
    vectors = KeyedVectors(embed(words[:1]).shape[1])
    vectors.add_vectors(words, embed(words))
    asked, same, theirs = random.Random(0).sample(range(len(queries)), 10), 0, 0.0
    for at in asked:
        distances: list[float] = []
        distance_to = partial(vectors.wmdistance, path_words(queries[at]))
        theirs += timed(partial(distances.extend, map(distance_to, documents)))
        same += distances[found[at][0][1]] <= min(distances) + 1e-6
    what = f"Exact WMD search, a query against {len(targets):,} paths, index included"
    return beside(f"{what}; same neighbour for {same} of {len(asked)}", seconds, {"gensim": theirs / len(asked)})


def _interfaces(data: Path, home: Path, scratch: Path) -> Iterator[Figure]:
    """Ten times the size is ten copies of each tree, under roots of their own."""
    source, target = (paths_in(data / "taxonomy" / STORES[store])[:1000] for store in ("smzdm", "jd"))
    cache = {"AISLEMAP_TAXONOMY_CACHE": str(home / "taxonomy" / "vectors.sqlite")}
    for copies in (1, 10):
        sources, targets = (
            [join_path((f"{path[0]}{copy or ''}", *path[1:])) for copy in range(copies) for path in paths]
            for paths in (source, target)
        )
        files = [scratch / "source.txt", scratch / "target.txt"]
        for file, paths in zip(files, (sources, targets), strict=True):
            file.write_text("\n".join(paths), encoding="utf-8")
        fresh = scratch / f"cli-{copies}"
        times = {
            "CLI": (
                timed(partial(aislemap, fresh, "taxonomy", "import", files[0])),
                timed(partial(aislemap, fresh, "taxonomy", "map", files[0], "--onto", files[1], env=cache)),
            ),
            "Python": _timed_calls(open_taxonomy(Settings(scratch / f"python-{copies}", cache)), sources, targets),
        }
        with served(scratch / f"grpc-{copies}", scratch, "taxonomy", env=cache) as server:
            times["gRPC"] = _timed_calls(open_taxonomy(Settings(fresh, server.env)), sources, targets)
        for at, what in enumerate(("Import a first store's tree", "Map, with cached vectors, onto a tree as large")):
            yield Figure(
                f"{what}: {len(sources):,} paths",
                ", ".join(f"{name} {duration(each[at])}" for name, each in times.items()),
            )


def _timed_calls(taxonomy: TaxonomyService, sources: list[str], targets: list[str]) -> tuple[float, float]:
    paths = [StorePath("shop", path) for path in sources]
    return timed(partial(taxonomy.add_paths, paths)), timed(partial(taxonomy.map_paths, sources, targets))
