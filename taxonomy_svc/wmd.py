"""Exact Word Mover's Distance between paths, and a search that lower bounds spare nearly all of its solves."""

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import ot
from numpy.typing import NDArray
from scipy import sparse

from aislemap.formats.text import words
from aislemap.ports.taxonomy import WordFlow
from taxonomy_svc.matching.trees import Embed
from taxonomy_svc.names import Levels, plain

Doubles = NDArray[np.float64]
Neighbour = tuple[float, int]  # the distance, and the target's position

MAX_WORDS = 64
_QUERIES_AT_ONCE = 128
_FIRST_TRIES = 32
_DIGITS = 9  # distances that agree to here are tied, and the earlier target wins


def path_words(path: Levels) -> list[str]:
    return [word for name in path for word in words(plain(name)) or [name]][-MAX_WORDS:]


class Bags:
    """Paths as normalised bags of words. Rows are padded with their first word, at no weight."""

    def __init__(self, paths: Sequence[Levels], embed: Embed) -> None:
        bags = [Counter(path_words(path)) for path in paths]
        self.vocabulary = {word: at for at, word in enumerate(dict.fromkeys(word for bag in bags for word in bag))}
        vectors = embed(list(self.vocabulary)).astype(np.float64)
        self.vectors: Doubles = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        self.sizes = [len(bag) for bag in bags]
        self.words = np.zeros((len(bags), max(self.sizes)), np.intp)
        self.weights: Doubles = np.zeros(self.words.shape)
        for row, bag in enumerate(bags):
            numbers = [self.vocabulary[word] for word in bag]
            self.words[row] = numbers + numbers[:1] * (self.words.shape[1] - len(bag))
            self.weights[row, : len(bag)] = list(bag.values())
        self.weights /= self.weights.sum(axis=1, keepdims=True)

    def bag(self, row: int) -> tuple[NDArray[np.intp], Doubles]:
        return self.words[row, : self.sizes[row]], self.weights[row, : self.sizes[row]]


class WmdIndex:
    def __init__(self, targets: Sequence[Levels], embed: Embed) -> None:
        self._embed, self._targets = embed, Bags(targets, embed)
        rows, places = np.nonzero(self._targets.weights)
        self._weights = sparse.csr_array(
            (self._targets.weights[rows, places], (rows, self._targets.words[rows, places]))
        )

    def nearest(
        self, paths: Sequence[Levels], top: int = 1, allowed: NDArray[np.bool_] | None = None
    ) -> Iterator[list[Neighbour]]:
        """Each path's nearest targets, as brute force gives them. The caller may change `allowed` between paths."""
        queries = Bags(paths, self._embed)
        for start in range(0, len(paths), _QUERIES_AT_ONCE):
            used = np.unique(queries.words[start : start + _QUERIES_AT_ONCE])
            costs = self._costs(queries, used)
            for row in range(start, min(start + _QUERIES_AT_ONCE, len(paths))):
                numbers, weights = queries.bag(row)
                yield self._search(costs[np.searchsorted(used, numbers)], weights, top, allowed)

    def flow(self, path: Levels, target: int) -> list[WordFlow]:
        """How the path's words move to the target's, the largest shares first."""
        query = Bags([path], self._embed)
        (numbers, weights), (theirs, their_weights) = query.bag(0), self._targets.bag(target)
        costs = np.ascontiguousarray(self._costs(query, numbers)[:, theirs])
        plan = ot.emd(weights, their_weights, costs)
        our_words, their_words = list(query.vocabulary), list(self._targets.vocabulary)
        flows = [
            WordFlow(our_words[numbers[row]], their_words[theirs[at]], float(plan[row, at]), float(costs[row, at]))
            for row, at in np.argwhere(plan > 1e-12)
        ]
        return sorted(flows, key=lambda flow: -flow.share)

    def _costs(self, queries: Bags, numbers: NDArray[np.intp]) -> Doubles:
        squares = 2 - 2 * (queries.vectors[numbers] @ self._targets.vectors.T)
        squares[squares < 1e-12] = 0  # a word's distance from itself, but for rounding
        costs: Doubles = np.sqrt(squares, out=squares)
        return costs

    def _search(self, costs: Doubles, weights: Doubles, top: int, allowed: NDArray[np.bool_] | None) -> list[Neighbour]:
        # The relaxed distance: each target word comes from its nearest query word, however much that has to give.
        bounds = self._weights @ costs.min(axis=0)
        if allowed is not None:
            bounds[~allowed] = np.inf
        found: list[Neighbour] = []
        tries = min(max(_FIRST_TRIES, top), len(bounds))
        first = np.argpartition(bounds, tries - 1)[:tries]
        self._try(first[np.isfinite(bounds[first])], costs, weights, top, found)
        if len(found) == top:
            bounds[first] = np.inf
            self._try(np.flatnonzero(bounds <= found[-1][0] + 10**-_DIGITS), costs, weights, top, found)
        return found

    def _try(self, rows: NDArray[np.intp], costs: Doubles, weights: Doubles, top: int, found: list[Neighbour]) -> None:
        """Solves exactly, in the order of a tighter bound, until that bound passes what was found."""
        grids, their_weights = costs[:, self._targets.words[rows].T], self._targets.weights[rows].T
        # Taking out each row's least cost and then each column's, or the reverse, gives a feasible dual solution.
        ours, theirs = grids.min(axis=1), grids.min(axis=0)
        bounds = np.maximum(
            weights @ ours + ((grids - ours[:, None]).min(axis=0) * their_weights).sum(axis=0),
            weights @ (grids - theirs).min(axis=1) + (theirs * their_weights).sum(axis=0),
        )
        for at in np.argsort(bounds).tolist():
            if len(found) == top and bounds[at] > found[-1][0] + 10**-_DIGITS:
                return
            row = int(rows[at])
            grid = np.ascontiguousarray(grids[:, : self._targets.sizes[row], at])
            plan = ot.emd(weights, self._targets.bag(row)[1], grid, center_dual=False, check_marginals=False)
            bisect.insort(found, (round(float(np.vdot(plan, grid)), _DIGITS), row))
            del found[top:]
