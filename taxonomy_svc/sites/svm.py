"""Fits one category's SVM. All categories share the pages' frequencies, and each weights them by its own relevance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from aislemap.kernels.machine_code import Kernel
from taxonomy_svc.sites.model import Floats

COST = 3.0
TOLERANCE = 0.3  # of the gradient; a sixth of it takes twice as long, and labels no better
BIAS_SQUARE = 0.1
"""The intercept is the weight of one more feature, which every page has. A large one slows the descent."""
_KERNEL = Kernel("taxonomy_svc.sites.kernel", {"descend": "descent"})


class Hyperplane(NamedTuple):
    weights: Floats  # each times its feature's relevance
    intercept: float


class Trainer:
    def __init__(self, by_cell: sparse.csr_array, unknown_squares: Floats, group_weights: Floats) -> None:
        """`by_cell` has a row for each group of each page. Features left out add `unknown_squares` to its length."""
        self._groups, self._pages = len(group_weights), by_cell.shape[0] // len(group_weights)
        self._starts, self._columns = by_cell.indptr.astype(np.int64), by_cell.indices.astype(np.int32, copy=False)
        self._values = by_cell.data.astype(np.float32, copy=False)
        self._squares = sparse.csr_array((self._values**2, by_cell.indices, by_cell.indptr), by_cell.shape)
        self._unknown_squares, self._cell_weights = unknown_squares, np.tile(group_weights, self._pages)

    def fit(self, squared_relevance: Floats, positive: NDArray[np.bool_]) -> Hyperplane:
        known_squares = (self._squares @ squared_relevance).astype(np.float64)
        scales = self._cell_weights / np.sqrt(np.maximum(known_squares + self._unknown_squares, 1e-9))
        penalty = 0.5 / COST
        curvatures = (scales**2 * known_squares).reshape(self._pages, -1).sum(axis=1) + BIAS_SQUARE + penalty
        signs, duals = np.where(positive, 1.0, -1.0), np.zeros(self._pages)
        features = np.zeros((len(squared_relevance), 2), np.float32)
        features[:, 1] = squared_relevance
        shape, order = np.array([self._pages, self._groups], np.int64), np.arange(self._pages, dtype=np.int64)
        cells = self._starts, self._columns, self._values, scales
        options = np.array([penalty, TOLERANCE, BIAS_SQUARE])
        _KERNEL.bound("descend", shape, options, *cells, signs, curvatures, duals, order, features)()
        return Hyperplane(features[:, 0], float(BIAS_SQUARE * duals @ signs))
