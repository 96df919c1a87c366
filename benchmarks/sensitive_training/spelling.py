"""Picks the rare words that are worth the teacher's time, and spells drugs as other languages do."""

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

_SUSPECTS, _HARMLESS_WORDS = 70_000, 200_000
_CYRILLIC = dict(
    zip(
        "ph th ch qu ce ci cy x a b c d e f g h i j k l m n o p q r s t u v w y z".split(),  # noqa: SIM905
        "ф т х кв це ци ци кс а б к д е ф г г и й к л м н о п к р с т у в в и з".split(),  # noqa: SIM905
        strict=True,
    )
)


def suspects(sensitive: pl.Series, words: pl.Series) -> pl.Series:
    """Those of the words that are spelled most like the sensitive ones."""
    grams = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 5), alternate_sign=False)
    examples = pl.concat([sensitive, words.sample(_HARMLESS_WORDS, seed=0)])
    model = SGDClassifier("log_loss", alpha=2e-6, class_weight="balanced", random_state=0)
    model.fit(grams.transform(examples), np.arange(len(examples)) < len(sensitive))
    return words.gather(np.argsort(-model.decision_function(grams.transform(words)), kind="stable")[:_SUSPECTS])


def respelled(drugs: pl.Series) -> pl.Series:
    """A piece matches the start of a word, so `mirtazapin` finds `mirtazapina` too."""
    stems = drugs.str.strip_suffix("e")
    phonetic = stems.str.replace_many(["ph", "th", "y"], ["f", "t", "i"])
    cyrillic = stems.str.replace_many(_CYRILLIC, leftmost=True)
    return pl.concat([drugs, stems, phonetic, cyrillic]).unique(maintain_order=True)
