import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors.numpy import save_file
from sklearn.linear_model import RidgeClassifier

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_meaning import MODEL_FILE, MODEL_FORMAT, PAIR_SHIFT, STEP, Meaning, Pairs, greatest
from aislemap.privacy.sensitive_pieces import Lexicon
from benchmarks.sensitive_training.examples import HARMLESS, WELL_TAUGHT, Sources
from benchmarks.sensitive_training.naming import naming_keys
from benchmarks.sensitive_training.network import Lessons, cut, joined, learned, pairs_in, plain_context, summing, whole
from benchmarks.sensitive_training.teacher import TEACHER, TEACHER_REVISION, Teacher
from benchmarks.sensitive_training.vocabulary import Space, piece_keys, teacher_space, words_of
from taxonomy_svc.encoder import Floats

Tensors = dict[str, NDArray[Any]]

_TAUGHT = {"en": 10} | dict.fromkeys(("de", "es", "fr", "ja", "ru", "zh"), 3)  # by how many lessons they have
_BIAS = np.float32([0.3, -0.22])  # more evidence, less context: a long title has more chances of a false alarm
_GUESSED = 0.85  # off the evidence of a piece that the teacher has not read, which is most often part of a rare word
_DOUBTFUL = 2.5  # a text that scores more is not presumed to be harmless
_LEAST_PAIR = 0.1
_SEEDS = (0, 1)
_NAME_EVIDENCE, _SURE, _SHORTEST_NAME = 3, 1, 5  # the last in bytes: a shorter name starts too many other words
_NAME_PIECES, _WEAK = 3, 1.25
_COMMONEST, _PLAIN, _COMMON = 6_000, 6_000, 30_000  # ranks by frequency


def mixed(sources: Sources, space: Space) -> Lessons:
    """All examples, with each one's share of the draws."""
    lessons, words, is_harmless = sources.lessons().with_row_index(), _unlabelled(sources), pl.col("topic") == HARMLESS
    keys = space.pieces.keys
    # A brand falls into pieces that mean nothing. To learn from them would make every unknown brand suspect.
    pieces = Lexicon(keys[space.is_general]).cut((folded := fold(lessons["text"])).points)
    is_brand = lessons["text"].str.contains(r"^\p{Latin}+$")
    is_brand &= pl.Series(np.bincount(folded.rows_at(pieces.starts), minlength=lessons.height) >= _NAME_PIECES)
    rank, even = pl.col("rank").cast(pl.Float64), pl.repeat(1.0, pl.len())
    by_topic = pl.len().over("topic") ** -0.3
    by_language = pl.col("language").replace_strict(_TAUGHT, default=1)

    def drawn(rows: pl.DataFrame, share: float, weight: pl.Expr, is_presumed: bool = False) -> pl.DataFrame:
        return rows.with_columns(share=share * weight / weight.sum(), is_presumed=is_presumed)

    def both_sides(rows: pl.DataFrame, share: float) -> pl.DataFrame:
        return pl.concat(
            [drawn(rows.filter(~is_harmless), share, by_topic), drawn(rows.filter(is_harmless), share, even)]
        )

    others = [
        drawn(sources.list_terms(), 0.015, by_topic),
        drawn(words.filter(~is_harmless), 0.015, by_topic * (rank + 5_000) ** -0.5),
        drawn(sources.phrases(), 0.05, even, True),
        drawn(words.filter(is_harmless), 0.09, by_language * (rank + 500) ** -0.7, True),
        drawn(sources.shop_texts, 0.18, even),
        drawn(sources.brands, 0.03, even),
        drawn(_plain_words(lessons, words), 0.01, pl.col("count").sqrt(), True),
    ]
    everything, read = np.ones(len(keys), bool), both_sides(lessons, 0.05)
    return joined(
        cut(both_sides(lessons, 0.12), keys, everything),
        # What comes to be judged has rare words too, but others than the lessons have.
        cut(both_sides(lessons.filter(~is_brand | is_harmless), 0.1), keys, space.is_general),
        whole(read, len(keys) + read["index"].to_numpy().astype(np.intp)),
        *(cut(rows, keys, everything) for rows in others),
    )


def _plain_examples(sources: Sources) -> pl.DataFrame:
    """Labelled ones only: presumed ones make the linear model worse."""
    lessons = sources.lessons().with_columns(share=pl.when(pl.col("topic") == HARMLESS).then(1.5).otherwise(0.8))
    titles = sources.shop_texts.filter(pl.col("text").str.count_matches(" ") > 2)
    others = pl.concat([titles, sources.brands]).with_columns(share=0.25)
    return pl.concat([lessons, others]).with_columns(is_presumed=False)


def _unlabelled(sources: Sources) -> pl.DataFrame:
    """The words that are no lesson."""
    lessons = sources.lessons().select(pl.col("text").str.to_lowercase())
    return sources.words.join(lessons, "text", "anti", maintain_order="left")


def _plain_words(lessons: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """The common words of sensitive phrases, by `count`: `can't sleep` must not make `can't` suspect alone."""
    phrases = lessons.filter(pl.col("topic") != HARMLESS)["text"].str.to_lowercase()
    used = words_of(phrases).value_counts()
    plain = words.filter(pl.col("topic") == HARMLESS, pl.col("rank") < _PLAIN).select("text", "topic").unique()
    return plain.join(used, "text").join(phrases.to_frame(), "text", "anti").sort("text")


def _topics(lessons: Lessons, weights: Floats, vectors: Floats) -> NDArray[np.int8]:
    """A piece has the topic of the lessons in which it weighs most, or else that of the pieces near it."""
    rows = np.flatnonzero(lessons.sizes)
    telling = lessons.numbers[greatest(weights[lessons.numbers], lessons.firsts[rows])]
    votes = pl.DataFrame({"piece": telling, "topic": lessons.topics[rows]}).filter(pl.col("topic") != HARMLESS)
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
    in_use = pl.concat([common, words_of(sources.shop_texts["text"])])
    # A word in common use may have other senses, which only training can weigh.
    is_free = (pl.col("topic") == HARMLESS) | ~pl.col("text").str.to_lowercase().is_in(in_use.implode())
    names = pl.concat([sources.lessons(), sources.shop_texts, sources.drug_names()]).filter(is_free)
    names = names.filter(pl.col("text").str.len_bytes() >= _SHORTEST_NAME)
    sign = pl.when(pl.col("topic") == HARMLESS).then(-1).otherwise(1)
    names = _scored(names, meaning)
    return names.filter(pl.col("key") > 0, sign * pl.col("score") < _SURE * (sign > 0)).select(
        keys="key",
        evidence=(sign * round(_NAME_EVIDENCE / STEP)).cast(pl.Int8),
        context=pl.lit(0, pl.Int8),
        topics=pl.col("topic").clip(0).cast(pl.Int8),
        is_name=False,
    )


def trained(sources: Sources, space: Space) -> Tensors:
    table, lessons, vectors = space.pieces, mixed(sources, space), np.vstack([space.pieces.vectors, space.lessons])
    pairs, count = pairs_in(lessons), len(table.keys)
    context, bias = plain_context(cut(_plain_examples(sources), table.keys, np.ones(count, bool)), vectors)
    is_doubtful = lessons.is_presumed & (summing(lessons, len(vectors)) @ context + bias > _DOUBTFUL)
    lessons = lessons._replace(shares=lessons.shares * ~is_doubtful)
    runs = [learned(lessons, vectors, pairs, seed) for seed in _SEEDS]
    weights, of_pair = (np.mean(each, axis=0) for each in zip(*runs, strict=True))
    weights = (weights + np.stack([np.full_like(context, bias), context], axis=1)) / 2 + _BIAS
    weights[:count, 0] -= _GUESSED * space.is_guessed
    of_pair /= 2
    pieces = pl.DataFrame(
        {
            "keys": table.keys,
            "evidence": _stored(weights[:count, 0]),
            "context": _stored(weights[:count, 1]),
            "topics": _topics(lessons, weights.sum(axis=1), vectors)[:count],
            "is_name": np.isin(table.keys, naming_keys(sources, table)),
        }
    )
    pieces = pl.concat([_names(sources, _alone(pieces)), pieces]).unique("keys", keep="first").sort("keys")
    pieces = calmed(pieces, sources)
    # The names have shifted the pieces' numbers.
    numbers, counts = pieces["keys"].to_numpy().searchsorted(table.keys), np.abs(of_pair) >= _LEAST_PAIR
    pairs = numbers[pairs >> PAIR_SHIFT] << PAIR_SHIFT | numbers[pairs % (1 << PAIR_SHIFT)]
    tensors = {column.name: column.to_numpy() for column in pieces}
    return tensors | {"pair_keys": pairs[counts], "pair_weights": _stored(of_pair[counts])}


def _stored(weights: Floats) -> NDArray[np.int8]:
    return np.clip(weights / STEP, -127, 127).round().astype(np.int8)


def _alone(pieces: pl.DataFrame) -> Meaning:
    """Without pairs, which is enough to judge one word."""
    keys, *weights = (column.to_numpy() for column in pieces)
    return Meaning(Lexicon(keys), Pairs(np.empty(0, np.int64), np.empty(0, np.int8)), *weights)


def calmed(pieces: pl.DataFrame, sources: Sources) -> pl.DataFrame:
    """The commonest words of the taught languages raise no weak alarm alone: a sensitive one would have a lesson."""
    words = _unlabelled(sources).filter(pl.col("language").is_in(WELL_TAUGHT), pl.col("rank") < _COMMONEST)
    harmless = pl.concat([words.select("text", "topic"), sources.lessons()]).filter(topic=HARMLESS)
    alarms = _scored(harmless, _alone(pieces))
    alarms = alarms.filter(pl.col("score").is_between(0, _WEAK), pl.col("key") > 0).unique("key")
    cuts = pl.col("keys").replace_strict(alarms["key"], alarms["score"] / STEP + 2, default=0.0)
    return pieces.with_columns((pl.col("evidence") - cuts.round()).cast(pl.Int8))


def save(tensors: Tensors, path: Path) -> None:
    about = {"format": str(MODEL_FORMAT), "teacher": f"{TEACHER}@{TEACHER_REVISION}"}
    save_file(tensors, path, about)


if __name__ == "__main__":
    data, edict, cache = map(Path, sys.argv[1:])
    given = Sources(data)
    save(trained(given, teacher_space(Teacher(cache), given.words_to_read, given.lessons()["text"], edict)), MODEL_FILE)
