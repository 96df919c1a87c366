"""Places a page on the standard tree by its text alone, with no training data."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from aislemap.formats.categories import lineage, split_path
from aislemap.formats.text import terms
from aislemap.ports.taxonomy import Label
from taxonomy_svc.sites.languages import language_blocks
from taxonomy_svc.sites.model import Floats, probabilities
from taxonomy_svc.sites.neighbours import Vectors
from taxonomy_svc.sites.reading import PageText

_PASSAGE_CHARACTERS = 400
_PARENT_WEIGHT = 0.5
_SHARPNESS = 30.0
_WORD_WEIGHT = 0.15
_MAJORITY = 0.5
_UNRELATED, _RELATED = 0.15, 0.4  # scores of the best label for pages that the tree does not cover, and that it does
# What pages on any subject say. The encoder is multilingual, so these stand for other languages too.
_BOILERPLATE = (
    "home, about us, contact us, privacy policy, all rights reserved",
    "buy online, add to cart, free delivery, price, in stock",
    "sign in, username, password",
    "welcome",
    "this domain is for sale",
    "lorem ipsum dolor sit amet",
    "首页 欢迎光临 关于我们 联系我们",
    "xk qzv 0193 zzt",
)


class Placer:
    """Scores each label by meaning and by shared words, then goes down the tree while one branch holds a majority.

    A shop for running shoes ends at a leaf, and a general sports shop near the root.
    """

    def __init__(self, labels: Sequence[Label], vectors: Vectors) -> None:
        self._labels, self._vectors = labels, vectors
        position = {label.label_id: at for at, label in enumerate(labels)}
        lineages = [[position[each] for each in lineage(label.label_id) if each in position] for label in labels]
        self._depths = np.array([len(each) for each in lineages])
        self._within = _matrix([dict.fromkeys(each, 1.0) for each in lineages], len(labels))
        decayed = [{at: _PARENT_WEIGHT**up for up, at in enumerate(reversed(each))} for each in lineages]
        names = [split_path(label.label)[-1] for label in labels]
        self._boilerplate = np.linalg.qr(vectors.embed_names(_BOILERPLATE).T)[0]
        self._meanings = _unit(_matrix(decayed, len(labels)) @ self._topical(vectors.embed_names(names)))
        name_terms = [set(terms(name)) for name in names]
        labels_with = Counter(term for each in name_terms for term in each)
        self._columns = {term: at for at, term in enumerate(labels_with)}
        shares = [{self._columns[term]: 1 / len(each) for term in each} for each in name_terms]
        self._names = _matrix(shares, len(self._columns))

    def place(self, texts: Sequence[PageText]) -> list[tuple[str, float]]:
        """Each page's label, and the confidence in it."""
        scores = self._scores(texts)
        chances = probabilities(scores, _SHARPNESS) @ self._within
        related = np.clip((scores.max(axis=1) - _UNRELATED) / (_RELATED - _UNRELATED), 0, 1)
        best = np.argmax(chances + (chances >= _MAJORITY) * self._depths, axis=1)
        return [(self._labels[at].label, float(chances[page, at] * related[page])) for page, at in enumerate(best)]

    def _scores(self, texts: Sequence[PageText]) -> Floats:
        passages = [_passages(text) for text in texts]
        if not any(passages):
            return np.zeros((len(texts), len(self._labels)), np.float32)
        nearness = self._topical(self._vectors.embed([*chain(*passages)])) @ self._meanings.T
        # A passage counts as far as it is clearly about something.
        owner = np.repeat(np.arange(len(texts)), [len(each) for each in passages])
        weights = (owner == np.arange(len(texts))[:, None]) * np.maximum(nearness.max(axis=1), 0) ** 2
        meaning = weights @ nearness / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        mentions = _matrix([self._mentions(text) for text in texts], len(self._columns))
        return np.asarray(meaning + _WORD_WEIGHT * (mentions @ self._names.T).toarray())

    def _topical(self, vectors: Floats) -> Floats:
        """Less the part that boilerplate explains, by which a page about nothing is near to many labels."""
        return np.asarray(vectors - vectors @ self._boilerplate @ self._boilerplate.T)

    def _mentions(self, text: PageText) -> dict[int, float]:
        """How much the page stresses each word of the labels' names, from 0 to 1."""
        about = f"{text.title} {text.keywords} {text.description}"
        counts = Counter(terms(text.body, language_blocks(text.body)[0]) + 3 * terms(about))
        most = max(4, max(counts.values(), default=0))
        return {self._columns[term]: (count / most) ** 0.5 for term, count in counts.items() if term in self._columns}


def _passages(text: PageText) -> list[str]:
    """The encoder reads only a few dozen words at a time, so it is given the likeliest ones."""
    parts = [text.title, f"{text.keywords} {text.description}", text.headings, text.body]
    return [passage for part in parts if (passage := " ".join(part.split())[:_PASSAGE_CHARACTERS])]


def _matrix(rows: Sequence[dict[int, float]], columns: int) -> sparse.csr_array:
    values = np.array([value for row in rows for value in row.values()], np.float32)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, np.array([at for row in rows for at in row], int), starts), (len(rows), columns))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
