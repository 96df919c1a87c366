"""Distils the judge of meaning that ships: `python -m benchmarks.sensitive_training DATA`.

The word lists label the common words of 40 languages. A teacher learns those labels from the words' vectors in the
sentence model, where a word lies near its translations and synonyms, and so finds the words that the lists lack.
The student learns the teacher's verdicts from character n-grams, which need no tokenizer and cover inflections.
"""

import json
import sys
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import wordfreq
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.neural_network import MLPClassifier
from tokenizers import Tokenizer

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_meaning import (
    MODEL_FILE,
    MODEL_FORMAT,
    SLOT_BITS,
    TOPIC_SLOT_BITS,
    Meaning,
    gram_slots,
    word_starts,
)
from aislemap.privacy.sensitive_rules import shipped_languages, shipped_rules
from aislemap.privacy.sensitive_words import Role, Vocabulary
from benchmarks.sensitive import gold_paths, product_titles
from taxonomy_svc.encoder import Encoder

TEACHER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEACHER_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WORDS_A_LANGUAGE = 30_000
_UNKNOWN_TO_TEACHER = {"bn", "ta"}
_CANDIDATES, _LISTED_LESSONS, _HARMLESS_LESSONS = 20_000, 7_000, 5_000
_DOUBTFUL, _SURE, _VERY_SURE = 0.3, 0.9, 0.97
_SHRINKAGE, _MARGIN = 1e-6, 0.2
_TREES = ("google-2015-en", "google-2015-zh", "jd", "jd-menu", "tiktok-shop", "iab-content")
_EVERYDAY = Path(__file__).with_name("sensitive_everyday.txt")


class Words:
    """Common words, with the `topic` that the lists give each (0 for none), and whether shops use it harmlessly."""

    def __init__(self, data: Path) -> None:
        rules = shipped_rules()
        self.vocabulary = Vocabulary(rules, shipped_languages(), list(rules.topics.items()), {})
        ranked = [
            pl.DataFrame(
                {"word": list(chain(*wordfreq.get_frequency_list(code, "small")))[:WORDS_A_LANGUAGE]}
            ).with_row_index("rank")
            for code in sorted(set(wordfreq.available_languages("small")) - _UNKNOWN_TO_TEACHER)
        ]
        words = pl.concat(ranked).filter(pl.col("word").str.contains(r"^[\p{L}\p{M}]{2,}$"))
        words = words.sort("rank", maintain_order=True).unique("word", keep="first", maintain_order=True)
        self.harmless_texts = self._harmless_texts(data)
        in_shops = self.harmless_texts.str.to_lowercase().str.extract_all(r"\p{L}+").explode().unique()
        self.rows = words.with_columns(
            topic=self.topics(words["word"]),
            everyday=pl.col("word").is_in(_EVERYDAY.read_text(encoding="utf-8").partition("\n")[2].split()),
            in_shops=pl.col("word").is_in(in_shops.implode()),
        )

    def topics(self, texts: pl.Series) -> NDArray[np.intp]:
        roles = self.vocabulary.find(fold(texts)).by_row(len(texts))
        named = np.bitwise_or.reduce(roles[:, : Role.ROOTS], axis=1)
        return np.frexp(named & -named)[1].astype(np.intp)

    def _harmless_texts(self, data: Path) -> pl.Series:
        """Names in trees with no listed word in their path, their translations, and every other product title."""
        paths = pl.Series(
            [path for name in _TREES for path in (data / f"taxonomy/{name}.txt").read_text().splitlines()]
        )
        paths = paths.filter(self.topics(paths.str.replace(r"^[^>]*>", "")) == 0)
        twins = pl.read_csv(data / "taxonomy/gold-google-to-en.tsv.gz", separator="\t", quote_char=None)
        is_scored = pl.col("source").is_in(gold_paths(data)["path"].implode())
        translated = twins.filter(pl.col("target").is_in(paths.implode()), ~is_scored)["source"]
        titles = pl.concat(product_titles(data, language).gather_every(2) for language in ("en", "zh"))
        texts = pl.concat([pl.concat([paths, translated]).str.split(" > ").list.last(), titles]).unique(
            maintain_order=True
        )
        return texts.filter(self.topics(texts) == 0)


def _candidates(model: Path, rows: pl.DataFrame) -> NDArray[np.intp]:
    """The unlisted words that the model's token table puts nearest to listed ones. Its layers are too slow for all."""
    tokenizer = Tokenizer.from_str((model / "tokenizer.json").read_text()).compile()
    with safe_open(model / "model.safetensors", framework="np") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    tokens = [each.ids[1:-1] for each in tokenizer.encode_batch(rows["word"].to_list(), padding=None)]
    starts = np.cumsum([0, *map(len, tokens)])
    counts = sparse.csr_array(
        (np.ones(starts[-1], np.float32), np.concatenate(tokens), starts), (len(tokens), len(table))
    )
    listed = rows["topic"].to_numpy() > 0
    unlisted = np.flatnonzero(~listed)
    lessons = np.concatenate([np.flatnonzero(listed), np.random.default_rng(0).choice(unlisted, 90_000, False)])
    network = _network(epochs=5).fit(_scaled(counts[lessons] @ table), listed[lessons])
    chances = [network.predict_proba(_scaled(counts[batch] @ table))[:, 1] for batch in np.array_split(unlisted, 20)]
    return np.sort(unlisted[np.argsort(-np.concatenate(chances), kind="stable")[:_CANDIDATES]])


def _vectors(model: Path, words: pl.Series, cache: Path) -> NDArray[np.float32]:
    """Kept between runs, since this takes minutes."""
    known = pl.read_parquet(cache) if cache.exists() else None
    new = words if known is None else words.filter(~words.is_in(known["word"].implode()))
    if len(new := new.unique(maintain_order=True)):
        encoded = pl.DataFrame({"word": new, "vector": Encoder(model).encode(new.to_list())})
        (known := encoded if known is None else known.vstack(encoded)).write_parquet(cache)
    return _scaled(words.to_frame().join(known, "word", "left", maintain_order="left")["vector"].to_numpy())


def _scaled(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return 8 * vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _network(epochs: int) -> MLPClassifier:
    return MLPClassifier((96,), alpha=0.05, batch_size=256, max_iter=epochs, learning_rate_init=0.002, random_state=0)


def taught(words: Words, cache: Path) -> pl.DataFrame:
    """The words, with the teacher's `chance` that each is sensitive, and the `topic` that it gives."""
    files = ["config.json", "tokenizer.json", "model.safetensors", "1_Pooling/config.json"]
    model, rows = (
        Path(snapshot_download(TEACHER, revision=TEACHER_REVISION, allow_patterns=files)),
        words.rows.with_row_index(),
    )
    candidates = rows[_candidates(model, rows)]
    unlisted = rows.filter(topic=0)
    common = unlisted.filter(~pl.col("index").is_in(candidates["index"].implode()), pl.col("word").hash(0) % 30 == 0)
    lessons = pl.concat(
        [
            rows.filter(pl.col("topic") > 0).head(_LISTED_LESSONS),
            common.head(_HARMLESS_LESSONS),
            unlisted.filter("in_shops").head(_HARMLESS_LESSONS // 2),
            *[candidates.filter("in_shops")] * 3,
            *[unlisted.filter("everyday")] * 10,
        ]
    )
    vectors = _vectors(model, pl.concat([lessons["word"], candidates["word"]]), cache)
    chances = (
        _network(epochs=15).fit(vectors[: lessons.height], lessons["topic"]).predict_proba(vectors[lessons.height :])
    )
    chance, topic = (rows["topic"] > 0).to_numpy().astype(float), rows["topic"].to_numpy().copy()
    chance[candidates["index"]] = (1 - chances[:, 0]) * ~(candidates["in_shops"] | candidates["everyday"]).to_numpy()
    topic[candidates["index"]] = 1 + chances[:, 1:].argmax(axis=1)
    return rows.with_columns(chance=chance, listed=pl.col("topic") > 0, topic=topic)


def _grams(texts: pl.Series) -> tuple[sparse.csr_array, NDArray[np.intp]]:
    """The n-grams of each word of the texts, by slot, and the text that each word is of."""
    folded = fold(texts)
    starts, slots = word_starts(folded.points), np.stack(list(gram_slots(folded.points)), axis=1)
    bounds = np.append(starts, len(slots)) * slots.shape[1]
    shape = (len(starts), 1 << SLOT_BITS)
    cells = slots.ravel()[bounds[0] :].astype(np.int32)
    grams = sparse.csr_array(((cells > 0).astype(np.float32), cells, (bounds - bounds[0]).astype(np.int32)), shape)
    grams.eliminate_zeros()
    return grams, folded.rows_at(starts)


def distilled(verdicts: pl.DataFrame, harmless_texts: pl.Series) -> Meaning:
    unspaced_words = _unspaced_words(verdicts, harmless_texts)
    grams, of_word = _grams(verdicts["word"])
    firsts = np.flatnonzero(np.diff(of_word, prepend=-1))
    grams, verdicts = grams[firsts], verdicts[of_word[firsts]]
    # Words that the teacher doubts teach nothing.
    kept = np.flatnonzero(~verdicts["chance"].is_between(_DOUBTFUL, _SURE).to_numpy())
    grams, verdicts = grams[kept], verdicts[kept]
    is_sensitive = (verdicts["chance"] > _SURE).to_numpy()
    harmless = _grams(harmless_texts)[0]
    labels = np.concatenate([is_sensitive, np.zeros(harmless.shape[0], bool)])
    student = SGDClassifier(
        "hinge", alpha=_SHRINKAGE, max_iter=12, tol=None, average=True, class_weight={True: 3}, random_state=0
    )
    student.fit(sparse.vstack([grams, harmless], "csr"), labels)
    scale = 127 / np.abs(student.coef_).max()

    sensitive = grams[np.flatnonzero(is_sensitive)]
    coarse = sparse.csr_array(
        (sensitive.data, sensitive.indices >> (SLOT_BITS - TOPIC_SLOT_BITS), sensitive.indptr),
        (sensitive.shape[0], 1 << TOPIC_SLOT_BITS),
    )
    topics = (
        SGDClassifier("hinge", fit_intercept=False, random_state=0)
        .fit(coarse, verdicts["topic"].filter(is_sensitive))
        .coef_.T
    )
    return Meaning(
        _bytes(student.coef_[0] * scale),
        _bytes(topics * 127 / np.abs(topics).max()),
        round((_MARGIN - student.intercept_[0]) * scale),
        unspaced_words,
    )


def _unspaced_words(verdicts: pl.DataFrame, harmless_texts: pl.Series) -> dict[str, list[str]]:
    """They match inside other words, so only the surest are kept, if no harmless text holds them."""
    is_whole = pl.col("word").str.contains(r"^(?:\p{Han}{2,}|[\p{Han}\p{Hangul}\p{Katakana}\p{Hiragana}ー]{3,})$")
    sure = verdicts.filter(is_whole, ~pl.col("listed"), pl.col("chance") > _VERY_SURE)
    harmless = fold(harmless_texts).text()
    sure = sure.filter([key not in harmless for key in fold(sure["word"]).texts()])
    return {name: sure.filter(topic=number)["word"].to_list() for number, name in enumerate(shipped_rules().topics, 1)}


def _bytes(weights: NDArray[np.float64]) -> NDArray[np.int8]:
    return np.ascontiguousarray(weights.round(), np.int8)


def save(meaning: Meaning, path: Path) -> None:
    about = {"format": MODEL_FORMAT, "threshold": meaning.threshold, "teacher": f"{TEACHER}@{TEACHER_REVISION}"}
    about["unspaced_words"] = json.dumps(meaning.unspaced_words, ensure_ascii=False)
    arrays = {"weights": meaning.weights, "topic_weights": meaning.topic_weights}
    save_file(arrays, path, {name: str(value) for name, value in about.items()})


if __name__ == "__main__":
    common_words = Words(Path(sys.argv[1]))
    vector_cache = Path(tempfile.gettempdir()) / f"aislemap-word-vectors-{TEACHER_REVISION}.parquet"
    save(distilled(taught(common_words, vector_cache), common_words.harmless_texts), MODEL_FILE)
