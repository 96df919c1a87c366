"""Mapping and merging category trees. Times are with the model downloaded; "cold" has no name's vector cached yet.

Only held-out branches are scored: their answers were in no training set. The thresholds were set on other branches and
on the 80 SMZDM paths, and the weights for like trees once more after a first scoring. The marketplaces' and JD's best
labels are model-labelled, before any answer was seen. The glossary was written after the marketplace paths had been
read, which flatters that row; JD's paths were drawn after it. The merge was sampled after its last change. With
AISLEMAP_TAXONOMY_CACHE set, all but the cold merge reuse that file's vectors.
"""

import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import Correction, Mapping, MappingQuery, PathMatch, StorePath, TaxonomyService
from aislemap.settings import Settings
from aislemap_app.wiring.taxonomy import embedded_taxonomy, open_taxonomy
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.servers import served, without_own_settings
from benchmarks.taxonomy_gold import MARKETPLACES, STORES, GoldSet, digest, gold_set, paths_in
from benchmarks.taxonomy_lessons import STORE_LABELS
from taxonomy_svc.names import Levels, levels_of, with_ancestors
from taxonomy_svc.service import EmbeddedTaxonomy

AUDIT = Path(__file__).with_name("taxonomy_audit.tsv")
CACHE = "AISLEMAP_TAXONOMY_CACHE"
SAMPLE = 100
CALLS = (
    *("Import a first store's tree", "Map, with cached vectors, onto a tree as large", "Override one path"),
    *("Search the mappings", "Find labels by name", "Undo"),
)
TITLES = {
    "google": "Google's Chinese tree, 2012 → 2015",
    "zh": "Google, Chinese → English",
    "de": "Google, German → English",
    "es": "Google, Spanish → English",
    "ja": "Google, Japanese → English",
    "marketplaces": "Marketplaces → Google's English tree",
    "jd-en": "JD → Google's English tree",
    "shopify": "Shopify → Google",
    "iab": "IAB's products → its topics",
    "smzdm": "SMZDM → JD",
}


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    home = scratch / "home"
    cache = {CACHE: os.environ.get(CACHE, str(home / "taxonomy" / "vectors.sqlite"))}
    without_own_settings()
    yield from _merging(data, home)
    taxonomy = embedded_taxonomy(Settings(home, cache))
    for name in TITLES:
        yield from _accuracy(gold_set(data, name), taxonomy)
    yield _wmd_search(gold_set(data, "google"), taxonomy)
    yield from _interfaces(data, scratch, cache)


def audit_sample(mappings: list[Mapping], decision: str) -> list[Mapping]:
    """A fixed random sample of the later stores' paths, less those that the matcher trained on."""
    trained = {line.split("\t")[2] for line in STORE_LABELS.read_text(encoding="utf-8").splitlines()[2:]}
    named = {digest(("sample", each.store), levels_of(each.category)): each for each in mappings}
    return [
        each
        for _, each in sorted(named.items())
        if each.decision == decision and each.store != "smzdm" and digest(levels_of(each.category)) not in trained
    ][:SAMPLE]


def audit_key(mapping: Mapping) -> str:
    return digest((mapping.decision,), levels_of(mapping.category), levels_of(mapping.label))


def _merging(data: Path, home: Path) -> Iterator[Figure]:
    named = {**STORES, "mk": MARKETPLACES}  # a file's name is its store's, by which the audited sample was drawn
    files = [shutil.copy(data / "taxonomy" / file, home.with_name(f"{store}.txt")) for store, file in named.items()]
    seconds = timed(lambda: aislemap(home, "taxonomy", "import", *files))
    mappings = open_taxonomy(Settings(home)).mappings()
    yield Figure(
        f"Merge five Chinese trees and the marketplaces, {len(mappings):,} paths, cold (CLI)", duration(seconds)
    )
    counts = Counter(each.decision for each in mappings if each.store != "smzdm")
    verdicts = dict(line.split("\t") for line in AUDIT.read_text(encoding="utf-8").splitlines()[1:])
    for decision, noun in (("merged", "merges"), ("added", "additions"), ("nearest", "paths left with a near label")):
        found = [verdicts.get(audit_key(each)) for each in audit_sample(mappings, decision)]
        unjudged = f", and {found.count(None)} not judged" * (None in found)
        yield Figure(
            f"Of its {counts[decision]:,} {noun}, those right in a sample (model-labelled)",
            f"{found.count('right')} of {SAMPLE}{unjudged}",
        )
    yield Figure("Rebuild that tree (CLI)", duration(timed(lambda: aislemap(home, "taxonomy", "rebuild"))))


def _accuracy(gold: GoldSet, taxonomy: TaxonomyService) -> Iterator[Figure]:
    """The whole source tree is mapped, and its held-out paths are scored."""
    targets = list(map(join_path, gold.target))
    matches = taxonomy.map_paths(list(map(join_path, gold.source)), targets)
    ours, confident = _best(matches), {levels_of(match.source) for match in matches if match.confident}
    scored = [path for path, answers in gold.answers.items() if answers and gold.is_held_out(path)]
    published = _best(taxonomy.map_paths(list(map(join_path, scored)), targets, method="wmd"))
    peers = {"WMD as published": published, "character TF-IDF": _tf_idf(scored, gold.target)}

    def best(found: dict[Levels, Levels], paths: list[Levels] = scored) -> str:
        return _share(sum(found[path] in gold.answers[path] for path in paths), len(paths))

    def held(found: dict[Levels, Levels]) -> str:
        return _share(sum(found[path] in with_ancestors(gold.answers[path]) for path in scored), len(scored))

    yield Figure(
        f"{TITLES[gold.name]}, {len(scored):,} paths: the best label / it or an ancestor",
        f"{best(ours)} / {held(ours)}",
        ", ".join(f"{name} {best(found)} / {held(found)}" for name, found in peers.items()),
    )
    sure = [path for path in scored if path in confident]
    yield Figure(
        f"{TITLES[gold.name]}: confident, and of those the best", f"{len(sure) / len(scored):.0%}, {best(ours, sure)}"
    )


def _share(count: int, total: int) -> str:
    return f"{count} of {total}" if total < 90 else f"{count / total:.1%}"


def _best(matches: list[PathMatch]) -> dict[Levels, Levels]:
    return {levels_of(match.source): levels_of(match.candidates[0].target) for match in matches}


def _tf_idf(sources: list[Levels], targets: list[Levels]) -> dict[Levels, Levels]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3)).fit_transform(map(" ".join, sources + targets))
    nearest = (rows[: len(sources)] @ rows[len(sources) :].T).toarray().argmax(axis=1)
    return {path: targets[at] for path, at in zip(sources, nearest, strict=True)}


def _wmd_search(gold: GoldSet, taxonomy: EmbeddedTaxonomy) -> Figure:
    from gensim.models import KeyedVectors

    from taxonomy_svc.wmd import WmdIndex, path_words

    embed = taxonomy.embed_names
    queries, targets = list(gold.answers), gold.target
    found: list[list[tuple[float, int]]] = []
    seconds = timed(lambda: found.extend(WmdIndex(targets, embed).nearest(queries))) / len(queries)
    documents = list(map(path_words, targets))
    words = sorted({word for path in queries + targets for word in path_words(path)})
    vectors = KeyedVectors(embed(words[:1]).shape[1])
    vectors.add_vectors(words, embed(words))
    asked, same, theirs = random.Random(0).sample(range(len(queries)), 3), 0, 0.0
    for at in asked:
        distances: list[float] = []
        distance_to = partial(vectors.wmdistance, path_words(queries[at]))
        theirs += timed(partial(distances.extend, map(distance_to, documents)))
        same += distances[found[at][0][1]] <= min(distances) + 1e-6
    what = f"Exact WMD search, a query against {len(targets):,} paths, index included"
    return beside(f"{what}; same neighbour for {same} of {len(asked)}", seconds, {"gensim": theirs / len(asked)})


def _interfaces(data: Path, scratch: Path, cache: dict[str, str]) -> Iterator[Figure]:
    """Ten times the size is ten copies of each tree, under roots of their own."""
    source, target = (paths_in(data / "taxonomy" / STORES[store])[:1000] for store in ("smzdm", "jd"))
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
                timed(partial(aislemap, fresh, "taxonomy", "override", "source", sources[-1], "new: Elsewhere")),
            ),
            "Python": _timed_calls(open_taxonomy(Settings(scratch / f"python-{copies}", cache)), sources, targets),
        }
        with served(scratch / f"grpc-{copies}", scratch, "taxonomy", env=cache) as server:
            times["gRPC"] = _timed_calls(open_taxonomy(Settings(fresh, server.env)), sources, targets)
        for at, what in enumerate(CALLS):
            figures = (f"{name} {duration(each[at])}" for name, each in times.items() if at < len(each))
            yield Figure(f"{what}: {len(sources):,} paths", ", ".join(figures))


def _timed_calls(taxonomy: TaxonomyService, sources: list[str], targets: list[str]) -> list[float]:
    calls = (
        partial(taxonomy.add_paths, [StorePath("shop", path) for path in sources]),
        partial(taxonomy.map_paths, sources, targets),
        partial(taxonomy.override, [Correction("shop", sources[-1], "new: Elsewhere")]),
        partial(taxonomy.search_mappings, MappingQuery(text="用品", limit=50)),
        partial(taxonomy.find_labels, "用品", 20),
        partial(taxonomy.undo, 2),
    )
    return list(map(timed, calls))
