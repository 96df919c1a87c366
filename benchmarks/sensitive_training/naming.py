"""Finds the pieces that name a sensitive subject outright: those that lie near the lists' words."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from aislemap.privacy.folding import fold
from aislemap.privacy.sensitive_pieces import Keys, Lexicon
from aislemap.privacy.sensitive_words import Role
from benchmarks.sensitive_training.examples import HARMLESS, Sources
from benchmarks.sensitive_training.vocabulary import Table, piece_keys

_RANKS, _RANDOM_PIECES, _SCALE = 40_000, 15_000, 8
_SEEDS, _LEAST_CHANCE = (0, 1), 0.35


def naming_keys(sources: Sources, table: Table) -> Keys:
    """The lists keep the last word on their own terms, which may name a subject only as a whole level."""
    words = sources.words.filter(pl.col("rank") < _RANKS)["text"].unique()
    listed = _among(table, words.filter(sources.listed_topics(words, Role.ROOTS) != HARMLESS))
    harmless = np.zeros(len(table.keys), bool)
    texts = pl.concat([sources.shop_texts, sources.lessons()]).filter(topic=HARMLESS)["text"]
    harmless[Lexicon(table.keys).cut(fold(texts).points).numbers] = True
    chances = np.zeros(len(table.keys))
    for seed in _SEEDS:
        taught = listed | harmless
        taught[np.random.default_rng(seed).choice(len(taught), _RANDOM_PIECES)] = True
        network = MLPClassifier((64,), alpha=0.3, max_iter=8, learning_rate_init=0.002, random_state=seed)
        network.fit(table.vectors[taught] * _SCALE, listed[taught])
        batches = np.array_split(table.vectors, 50)
        chances += np.concatenate([network.predict_proba(batch * _SCALE)[:, 1] for batch in batches]) / len(_SEEDS)
    return table.keys[(chances > _LEAST_CHANCE) & ~listed & ~harmless]


def _among(table: Table, words: pl.Series) -> NDArray[np.bool_]:
    return np.isin(table.keys, piece_keys(words))
