"""Tells an item's label from its title, by kernel ridge regression on the items that have one.

Ridge regression gives each example's held-out scores for the price of one fit, and those set how sure a guess must be.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import linalg, sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from aislemap.errors import UnavailableError
from aislemap.formats import text
from aislemap.formats.categories import join_path, split_path

Embed = Callable[[Sequence[str]], np.ndarray]
MAX_EXAMPLES = 6500  # the fit's memory is their square
MIN_UNSURE = 30  # fewer titles that spelling leaves open are not worth the models' download
MAX_EMBEDDED = 10_000
PRECISION = 0.925  # on held-out examples; a margin over 90% for titles that are less like them
_RIDGE = 0.4
_LEAST_CHANCE, _LEAST_CHANCE_ABOVE = 0.5, 0.85  # of an example's label, and of a node above those
# A label's log-odds, from the root of its score, its top category's score, and the title's likeness to its name.
_SCORE_WEIGHT, _TOP_WEIGHT, _NAME_WEIGHT = 8.7, 3.5, 2.8
_NO_LABEL_ODDS = 5  # the rival of every label, which wins if the title is like no example
_CLAUSE_END = re.compile(r" [-|\u2013] |[,(]| (?:for|with|in|by) ")
_TITLE_CHARACTERS = 200
_BLOCK = 1000


def inferred_labels(examples: Iterable[pl.DataFrame], titles: pl.Series, embed: Embed) -> pl.Series:
    """For each title the deepest label that is sure enough, or null. Examples have a `title` and a `label`."""
    asked = titles.unique(maintain_order=True)
    sample = _sample(examples, asked)
    if sample.height < 2:
        return titles.clear(len(titles))
    known, wanted = _plain(sample["title"]), _plain(asked)
    tree, spelling = _Tree(sample["label"]), _Spelling(known)
    guesses = _guesses(tree, len(asked), lambda rows: spelling.likeness(wanted[rows]), spelling.likeness(known))
    unsure = len(asked) - guesses.is_in(tree.labels).sum()
    if unsure >= MIN_UNSURE and len(asked) <= MAX_EMBEDDED:
        try:
            guesses = _by_meaning(tree, spelling, known, wanted, embed)
        except UnavailableError as error:
            logging.getLogger("aislemap").warning("Categories are inferred from spelling alone: %s", error)
    return titles.replace_strict(asked, guesses, return_dtype=pl.String)


def _plain(titles: pl.Series) -> pl.Series:
    return pl.Series([text.normalise(title[:_TITLE_CHARACTERS]) for title in titles], dtype=pl.String)


def _sample(examples: Iterable[pl.DataFrame], asked: pl.Series) -> pl.DataFrame:
    """Of a large catalogue: first a few examples that share each word of the titles, then each label's in turn."""
    words = pl.col("title").str.to_lowercase().str.extract_all(r"[\p{L}--\p{Han}]{3,}|\p{Han}{2}")
    sought = asked.head(MAX_EXAMPLES).to_frame("title").select(word=words).explode("word").drop_nulls().unique()
    kept = pl.DataFrame(schema={"title": pl.String, "label": pl.String})
    for batch in examples:
        kept = pl.concat([kept, batch.select(kept.columns).drop_nulls()]).unique(maintain_order=True)
        if kept.height > MAX_EXAMPLES:
            rows = kept.sort(pl.col("title").hash()).with_row_index("row")
            sharing = rows.select("row", word=words).explode("word").join(sought, on="word", maintain_order="left")
            near = sharing.group_by("word").head(3)["row"].unique().sort().head(MAX_EXAMPLES // 2)
            turn = pl.int_range(pl.len()).over("label")
            kept = rows.sort(~pl.col("row").is_in(near.implode()), turn, "row").head(MAX_EXAMPLES).drop("row")
    return kept


class _Tree:
    """The examples' labels, and every node above them, deepest first."""

    def __init__(self, labels: pl.Series) -> None:
        self.labels = labels.unique().sort().to_list()
        self.of_examples = labels.cast(pl.Enum(self.labels)).to_physical().to_numpy().astype(np.int64)
        lineages = [[tuple(path[:end]) for end in range(1, len(path) + 1)] for path in map(split_path, self.labels)]
        nodes = sorted({node for lineage in lineages for node in lineage}, key=lambda node: (-len(node), node))
        places = {node: place for place, node in enumerate(nodes)}
        pairs = [(label, places[node]) for label, lineage in enumerate(lineages) for node in lineage]
        self.under = sparse.csr_array((np.ones(len(pairs), np.float32), tuple(zip(*pairs, strict=True))))
        self.names = pl.Series([*map(join_path, nodes), None], dtype=pl.String)
        self._tops = self.under[:, [len(node) == 1 for node in nodes]]
        self._floors = np.where(self.names.head(-1).is_in(self.labels), _LEAST_CHANCE, _LEAST_CHANCE_ABOVE)

    def chances(self, scores: np.ndarray, priors: np.ndarray | float) -> np.ndarray:
        """Of lying at or under each node."""
        odds = _SCORE_WEIGHT * np.sqrt(scores.clip(0)) + _TOP_WEIGHT * (scores @ self._tops @ self._tops.T) + priors
        with_rival = np.pad(odds, ((0, 0), (0, 1)), constant_values=_NO_LABEL_ODDS)
        return np.asarray(special.softmax(with_rival, axis=1)[:, :-1] @ self.under)

    def deepest(self, chances: np.ndarray, least: float) -> np.ndarray:
        """-1 where no node is likely enough."""
        is_sure = chances > self._floors.clip(least)
        return np.where(is_sure.any(axis=1), is_sure.argmax(axis=1), -1)

    def least_chance(self, chances: np.ndarray) -> float:
        """The lowest that keeps the examples' own guesses precise enough."""
        truth = self.under[self.of_examples].toarray()
        for least in np.arange(_LEAST_CHANCE, 1, 0.01):
            nodes = self.deepest(chances, least)
            right = truth[np.arange(len(nodes)), nodes][nodes >= 0]
            if right.sum() >= PRECISION * len(right):
                return float(least)
        return 1.0


class _Spelling:
    """Cosines with the examples, by runs of characters, by words, and by the words that say what the thing is."""

    def __init__(self, examples: pl.Series) -> None:
        shortest = 1 if 2 * sum(map(text.has_chinese, examples)) > len(examples) else 3
        weighted = partial(TfidfVectorizer, sublinear_tf=True, dtype=np.float32)
        self._shares = {
            weighted(analyzer="char_wb", ngram_range=(shortest, shortest + 2)): 0.7,
            weighted(analyzer=lambda title: text.terms(title) or [""]): 0.3,
            weighted(analyzer=_head_words, use_idf=False): 0.15,
        }
        vectors = self._joined(lambda vectorizer: vectorizer.fit_transform(examples))
        # A sparse product is slow for the features that many titles have.
        self._is_common = np.diff(vectors.indptr) > len(examples) // 40
        self._common, self._rare = vectors[:, self._is_common].toarray().T, vectors[:, ~self._is_common].T.tocsr()

    def likeness(self, titles: pl.Series) -> np.ndarray:
        vectors = self._joined(lambda vectorizer: vectorizer.transform(titles))
        cosines: np.ndarray = vectors[:, self._is_common].toarray() @ self._common
        rare = vectors[:, ~self._is_common].tocsr()
        for rows in _blocks(len(titles)):
            cosines[rows] += (rare[rows] @ self._rare).toarray()
        return cosines

    def _joined(self, vectors_of: Callable[[Any], Any]) -> Any:
        parts = [vectors_of(vectorizer) * share**0.5 for vectorizer, share in self._shares.items()]
        return sparse.hstack(parts, "csc", np.float32)


def _head_words(title: str) -> list[str]:
    """A title's first clause tends to end in the kind of thing that it is."""
    return [term for term in text.terms(_CLAUSE_END.split(title)[0]) if term.isalpha()][-2:] or [title]


def _by_meaning(tree: _Tree, spelling: _Spelling, known: pl.Series, wanted: pl.Series, embed: Embed) -> pl.Series:
    """With the model's vectors too, by which a title is also like a label's own name."""
    vectors = embed([*known, *wanted])
    spread = vectors[: len(known)].std(axis=0) + 1e-6  # so that each model has the same say
    vectors = normalize((vectors - vectors[: len(known)].mean(axis=0)) / spread)
    examples, asked = vectors[: len(known)], vectors[len(known) :]
    names = embed([text.normalise(split_path(label)[-1]) for label in tree.labels])
    names = _NAME_WEIGHT * normalize((names - names.mean(axis=0)) / spread)

    def likeness(titles: pl.Series, meanings: np.ndarray) -> np.ndarray:
        cosines = spelling.likeness(titles)
        for rows in _blocks(len(titles)):
            near = meanings[rows] @ examples.T
            cosines[rows] += near * (np.abs(near) + 0.3)
        return cosines

    kernel = likeness(known, examples)
    priors = examples @ names.T, asked @ names.T
    return _guesses(tree, len(wanted), lambda rows: likeness(wanted[rows], asked[rows]), kernel, priors)


def _guesses(
    tree: _Tree,
    count: int,
    likeness: Callable[[slice], np.ndarray],
    kernel: np.ndarray,
    priors: tuple[np.ndarray, np.ndarray] | None = None,
) -> pl.Series:
    """`priors` are added to the log-odds of the examples and of the titles. The kernel is overwritten."""
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    targets = np.zeros((len(kernel), len(tree.labels)), np.float32)
    targets[np.arange(len(kernel)), tree.of_examples] = 1
    factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((factor, True), targets, check_finite=False)
    inverse_factor, _ = linalg.lapack.strtri(factor, lower=True, overwrite_c=True)
    held_out = targets - weights / np.einsum("ij,ij->j", inverse_factor, inverse_factor)[:, None]
    least = tree.least_chance(tree.chances(held_out, priors[0] if priors else 0))
    chances = (tree.chances(likeness(rows) @ weights, priors[1][rows] if priors else 0) for rows in _blocks(count))
    return tree.names.gather(np.concatenate([tree.deepest(block, least) for block in chances]))


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
