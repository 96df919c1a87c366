"""The judge of sensitive subjects: misses, false alarms and speed.

The German and Spanish paths are Google's, judged by their English twins. The judge was not trained on them, but it has
lists and lessons for both languages, was taught other harmless paths of the same trees, and its thresholds were set
with them in view. The other paths, the terms and the titles are model-labelled, by the model that wrote the lists and
the lessons, so they are easier than real ones. The ten other languages have short lists and hardly any lessons. Expect
97% of their paths to be withheld, as three missed terms for consumer credit are now on the lists. The everyday set was
written without sight of the lessons, and nothing was tuned on it. The rare set is about things that no lesson names;
two biases were set with it in view. The lessons were widened with the third set's misses in view.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from aislemap.ports.sensitive import Subject
from aislemap.privacy.sensitive import Sensitivity
from aislemap.settings import Settings
from aislemap_app.wiring.sensitive import open_sensitive_rules
from benchmarks.figures import Figure, aislemap, duration, timed
from benchmarks.servers import served

_TEXTS = {
    "fresh": "everyday, six languages",
    "held_out": "rare, thirteen languages",
    "tuned": "tuned on, fourteen languages",
}


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    home = scratch / "home"
    sensitivity = Sensitivity(Settings(home, {}))
    for (language,), paths in gold_paths(data).group_by("language", maintain_order=True):
        yield scored(f"Paths, {language}", paths, sensitivity.topics_of_paths(paths["path"]) != "")
    others = labelled_texts("paths")
    yield scored("Paths, ten other languages", others, sensitivity.topics_of_paths(others["text"]) != "")
    for name, what in _TEXTS.items():
        texts = labelled_texts(name)
        yield scored(f"Terms and titles, {what}", texts, sensitivity.topics_in_texts(texts["text"]) != "")

    for language in ("en", "zh"):
        titles = product_titles(data, language)
        unseen = sensitivity.topics_in_texts(titles.gather_every(2, 1)) != ""
        yield Figure(
            f"Real titles that training did not see, {language}, some of them sensitive",
            f"{unseen.mean():.1%} withheld",
        )
        many = pl.select(
            pl.lit(titles.sample(1_000_000, with_replacement=True, seed=0)) + " " + pl.int_range(1_000_000).cast(str)
        )
        yield Figure(
            f"Judge a million distinct titles, {language}",
            duration(timed(partial(sensitivity.topics_in_texts, many.to_series()))),
        )

    yield Figure(
        "`sensitive explain`, one text",
        duration(timed(lambda: aislemap(home, "sensitive", "explain", "--text", "aspirin"), 3)),
    )
    with served(home, scratch, "labeler") as server:
        for name, environment in (("embedded client", {}), ("gRPC", server.env)):
            rules = open_sensitive_rules(Settings(home, environment))
            for count in (1, 10_000):
                subjects = [Subject("text", title) for title in titles.head(count)]
                yield Figure(f"Explain {count:,} titles, {name}", duration(timed(partial(rules.explain, subjects), 3)))
            alarm = [Subject("text", f"Insulin Dreams, {name}")]
            yield Figure(f"Clear an alarm, empty catalogue, {name}", duration(timed(partial(rules.clear, alarm))))


def scored(what: str, gold: pl.DataFrame, withheld: pl.Series) -> Figure:
    found, alarms = (withheld.filter(gold["sensitive"] == answer) for answer in ("yes", "no"))
    return Figure(what, f"{found.sum()} of {len(found)} sensitive withheld, and {alarms.sum()} of {len(alarms)} others")


def gold_paths(data: Path) -> pl.DataFrame:
    return pl.read_csv(data / "taxonomy/gold-sensitive.tsv.gz", separator="\t", quote_char=None)


def product_titles(data: Path, language: str) -> pl.Series:
    return pl.read_csv(data / f"products/titles-{language}.tsv.gz", separator="\t", quote_char=None)[
        "title"
    ].drop_nulls()


def labelled_texts(name: str) -> pl.DataFrame:
    lines = Path(__file__).with_name(f"sensitive_{name}.txt").read_text(encoding="utf-8").splitlines()
    groups = (line.split(" ", 2) for line in lines if not line.startswith("#"))
    rows = [(language, answer, text) for language, answer, texts in groups for text in texts.split("|")]
    return pl.DataFrame(rows, ["language", "sensitive", "text"], orient="row")
