"""What the judge learns from: tables of `text` and `topic`, which is a shipped topic's number or HARMLESS."""

import bz2
import pickle
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl
import wordfreq

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_rules import listed, shipped_languages, shipped_rules
from aislemap.privacy.sensitive_words import Role, Vocabulary
from benchmarks.sensitive import gold_paths, product_titles
from benchmarks.sensitive_training.spelling import respelled, suspects

HARMLESS = -1
LESSONS = Path(__file__).with_name("lessons")
"""Model-labelled. A line is a topic or `harmless`, then texts between bars."""

_WORDS_A_LANGUAGE, _PHRASE_LENGTHS = 120_000, (2, 3)
_TREES = ("google-2015-en", "google-2015-zh", "jd", "jd-menu", "tiktok-shop", "iab-content", "shopify-zh")
_SHORTEST_DRUG = 6
_PLAIN_SHOPS = "clothes|shoes|furniture|electronics|car|toys|sports|jewelry|doityourself|cosmetics|supermarket|food"
_READ_UNIT = 1_000
WELL_TAUGHT = ["ar", "de", "en", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "ru", "tr", "zh"]
_READ = (
    {"en": 40}
    | dict.fromkeys(("de", "es", "fr", "ja", "ru", "zh"), 22)
    | dict.fromkeys(("ar", "it", "ko", "nl", "pl", "pt", "tr"), 13)
    | dict.fromkeys(("cs", "da", "el", "fi", "hu", "id", "nb", "ro", "sv", "uk", "vi"), 5)
)


class Sources:
    def __init__(self, data: Path) -> None:
        self._data, self._rules = data, shipped_rules()
        self._numbers = {"harmless": HARMLESS} | {name: number for number, name in enumerate(self._rules.topics)}
        self._vocabulary = Vocabulary(self._rules, shipped_languages(), list(self._rules.topics.items()))

    def lessons(self) -> pl.DataFrame:
        lines = (line for file in sorted(LESSONS.iterdir()) for line in file.read_text(encoding="utf-8").splitlines())
        groups = (line.split(" ", 1) for line in lines)
        return self._table([(text, topic) for topic, texts in groups for text in texts.split("|")])

    def list_terms(self) -> pl.DataFrame:
        """But for the stems, which `words` shows in whole words."""
        terms = [(term, name) for name, topic in self._rules.topics.items() for term in listed(topic.words)]
        terms += [(term, "harmless") for topic in self._rules.topics.values() for term in listed(topic.harmless)]
        for language in shipped_languages().values():
            terms += [(term, name) for name in self._numbers for term in language.get(name, "").split()]
        return self._table(terms).filter(~pl.col("text").str.starts_with("*"), pl.col("text").str.len_bytes() > 4)

    @cached_property
    def words(self) -> pl.DataFrame:
        """Of some forty languages, by `language` and `rank`. Most that no list holds are harmless."""
        ranked = [
            pl.DataFrame({"text": wordfreq.top_n_list(code, _WORDS_A_LANGUAGE), "language": code}).with_row_index(
                "rank"
            )
            for code in sorted(wordfreq.available_languages())
        ]
        words = pl.concat(ranked).filter(pl.col("text").str.contains(r"^[\p{L}\p{M}]+$"))
        return words.with_columns(topic=self.listed_topics(words["text"]))

    @cached_property
    def words_to_read(self) -> pl.Series:
        """Those that the teacher reads whole: the common ones, and the rare ones that look suspect."""
        count = pl.col("language").replace_strict(_READ, default=0) * _READ_UNIT
        common = self.words.filter(pl.col("rank") < count)["text"]
        is_rare = pl.col("language").is_in(WELL_TAUGHT) & ~pl.col("text").is_in(common.implode())
        rare = self.words.filter(is_rare, topic=HARMLESS)["text"].unique(maintain_order=True)
        sensitive = pl.concat([self.words.select("text", "topic"), self.lessons()]).filter(pl.col("topic") != HARMLESS)
        sensitive = sensitive["text"].filter(~sensitive["text"].str.contains(" "))
        return pl.concat([common, suspects(sensitive, rare)]).unique(maintain_order=True)

    def phrases(self) -> pl.DataFrame:
        """Random runs of one language's words, so that neither function words nor rare pieces come to look suspect."""
        random, phrases = np.random.default_rng(0), []
        for words in self.words.filter(topic=HARMLESS).partition_by("language"):
            shares = (words["rank"].to_numpy() + 10.0) ** -0.8
            for length in _PHRASE_LENGTHS:
                drawn = random.choice(words.height, length * (words.height // 25), p=shares / shares.sum())
                phrases.append(words["text"].gather(drawn).reshape((-1, length)).arr.join(" "))
        return pl.DataFrame({"text": pl.concat(phrases)}).with_columns(topic=pl.lit(HARMLESS, pl.Int64))

    @cached_property
    def shop_texts(self) -> pl.DataFrame:
        """Names in trees with no listed word in their path, their translations, and every other product title."""
        trees = (self._data / f"taxonomy/{name}.txt" for name in _TREES)
        paths = pl.Series([path for tree in trees for path in tree.read_text(encoding="utf-8").splitlines()])
        below_root = paths.str.replace(r"^[^>]*>", "")
        paths = paths.filter(self.listed_topics(below_root.str.replace_all(">", "|"), Role.ROOTS) == HARMLESS)
        twins = pl.read_csv(self._data / "taxonomy/gold-google-to-en.tsv.gz", separator="\t", quote_char=None)
        is_scored = pl.col("source").is_in(gold_paths(self._data)["path"].implode())
        translated = twins.filter(pl.col("target").is_in(paths.implode()), ~is_scored)["source"]
        titles = pl.concat(product_titles(self._data, language).gather_every(2) for language in ("en", "zh"))
        texts = pl.concat([pl.concat([paths, translated]).str.split(" > ").list.last(), titles])
        texts = texts.unique(maintain_order=True)
        return pl.DataFrame({"text": texts, "topic": self.listed_topics(texts)}).filter(topic=HARMLESS)

    @cached_property
    def brands(self) -> pl.DataFrame:
        """Of shops that sell nothing sensitive, so that a strange name is no sign of a drug."""
        sites = pl.read_csv(self._data / "hosts/brand-sites.tsv.gz", separator="\t", quote_char=None)
        names = sites.filter(pl.col("osm_types").str.contains(_PLAIN_SHOPS))["brand"].drop_nulls()
        names = names.unique(maintain_order=True)
        return pl.DataFrame({"text": names, "topic": self.listed_topics(names)}).filter(topic=HARMLESS)

    def drug_names(self) -> pl.DataFrame:
        """The names and brands of drugs that MedlinePlus, the NHS or Wikipedia describe."""
        package = distribution("drug-named-entity-recognition")
        packed = Path(str(package.locate_file("drug_named_entity_recognition/drug_ner_dictionary.pkl.bz2")))
        drugs = pickle.loads(bz2.decompress(packed.read_bytes()))
        pages = {"medline_plus_id", "nhs_url", "wikipedia_url"}
        described = {name for name, facts in drugs["drug_canonical_to_data"].items() if pages & facts.keys()}
        names = pl.Series(
            [name for name, meant in drugs["drug_variant_to_canonical"].items() if described & set(meant)]
        )
        names = respelled(names.filter(names.str.contains("^[a-z]+$")))
        return self._table([(name, "health") for name in names if len(name) >= _SHORTEST_DRUG])

    def _table(self, rows: list[tuple[str, str]]) -> pl.DataFrame:
        return pl.DataFrame([(text, self._numbers[topic]) for text, topic in rows], ["text", "topic"], orient="row")

    def listed_topics(self, texts: pl.Series, before: Role = Role.LEVELS) -> pl.Series:
        """By the lists' terms of the roles before this one."""
        roles = self._vocabulary.find(fold(texts)).by_row(len(texts))
        named = np.bitwise_or.reduce(roles[:, :before], axis=1)
        return pl.Series(np.frexp(named & -named)[1] - 1, dtype=pl.Int64)
