"""Scores rules as a recommender: mined from the earlier baskets, they guess one hidden item of each later one."""

from collections import defaultdict

import numpy as np

from aislemap.errors import BadInputError
from aislemap.ports.recommender import RuleOptions, Score
from recommender_svc.measures import TRAINING_SHARE, rank_scores
from recommender_svc.ragged import Array, row_starts, sorted_set, take_rows
from recommender_svc.rules.associations import strong_splits
from recommender_svc.rules.baskets import Baskets

MAX_CASES = 2000


def evaluate(baskets: Baskets, options: RuleOptions) -> list[Score]:
    cut = int(baskets.size * TRAINING_SHARE)
    earlier, later = baskets.between(0, cut), baskets.between(cut, baskets.size)
    starts = row_starts(later.baskets, later.size)
    random = np.random.default_rng(0)
    cases = random.permutation(np.flatnonzero(np.diff(starts) >= 2))[:MAX_CASES]
    if not cut or not len(cases):
        raise BadInputError("too few baskets to score: the last fifth needs some with two items or more")
    guesses, top = _Guesses(earlier, options), options.top or 10
    ranks = defaultdict(list)
    for case in cases:
        items = random.permutation(later.items[starts[case] : starts[case + 1]])
        for method, guessed in guesses.after(items[1:], top).items():
            ranks[method].append(guessed.index(items[0]) + 1 if items[0] in guessed else 0)
    return [score for method, found in ranks.items() for score in rank_scores(method, np.array(found), top)]


class _Guesses:
    def __init__(self, baskets: Baskets, options: RuleOptions) -> None:
        self._popular = np.argsort(-np.bincount(baskets.items, minlength=len(baskets.names)), kind="stable")
        self._tables = []
        for splits in strong_splits(baskets, options):
            if splits.consequents.shape[1] == 1:
                order = splits.antecedents[:, 0].argsort()
                self._tables.append((splits, order, row_starts(splits.antecedents[:, 0], len(baskets.names))))

    def after(self, items: Array, top: int) -> dict[str, list[int]]:
        """Each method's guesses; where the rules give too few, the popular items follow."""
        held = np.zeros(len(self._popular), bool)
        held[items] = True
        strength = {"confidence": np.zeros(len(held)), "lift": np.zeros(len(held))}
        for splits, order, starts in self._tables:
            rules = order[take_rows(starts, sorted_set(items))[1]]
            rules = rules[held[splits.antecedents[rules]].all(axis=1)]
            np.maximum.at(strength["confidence"], splits.consequents[rules, 0], splits.confidences[rules])
            np.maximum.at(strength["lift"], splits.consequents[rules, 0], splits.lifts[rules])
        popular = self._popular[~held[self._popular]]
        guesses = {}
        for method, scores in strength.items():
            fired = popular[scores[popular] > 0]
            best = fired[np.argsort(-scores[fired], kind="stable")[:top]].tolist()
            guesses[method] = list(dict.fromkeys(best + popular[:top].tolist()))[:top]
        return {**guesses, "popular": popular[:top].tolist()}
