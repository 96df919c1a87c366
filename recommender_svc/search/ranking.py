"""The three ways to rank documents: the published vector-space model, BM25, and BM25 with feedback."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aislemap import text
from aislemap.categories import LEVEL_SEPARATOR
from aislemap.errors import LimitError
from aislemap.ports.recommender import Answer, SearchMethod
from recommender_svc.ragged import Array, find, take_rows
from recommender_svc.search.index import Index, vsm_idf

MAX_QUERY_CHARACTERS = 100_000
VSM_CUT = 0.2
POOL = 100  # the documents that feedback and interests may reorder
FEEDBACK_DOCUMENTS = 5
FEEDBACK_FALL = 0.1  # a document's say in the feedback falls by e for each such share of the best score that it lacks
INTEREST_BOOST = 0.5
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


class Searcher:
    def __init__(self, index: Index) -> None:
        self.index = index
        # Scores add up in arrays that are all zero between queries; clearing a million each time would cost the most.
        self._totals, self._centroid = np.zeros(index.size, np.float32), np.zeros(len(index.terms), np.float32)
        self._lock = threading.Lock()

    def search(self, query: str, top: int, method: SearchMethod, interests: Mapping[str, float]) -> list[Answer]:
        """`interests` are the subscriber's weights by label."""
        if len(query) > MAX_QUERY_CHARACTERS:
            raise LimitError(f"a query is longer than {MAX_QUERY_CHARACTERS:,} characters")
        counts = Counter(text.terms(query, for_search=True))
        known = {number: count for term, count in counts.items() if (number := self.index.term_number(term)) >= 0}
        if not known:
            return []
        pool = max(top, POOL) if interests or method == "feedback" else top
        with self._lock:
            ranking = (self._cosines(known) if method == "vsm" else self._bm25(known, pool)).best(pool)
            first = ranking.documents[:top].tolist()
            if method == "feedback":
                ranking = self._with_feedback(ranking)
        liked = {}
        if interests:
            liked = {document: self._interest(document, interests) for document in ranking.documents.tolist()}
            boosts = np.array([1 + INTEREST_BOOST * weight for weight, _ in liked.values()])
            ranking = Ranking(ranking.documents, ranking.scores * boosts)
        documents, scores = ranking.best(top)
        answers, places = [], {document: place for place, document in enumerate(first)}
        rows = zip(documents.tolist(), scores.tolist(), self._matches(documents, known), strict=True)
        for place, (document, score, words) in enumerate(rows):
            why = f"matches {', '.join(words)}"
            if interests and liked[document][0]:
                why += f"; interest in {liked[document][1]}"
            elif method == "feedback" and place < places.get(document, top):
                why += "; resembles the best results"
            answers.append(Answer(self.index.ids[document], score, why, self.index.titles[document]))
        return answers

    def _postings(self, term: int) -> slice:
        return slice(*self.index.term_starts[term : term + 2].tolist())

    def _cosines(self, query: Mapping[int, int]) -> Ranking:
        """A query word that no document holds has no idf, and so no weight."""
        totals, query_norm = np.zeros(self.index.size), 0.0
        for term, count in query.items():
            postings = self._postings(term)
            idf = vsm_idf(self.index.size, postings.stop - postings.start)
            totals[self.index.postings[postings]] += count * idf * idf * self.index.posting_counts[postings]
            query_norm += (count * idf) ** 2
        documents = np.flatnonzero(totals)
        cosines = totals[documents] / self.index.vsm_norms[documents] / query_norm**0.5
        return Ranking(documents[cosines > VSM_CUT], cosines[cosines > VSM_CUT])

    def _bm25(self, query: Mapping[int, int], top: int) -> Ranking:
        """Exact scores of a set that holds the best. Terms go by the most that they can add, as in MaxScore."""
        index, totals = self.index, self._totals
        bounds = sorted(((count * index.best_impacts.item(term), term) for term, count in query.items()), reverse=True)
        ahead, met = sum(bound for bound, _ in bounds), [np.zeros(0, np.intp)]
        try:
            for bound, term in bounds:
                ahead = max(0.0, ahead - bound)
                postings = self._postings(term)
                documents, impacts = index.postings[postings], index.impacts[postings]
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
        """Adds each document's likeness to the few best, as Rocchio's method does; each part is at most 1."""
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
        return Ranking(ranking.documents, scores + likeness / likeness.max())

    def _interest(self, document: int, interests: Mapping[str, float]) -> tuple[float, str]:
        """The mean weight along the document's category path, and the deepest label that has one."""
        levels = self.index.labels[self.index.label_of[document]].split(LEVEL_SEPARATOR)
        labels = [LEVEL_SEPARATOR.join(levels[:depth]) for depth in range(len(levels), 0, -1)]
        weights = [interests.get(label, 0.0) for label in labels]
        return sum(weights) / len(weights), next((label for label in labels if interests.get(label)), "")

    def _matches(self, documents: Array, query: Mapping[int, int]) -> list[list[str]]:
        spellings = {term: self.index.spellings[term] for term in query}
        rows, entries = take_rows(self.index.document_starts, documents)
        terms = self.index.document_terms[entries]
        held = find(np.array(sorted(query)), terms)[1]
        words: list[list[str]] = [[] for _ in documents]
        for row, term in zip(rows[held].tolist(), terms[held].tolist(), strict=True):
            words[row].append(spellings[term])
        return words


def _kth_best(scores: Array, k: int) -> float:
    return float(np.partition(scores, -k)[-k]) if len(scores) >= k else 0.0
