"""Maps one tree onto another, in rounds: first by each pair's own evidence, then with its relatives' matches."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aislemap.ports.taxonomy import CONFIDENT
from aislemap.progress import Progress, unwatched
from taxonomy_svc.encoder import Floats
from taxonomy_svc.facets import essence
from taxonomy_svc.matching.agreement import agreement, as_matrix, cells, within
from taxonomy_svc.matching.evidence import Columns, find_pairs, locate
from taxonomy_svc.matching.network import Network, chances, logistic
from taxonomy_svc.matching.trees import Embed, TreePair
from taxonomy_svc.names import Levels
from taxonomy_svc.verdicts import Option, Titles

TITLE_WEIGHT = 10.0  # set by hand, as no gold set has titles
_SIBLING_TITLES = 0.25  # the titles of phones and of phone cases are about this alike
_LIKELY_HOLDER = 0.1
_SHALLOWNESS = 0.15  # of two ancestors that are about as sure, the deeper says more

# Each of these goes from its value for unlike trees to its value for like ones, as a measure of likeness crosses this.
_UNLIKE_TO_LIKE = 0.35, 0.6
# What a label that holds the path is worth, beside the best one, and what the very same category is worth on top.
# Between like trees nearly every path has its twin, and a miss is a near one.
_ANCESTOR_WORTH, _TWIN_WORTH = (0.75, 0.5), (0.0, 3.0)
# The networks are too sure on new trees, so a mapping is called confident only from this chance up...
_SURE_CHANCE = 0.925, 0.85
# ...and from this much more between large trees that share few categories, as they classify different things.
_EXTRA_DOUBT = 0.055, 0.0
_SMALL_TREE = 50


class Matching:
    def __init__(
        self, source: Titles, target: Titles, embeds: Sequence[Embed], top: int = 1, progress: Progress = unwatched
    ) -> None:
        essences: dict[Levels, Sequence[str]] = {}
        for path, titles in source.items():
            essences[essence(path)] = essences.get(essence(path)) or titles
        self.trees = TreePair(essences, target, embeds)
        self.pairs = find_pairs(self.trees, top, progress)
        self.evidence: Columns = self.pairs.evidence
        self.chance: Floats = np.zeros(0, np.float32)
        self.same = self._mergeable = self.chance

    def prepare_round(self) -> None:
        if len(self.chance):
            self.evidence = {**self.pairs.evidence, **agreement(self.trees, self.pairs, self.chance, self.same)}

    def weigh(self, network: Network) -> None:
        scores, same_odds = network.weigh(self.evidence).T
        self.chance = chances(scores + TITLE_WEIGHT * self.evidence["titles"], self.pairs.starts)
        self.same = self.chance * logistic(same_odds)

    def run(self, networks: Sequence[Network]) -> "Matching":
        """Each network but the last is a round. The last tells the same category from a new one, for merging."""
        for network in networks[:-1]:
            self.prepare_round()
            self.weigh(network)
        differ = self._numbers_differ()
        alike_titles = np.maximum(self.evidence["titles"] - _SIBLING_TITLES, 0)
        scores = networks[-1].weigh(self.evidence)[:, 0] + TITLE_WEIGHT * alike_titles
        self._mergeable = chances(scores, self.pairs.starts)
        for values in (self._mergeable, self.chance, self.same):
            values[differ] = 0
        return self

    def options(self, paths: Sequence[Levels], top: int) -> dict[Levels, list[Option]]:
        """Each path's likeliest listed targets, followed by any others that may well hold it."""
        pairs, target = self.pairs, self.trees.target
        inside = cells(as_matrix(self.trees, pairs, self.chance) @ within(target), pairs.source, pairs.target)
        holds, below = np.clip(inside - self.same, 0, 1), np.maximum(inside - self.chance, 0)
        below *= 1 - _SHALLOWNESS / target.depth[pairs.target]
        worth = self.chance + self._by_likeness("tree_agrees", _ANCESTOR_WORTH) * below
        worth += self._by_likeness("tree_agrees", _TWIN_WORTH) * self.same
        order = np.lexsort((-self.chance, pairs.source))
        order = order[target.listed[pairs.target[order]]]
        rank = np.arange(len(order)) - np.searchsorted(pairs.source[order], pairs.source[order])
        order = order[(rank < top) | (inside[order] > _LIKELY_HOLDER)]
        starts = np.searchsorted(pairs.source[order], np.arange(self.trees.source.size + 1)).tolist()
        columns = (pairs.target, self._cautious_chance(), self._mergeable, holds, inside, worth)
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        options = [Option(target.nodes[at], *figures) for at, *figures in rows]
        found = ((path, self.trees.source.index[essence(path)]) for path in paths)
        return {path: options[starts[row] : starts[row + 1]] for path, row in found}

    def evidence_for(self, path: Levels, target: Levels) -> dict[str, float]:
        """Empty if the target was never a candidate."""
        source_at, target_at = self.trees.source.index[essence(path)], self.trees.target.index.get(target, -1)
        [at] = locate(self.pairs, np.array([source_at]), np.array([target_at]))
        return {name: float(values[at]) for name, values in self.evidence.items() if at >= 0}

    def _cautious_chance(self) -> Floats:
        size = self.trees.source.size
        sure = self._by_likeness("tree_agrees", _SURE_CHANCE)
        sure += self._by_likeness("tree_matched", _EXTRA_DOUBT) * size / (size + _SMALL_TREE)
        return np.interp(self.chance, (0, sure, 1), (0, CONFIDENT, 1)).astype(np.float32)

    def _by_likeness(self, measure: str, values: tuple[float, float]) -> float:
        return float(np.interp(self.evidence[measure][0], _UNLIKE_TO_LIKE, values))

    def _numbers_differ(self) -> NDArray[np.bool_]:
        """1-3岁 is not 3-6岁, however alike they look to a model."""
        ours, theirs = (
            np.array([hash(tuple(found)) if (found := re.findall(r"\d+", name)) else 0 for name in side.names])[at]
            for side, at in ((self.trees.source, self.pairs.source), (self.trees.target, self.pairs.target))
        )
        differ: NDArray[np.bool_] = (ours != theirs) & (ours != 0) & (theirs != 0)
        return differ
