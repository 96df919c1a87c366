"""The documents with the highest BM25 scores."""

import threading
from collections.abc import Callable, Mapping

import numpy as np

from aislemap.errors import StateError
from aislemap.kernels.machine_code import Kernel
from recommender_svc.ragged import Array
from recommender_svc.search.index import Index

_KERNEL = Kernel("recommender_svc.kernel", {"best_documents": "postings"})

Best = Callable[[Mapping[int, int]], tuple[Array, Array]]
"""From a query's terms and their counts to documents and their scores, the best first."""


class Bm25:
    """Its arrays serve one query after another, as clearing a million scores each time would cost the most."""

    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.Lock()
        self._postings, self._impacts = np.asarray(index.postings, np.int32), np.asarray(index.impacts, np.float32)
        starts = index.term_starts
        if not 0 <= starts.min() <= starts.max() <= min(len(self._postings), len(self._impacts)):
            raise StateError("the search index is damaged: index again")
        self._query, self._all = np.empty(3 * len(index.terms), np.int64), np.ones(index.size, bool)
        self._totals, self._met = np.zeros(index.size, np.float32), np.empty(index.size + 1, np.int32)

    def best(self, top: int, allowed: Array | None) -> Best:
        sizes, starts = np.array([self._index.size, top, 0], np.int64), self._index.term_starts.data
        heap, documents, scores = np.empty(top, np.int64), np.empty(top, np.int64), np.empty(top, np.float32)
        marks = self._all if allowed is None else self._all & allowed
        lists, scratch = (self._postings, self._impacts, marks), (self._totals, self._totals, self._met, heap)
        run = _KERNEL.bound("best_documents", sizes, self._query, *lists, *scratch, documents, scores)

        def best(query: Mapping[int, int]) -> tuple[Array, Array]:
            terms = [number for term, count in query.items() for number in (starts[term], starts[term + 1], count)]
            with self._lock:
                sizes[2], self._query[: len(terms)] = len(query), terms
                found = run()
                return documents[:found].copy(), scores[:found].copy()

        return best
