import sys
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors.numpy import save_file
from sklearn.linear_model import RidgeClassifier

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_meaning import MODEL_FILE, MODEL_FORMAT, STEP, Meaning, greatest
from aislemap.privacy.sensitive_pieces import Lexicon
from benchmarks.sensitive_training.examples import HARMLESS, Sources
from benchmarks.sensitive_training.naming import naming_keys
from benchmarks.sensitive_training.network import Lessons, cut, learned
from benchmarks.sensitive_training.vocabulary import TEACHER, TEACHER_REVISION, Table, piece_keys, piece_table
from taxonomy_svc.encoder import Floats

_TAUGHT = {"en": 10} | dict.fromkeys(("de", "es", "fr", "ja", "ru", "zh"), 3)  # by how many lessons they have
_BIAS = np.float32([0.6, -0.5])  # more evidence and less context: a long title has more chances of a false alarm
_SEEDS = (0, 1)
_NAME_EVIDENCE, _SURE, _SHORTEST_NAME = 4, 1, 5  # the last in bytes: a shorter name starts too many other words
_NAME_PIECES, _WEAK = 3, 2.5
_COMMONEST, _PLAIN, _COMMON = 3_000, 6_000, 30_000  # ranks by frequency


def mixed(sources: Sources, lexicon: Lexicon) -> pl.DataFrame:
    """All examples, with each one's `share` of the draws."""
    lessons, is_harmless = sources.lessons(), pl.col("topic") == HARMLESS
    words = _unlabelled(sources)
    # A brand falls into pieces that mean nothing. To learn from them would make every unknown brand suspect.
    is_brand = lessons["text"].str.contains(r"^\p{Latin}+$") & ~lessons.select(is_harmless).to_series()
    pieces = lexicon.cut((folded := fold(lessons["text"])).points)
    is_brand &= pl.Series(np.bincount(folded.rows_at(pieces.starts), minlength=lessons.height) >= _NAME_PIECES)
    rank, even = pl.col("rank").cast(pl.Float64), pl.repeat(1.0, pl.len())
    by_topic = pl.len().over("topic") ** -0.3
    by_language = pl.col("language").replace_strict(_TAUGHT, default=1)
    kinds = [
        (lessons.filter(~is_brand, ~is_harmless), 0.13, by_topic, False),
        (lessons.filter(is_harmless), 0.12, even, False),
        (sources.list_terms(), 0.015, by_topic, False),
        (words.filter(~is_harmless), 0.015, by_topic * (rank + 5_000) ** -0.5, False),
        (sources.phrases(), 0.22, even, True),
        (words.filter(is_harmless), 0.2, by_language * (rank + 500) ** -0.7, True),
        (sources.shop_texts, 0.24, even, False),
        (_plain_words(lessons, words), 0.06, pl.col("count").sqrt(), True),
    ]
    return pl.concat(
        rows.select("text", "topic", share=share * weight / weight.sum(), is_presumed=is_presumed)
        for rows, share, weight, is_presumed in kinds
    )


def _unlabelled(sources: Sources) -> pl.DataFrame:
    """The words that are no lesson."""
    lessons = sources.lessons().select(pl.col("text").str.to_lowercase())
    return sources.words.join(lessons, "text", "anti", maintain_order="left")


def _words_of(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract_all(r"\p{L}+").explode()


def _plain_words(lessons: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """The common words of sensitive phrases, by `count`: `can't sleep` must not make `can't` suspect alone."""
    phrases = lessons.filter(pl.col("topic") != HARMLESS)["text"].str.to_lowercase()
    used = _words_of(phrases).value_counts()
    plain = words.filter(pl.col("topic") == HARMLESS, pl.col("rank") < _PLAIN).select("text", "topic").unique()
    return plain.join(used, "text").join(phrases.to_frame(), "text", "anti").sort("text")


def _topics(lessons: Lessons, topics: NDArray[np.int64], weights: Floats, vectors: Floats) -> NDArray[np.int8]:
    """A piece has the topic of the lessons in which it weighs most, or else that of the pieces near it."""
    rows = np.flatnonzero(lessons.sizes)
    telling = lessons.numbers[greatest(weights[lessons.numbers], lessons.firsts[rows])]
    votes = pl.DataFrame({"piece": telling, "topic": topics[rows]}).filter(pl.col("topic") != HARMLESS)
    known = votes.group_by("piece").agg(pl.col("topic").mode().min()).sort("piece")
    pieces = known["piece"].to_numpy()
    named: NDArray[np.int8] = RidgeClassifier().fit(vectors[pieces], known["topic"]).predict(vectors).astype(np.int8)
    named[pieces] = known["topic"]
    return named


def _scored(rows: pl.DataFrame, meaning: Meaning) -> pl.DataFrame:
    nowhere = np.empty(0, np.intp)
    scores = meaning.weigh(fold(rows["text"]), nowhere, nowhere).scores()
    return rows.with_columns(key=piece_keys(rows["text"]), score=scores)


def _names(sources: Sources, meaning: Meaning) -> pl.DataFrame:
    """The one-word lessons, shop texts and drug names that would be misjudged, as pieces of their own."""
    common = sources.words.filter(pl.col("rank") < _COMMON)["text"]
    in_use = pl.concat([common, _words_of(sources.shop_texts["text"])])
    drugs = sources.drug_names().filter(~pl.col("text").is_in(in_use.implode()))
    names = pl.concat([sources.lessons(), sources.shop_texts, drugs])
    names = names.filter(pl.col("text").str.len_bytes() >= _SHORTEST_NAME)
    sign = pl.when(pl.col("topic") == HARMLESS).then(-1).otherwise(1)
    names = _scored(names, meaning)
    return names.filter(pl.col("key") > 0, sign * pl.col("score") < _SURE * (sign > 0)).select(
        keys="key",
        evidence=(sign * round(_NAME_EVIDENCE / STEP)).cast(pl.Int8),
        context=pl.lit(0, pl.Int8),
        topics=pl.col("topic").clip(0).cast(pl.Int8),
    )


def trained(sources: Sources, table: Table) -> pl.DataFrame:
    """A row for each piece, in the order of the keys."""
    lexicon = Lexicon(table.keys)
    lessons = cut(examples := mixed(sources, lexicon), lexicon)
    weights = np.mean([learned(lessons, table.vectors, seed) for seed in _SEEDS], axis=0) + _BIAS
    evidence, context = np.clip(weights.T / STEP, -127, 127).round().astype(np.int8, order="C")
    topics = _topics(lessons, examples["topic"].to_numpy(), weights.sum(axis=1), table.vectors)
    pieces = pl.DataFrame({"keys": table.keys, "evidence": evidence, "context": context, "topics": topics})
    names = _names(sources, Meaning(lexicon, evidence, context, topics, np.zeros(pieces.height, bool)))
    pieces = pl.concat([names, pieces]).unique("keys", keep="first").sort("keys")
    return calmed(pieces.with_columns(is_name=np.isin(pieces["keys"], naming_keys(sources, table))), sources)


def calmed(pieces: pl.DataFrame, sources: Sources) -> pl.DataFrame:
    """The commonest words of the taught languages raise no weak alarm alone: a sensitive one would have a lesson."""
    words = _unlabelled(sources).filter(pl.col("language").is_in(list(_TAUGHT)), pl.col("rank") < _COMMONEST)
    keys, *weights = (column.to_numpy() for column in pieces)
    harmless = pl.concat([words.select("text", "topic"), sources.lessons()]).filter(topic=HARMLESS)
    alarms = _scored(harmless, Meaning(Lexicon(keys), *weights))
    alarms = alarms.filter(pl.col("score").is_between(0, _WEAK), pl.col("key") > 0).unique("key")
    cuts = pl.col("keys").replace_strict(alarms["key"], alarms["score"] / STEP + 2, default=0.0)
    return pieces.with_columns((pl.col("evidence") - cuts.round()).cast(pl.Int8))


def save(pieces: pl.DataFrame, path: Path) -> None:
    about = {"format": str(MODEL_FORMAT), "teacher": f"{TEACHER}@{TEACHER_REVISION}"}
    save_file({column.name: column.to_numpy() for column in pieces}, path, about)


if __name__ == "__main__":
    save(trained(Sources(Path(sys.argv[1])), piece_table(Path(sys.argv[2]))), MODEL_FILE)
