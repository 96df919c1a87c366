"""Sparse matrices with a row for each name and a column for each term."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from taxonomy_svc.encoder import Floats

Sparse = Any  # a SciPy CSR array, which has no type stubs

_PRIOR_NAMES = 300  # keeps the statistics of a tiny tree near those of a large one


def weighted(rows: Iterable[Mapping[str, float]]) -> Sparse:
    numbers: dict[str, int] = {}
    columns: list[int] = []
    values: list[float] = []
    ends = [0]
    for row in rows:
        columns += [numbers.setdefault(term, len(numbers)) for term in row]
        values += row.values()
        ends.append(len(columns))
    return sparse.csr_array((np.array(values, np.float32), columns, ends)).sorted_indices()


def incidence(rows: Iterable[Iterable[str]]) -> Sparse:
    return weighted(dict.fromkeys(row, 1.0) for row in rows)


def rarity(terms: Sparse) -> Floats:
    found: Floats = np.log((terms.shape[0] + _PRIOR_NAMES) / (terms.sum(axis=0) + 1)).astype(np.float32)
    return found


def divided(rows: Sparse, totals: Floats) -> Sparse:
    return (rows / np.maximum(totals, 1e-9)[:, None]).tocsr().astype(np.float32)


def unit_rows(rows: Sparse) -> Sparse:
    return divided(rows, np.sqrt((rows * rows).sum(axis=1)))


def shares(rows: Sparse) -> Sparse:
    return divided(rows, rows.sum(axis=1))
