"""The three ways to rank documents: the published vector-space model, BM25, and BM25 with nearness and feedback."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aislemap.errors import LimitError
from aislemap.formats import text
from aislemap.formats.categories import join_path, split_path
from aislemap.ports.recommender import Answer, SearchMethod
from recommender_svc.ragged import Array, take_rows
from recommender_svc.search.index import Index, vsm_idf
from recommender_svc.search.nearness import nearness

if TYPE_CHECKING:
    from recommender_svc.search.bm25 import Best, Bm25

MAX_QUERY_CHARACTERS = 100_000
VSM_CUT = 0.2
POOL = 100  # the documents that feedback and interests may reorder
FEEDBACK_DOCUMENTS, FEEDBACK_WEIGHT = 10, 0.5
FEEDBACK_FALL = 0.15  # a document's say in the feedback falls by e for each such share of the best score that it lacks
INTEREST_BOOST = 0.5
_SOUGHT_PARTS, _LONGER_WORDS = 8, 50


class Ranking(NamedTuple):
    documents: Array
    scores: Array

    def best(self, top: int) -> "Ranking":
        """By falling score; among equals, the document that was indexed first."""
        documents, scores = self
        if len(scores) > 4 * top:
            kept = np.flatnonzero(scores >= np.partition(scores, -top)[-top])
            documents, scores = documents[kept], scores[kept]
        order = np.lexsort((documents, -scores))[:top]
        return Ranking(documents[order], scores[order])


class Query(NamedTuple):
    terms: list[int]  # in order; -1 is a word that no document holds, which has no idf and so no weight
    counts: dict[int, int]
    spellings: dict[int, str]


def parsed(index: Index, asked: str) -> Query:
    if len(asked) > MAX_QUERY_CHARACTERS:
        raise LimitError(f"a query is longer than {MAX_QUERY_CHARACTERS:,} characters")
    query, stem, words = Query([], {}, {}), text.term_maker("en"), text.words(asked, for_search=True)
    for word in filter(stem, words):
        query.terms.append(term := index.term_number(stem(word)))
        if term >= 0:
            query.counts[term], query.spellings[term] = query.counts.get(term, 0) + 1, word
    if query.counts:
        return query
    longer = _longer_words(index, list(filter(text.has_chinese, dict.fromkeys(map(stem, words)))))
    return Query(query.terms, dict.fromkeys(longer, 1), dict(zip(longer, index.terms.at(longer), strict=True)))


def _longer_words(index: Index, parts: Sequence[str]) -> list[int]:
    """The commonest terms that hold these. Segmenting 运动鞋 gives no 鞋, yet a search for 鞋 must find it."""
    terms = np.array(sorted({term for part in parts[:_SOUGHT_PARTS] for term in index.terms.holding(part)}), np.int64)
    holding = index.term_starts[terms + 1] - index.term_starts[terms]
    return list(Ranking(terms, holding.astype(float)).best(_LONGER_WORDS).documents.tolist())


def cosines(index: Index, query: Mapping[int, int]) -> Ranking:
    """The vector-space model, with weights of tf × log(N / n + 0.5), for each document that shares a term."""
    totals, query_norm = np.zeros(index.size), 0.0
    for term, count in query.items():
        postings = index.postings_of(term)
        idf = vsm_idf(index.size, postings.stop - postings.start)
        totals[index.postings[postings]] += count * idf * idf * index.posting_counts[postings]
        query_norm += (count * idf) ** 2
    documents = np.flatnonzero(totals > 0)
    return Ranking(documents, totals[documents] / index.vsm_norms[documents] / query_norm**0.5)


class Interests:
    def __init__(self, index: Index, labels: Mapping[str, float], phrases: Mapping[str, float]) -> None:
        self._index, self._labels = index, labels
        termed = ((weight, phrase, text.terms(phrase)) for phrase, weight in phrases.items())
        self._phrases = [
            (weight, phrase, set(map(index.term_number, terms))) for weight, phrase, terms in termed if terms
        ]

    def in_document(self, document: int) -> tuple[float, str]:
        """The stronger of two, with its name: the mean weight along its category path, and a phrase that it holds."""
        index = self._index
        levels = split_path(index.labels[index.label_of[document]])
        labels = [join_path(levels[:depth]) for depth in range(len(levels), 0, -1)]
        weights = {label: weight for label in labels if (weight := self._labels.get(label))}
        found = [(sum(weights.values()) / max(len(labels), 1), next(iter(weights), ""))]
        if self._phrases:
            held = set(index.document_terms[slice(*index.document_starts[document : document + 2])].tolist())
            found += [(weight, phrase) for weight, phrase, terms in self._phrases if terms <= held]
        return max(found)


class Searcher:
    def __init__(self, index: Index) -> None:
        self.index, self.facts = index, index.facts
        self._centroid = np.zeros(len(index.terms), np.float32)  # all zero between queries
        self._lock = threading.Lock()

    @cached_property
    def _bm25(self) -> "Bm25":
        from recommender_svc.search.bm25 import Bm25

        return Bm25(self.index)

    def search(
        self,
        queries: Sequence[str],
        top: int,
        method: SearchMethod,
        labels: Mapping[str, float] | None = None,
        phrases: Mapping[str, float] | None = None,
        allowed: Array | None = None,
    ) -> list[list[Answer]]:
        """`labels` and `phrases` are a subscriber's interests, with their weights. `allowed` marks documents."""
        interests = Interests(self.index, labels or {}, phrases or {}) if labels or phrases else None
        pool = max(top, POOL) if interests or method == "feedback" else top
        best = partial(self._closest, pool, allowed) if method == "vsm" else self._bm25.best(pool, allowed)
        return [self._answers(query, best, top, method == "feedback", interests) for query in queries]

    def _answers(self, asked: str, best: "Best", top: int, feedback: bool, interests: Interests | None) -> list[Answer]:
        query = parsed(self.index, asked)
        if not query.counts:
            return []
        ranking, notes = Ranking(*best(query.counts)), dict[int, str]()
        if not len(ranking.documents):
            return []
        if feedback:
            near = nearness(self.index, ranking.documents, query.terms)
            ranking = Ranking(ranking.documents, ranking.scores + near).best(len(near))
            places = {document: place for place, document in enumerate(ranking.documents[:top].tolist())}
            with self._lock:
                ranking = self._with_feedback(ranking)
        if interests:
            liked = {document: interests.in_document(document) for document in ranking.documents.tolist()}
            boosts = np.array([1 + INTEREST_BOOST * weight for weight, _ in liked.values()])
            ranking = Ranking(ranking.documents, ranking.scores * boosts)
            notes = {document: f"; interest in {name}" for document, (weight, name) in liked.items() if weight}
        if feedback or interests:
            ranking = ranking.best(top)
        documents = ranking.documents.tolist()
        if feedback:
            risen = (document for place, document in enumerate(documents) if place < places.get(document, top))
            notes = dict.fromkeys(risen, "; resembles the best results") | notes
        ids, titles = self.index.ids.at(documents), self.index.titles.at(documents)
        return list(map(Answer, ids, ranking.scores.tolist(), self._reasons(documents, query, notes), titles))

    def _closest(self, top: int, allowed: Array | None, query: Mapping[int, int]) -> Ranking:
        documents, scores = cosines(self.index, query)
        kept = (scores > VSM_CUT) & (True if allowed is None else allowed[documents])
        return Ranking(documents[kept], scores[kept]).best(top)

    def _with_feedback(self, ranking: Ranking) -> Ranking:
        """Adds each document's likeness to the few best, as Rocchio's method does."""
        index, centroid = self.index, self._centroid
        scores = ranking.scores / ranking.scores[0]
        rows, entries = take_rows(index.document_starts, ranking.documents)
        terms, weights = index.document_terms[entries].astype(np.intp), index.unit_weights[entries]
        leading = slice(rows.searchsorted(FEEDBACK_DOCUMENTS))
        try:
            np.add.at(centroid, terms[leading], weights[leading] * np.exp((scores - 1) / FEEDBACK_FALL)[rows[leading]])
            likeness = np.bincount(rows, weights * centroid[terms])
        finally:
            centroid[terms[leading]] = 0
        return Ranking(ranking.documents, scores + FEEDBACK_WEIGHT * likeness / likeness.max())

    def _reasons(self, documents: list[int], query: Query, notes: Mapping[int, str]) -> list[str]:
        """The query's words that each document holds, and its note."""
        starts, terms, spelled = self.index.document_starts.data, self.index.document_terms.data, query.spellings.get
        return [
            f"matches {', '.join(filter(None, map(spelled, terms[starts[at] : starts[at + 1]])))}{notes.get(at, '')}"
            for at in documents
        ]
