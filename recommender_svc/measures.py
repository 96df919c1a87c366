"""How the `evaluate` commands split data and score rankings."""

from collections.abc import Mapping, Sequence

import numpy as np

from aislemap.ports.recommender import Score
from recommender_svc.ragged import Array

TRAINING_SHARE = 0.8


def rank_scores(method: str, ranks: Array, top: int) -> list[Score]:
    """Hit rate and mean reciprocal rank, from each right answer's rank; 0 means that it was not given."""
    found = ranks[(ranks > 0) & (ranks <= top)]
    return [
        Score(method, f"HR@{top}", len(found) / len(ranks), len(ranks)),
        Score(method, f"MRR@{top}", float((1 / found).sum()) / len(ranks), len(ranks)),
    ]


def set_scores(method: str, cases: Sequence[tuple[Sequence[str], Mapping[str, float]]], top: int) -> list[Score]:
    """nDCG, precision and recall. A case is the answers given, and the gain of each right one."""
    discounts = 1 / np.log2(np.arange(top) + 2)
    rows = []
    for answers, right in cases:
        gains = np.array([right.get(answer, 0) for answer in answers[:top]], float)
        ideal = np.sort(list(right.values()))[::-1][:top]
        hits = np.count_nonzero(gains)
        rows.append(
            (gains @ discounts[: len(gains)] / (ideal @ discounts[: len(ideal)]), hits / top, hits / len(right))
        )
    means = zip(("nDCG", "precision", "recall"), np.mean(rows, axis=0).tolist(), strict=True)
    return [Score(method, f"{measure}@{top}", value, len(rows)) for measure, value in means]
