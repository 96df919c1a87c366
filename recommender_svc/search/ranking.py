"""The three ways to rank documents: the published vector-space model, BM25, and BM25 with nearness and feedback."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aislemap.errors import LimitError
from aislemap.formats import text
from aislemap.formats.categories import join_path, split_path
from aislemap.ports.recommender import Answer, SearchMethod
from recommender_svc.ragged import Array, find, take_rows
from recommender_svc.search.index import Index, vsm_idf
from recommender_svc.search.nearness import nearness

MAX_QUERY_CHARACTERS = 100_000
VSM_CUT = 0.2
POOL = 100  # the documents that feedback and interests may reorder
FEEDBACK_DOCUMENTS, FEEDBACK_WEIGHT = 10, 0.5
FEEDBACK_FALL = 0.15  # a document's say in the feedback falls by e for each such share of the best score that it lacks
INTEREST_BOOST = 0.5
_SOUGHT_PARTS, _LONGER_WORDS = 8, 50
_PRUNED_FROM = 2000  # a shorter posting list is read sooner than it is avoided


class Ranking(NamedTuple):
    documents: Array
    scores: Array

    def best(self, top: int) -> "Ranking":
        """By falling score; among equals, the document that was indexed first."""
        documents, scores = self
        if len(scores) > 4 * top:
            kept = np.flatnonzero(scores >= _kth_best(scores, top))
            documents, scores = documents[kept], scores[kept]
        order = np.lexsort((documents, -scores))[:top]
        return Ranking(documents[order], scores[order])


def known_terms(index: Index, query: str) -> dict[int, int]:
    """How often the query has each term. A word that no document holds has no idf, and so no weight."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise LimitError(f"a query is longer than {MAX_QUERY_CHARACTERS:,} characters")
    counts = Counter(text.terms(query, for_search=True))
    known = {number: count for term, count in counts.items() if (number := index.term_number(term)) >= 0}
    return known or _longer_words(index, list(filter(text.has_chinese, counts)))


def _longer_words(index: Index, parts: Sequence[str]) -> dict[int, int]:
    """The commonest terms that hold these. Segmenting 运动鞋 gives no 鞋, yet a search for 鞋 must find it."""
    terms = np.array(sorted({term for part in parts[:_SOUGHT_PARTS] for term in index.terms.holding(part)}), np.int64)
    holding = index.term_starts[terms + 1] - index.term_starts[terms]
    return dict.fromkeys(Ranking(terms, holding.astype(float)).best(_LONGER_WORDS).documents.tolist(), 1)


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
        # Scores add up in arrays that are all zero between queries; clearing a million each time would cost the most.
        self._totals, self._centroid = np.zeros(index.size, np.float32), np.zeros(len(index.terms), np.float32)
        self._lock = threading.Lock()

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
        return [self._answers(query, top, method, interests, allowed) for query in queries]

    def _answers(
        self, asked: str, top: int, method: SearchMethod, interests: Interests | None, allowed: Array | None
    ) -> list[Answer]:
        if not (query := known_terms(self.index, asked)):
            return []
        pool = max(top, POOL) if interests or method == "feedback" else top
        if method == "vsm":
            documents, scores = cosines(self.index, query)
            kept = (scores > VSM_CUT) & (True if allowed is None else allowed[documents])
            ranking = Ranking(documents[kept], scores[kept])
        else:
            with self._lock:
                ranking = self._bm25(query, pool, allowed)
        ranking = ranking.best(pool)
        if method == "feedback":
            near = nearness(self.index, ranking.documents, text.terms(asked, for_search=True))
            ranking = Ranking(ranking.documents, ranking.scores + near).best(pool)
        places = {document: place for place, document in enumerate(ranking.documents[:top].tolist())}
        if method == "feedback" and len(ranking.documents):
            with self._lock:
                ranking = self._with_feedback(ranking)
        liked = {}
        if interests:
            liked = {document: interests.in_document(document) for document in ranking.documents.tolist()}
            boosts = np.array([1 + INTEREST_BOOST * weight for weight, _ in liked.values()])
            ranking = Ranking(ranking.documents, ranking.scores * boosts)
        documents, scores = ranking.best(top)
        answers = []
        rows = zip(documents.tolist(), scores.tolist(), self._matches(documents, asked, query), strict=True)
        for place, (document, score, words) in enumerate(rows):
            why = f"matches {', '.join(words)}"
            if liked and liked[document][0]:
                why += f"; interest in {liked[document][1]}"
            elif method == "feedback" and place < places.get(document, top):
                why += "; resembles the best results"
            answers.append(Answer(self.index.ids[document], score, why, self.index.titles[document]))
        return answers

    def _bm25(self, query: Mapping[int, int], top: int, allowed: Array | None) -> Ranking:
        """Exact scores of a set that holds the best. Terms go by the most that they can add, as in MaxScore."""
        index, totals = self.index, self._totals
        bounds = sorted(((count * index.best_impacts.item(term), term) for term, count in query.items()), reverse=True)
        ahead, met = sum(bound for bound, _ in bounds), [np.zeros(0, np.intp)]
        try:
            for bound, term in bounds:
                ahead = max(0.0, ahead - bound)
                postings = index.postings_of(term)
                documents, impacts = index.postings[postings], index.impacts[postings]
                if allowed is not None:
                    kept = allowed[documents]
                    documents, impacts = documents[kept], impacts[kept]
                if query[term] > 1:
                    impacts = impacts * query[term]
                if len(documents) >= _PRUNED_FROM:
                    met = [np.concatenate(met)]
                    documents, impacts = self._pruned(met[0], documents, impacts, top, ahead, bound)
                documents = documents.astype(np.intp)
                so_far = totals[documents]
                met.append(documents[so_far == 0])
                totals[documents] = so_far + impacts
            met = [np.concatenate(met)]
            return Ranking(met[0], totals[met[0]])
        finally:
            totals[np.concatenate(met)] = 0

    def _pruned(
        self, met: Array, documents: Array, impacts: Array, top: int, ahead: float, bound: float
    ) -> tuple[Array, Array]:
        """The postings of a term that can still change the best documents."""
        so_far = self._totals[met]
        floor = _kth_best(so_far, top)
        if floor <= bound + ahead and ahead < bound:
            floor = max(floor, _kth_best(impacts, top))
        needed = floor * (1 - 1e-5) - ahead  # the margin covers rounding
        hopeful = met[so_far >= needed - bound]
        if needed <= 0 or 8 * len(hopeful) > len(documents):
            return documents, impacts
        places, held = find(documents, hopeful.astype(documents.dtype))
        places = places[held]
        if needed <= bound:
            kept = impacts >= needed
            kept[places] = True
            places = np.flatnonzero(kept)
        return documents[places], impacts[places]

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

    def _matches(self, documents: Array, asked: str, query: Mapping[int, int]) -> list[list[str]]:
        """The query's words that each document holds."""
        stem = text.term_maker("en")
        spellings = {self.index.term_number(stem(word)): word for word in text.words(asked, for_search=True)}
        rows, entries = take_rows(self.index.document_starts, documents)
        terms = self.index.document_terms[entries]
        held = find(np.array(sorted(query)), terms)[1]
        words: list[list[str]] = [[] for _ in documents]
        for row, term in zip(rows[held].tolist(), terms[held].tolist(), strict=True):
            words[row].append(spellings.get(term) or self.index.terms[term])
        return words


def _kth_best(scores: Array, k: int) -> float:
    return float(np.partition(scores, -k)[-k]) if len(scores) >= k else 0.0
