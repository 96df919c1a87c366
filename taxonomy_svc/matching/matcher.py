"""Maps one tree onto another, in rounds: first by each pair's own evidence, then with its relatives' matches."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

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
_VAGUENESS = 2.0


class Matching:
    def __init__(
        self, source: Titles, target: Titles, embed: Embed, top: int = 1, progress: Progress = unwatched
    ) -> None:
        essences: dict[Levels, Sequence[str]] = {}
        for path, titles in source.items():
            essences[essence(path)] = essences.get(essence(path)) or titles
        self.trees = TreePair(essences, target, embed)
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
        alike_titles = np.maximum(self.evidence["titles"] - _SIBLING_TITLES, 0)
        scores = networks[-1].weigh(self.evidence)[:, 0] + TITLE_WEIGHT * alike_titles
        self._mergeable = chances(scores, self.pairs.starts) * ~self._numbers_differ()
        return self

    def options(self, paths: Sequence[Levels], top: int) -> dict[Levels, list[Option]]:
        """Each path's best listed targets, followed by any others that likely hold it."""
        pairs, target = self.pairs, self.trees.target
        holds = cells(as_matrix(self.trees, pairs, self.chance) @ within(target), pairs.source, pairs.target)
        holds = np.clip(holds - self.same, 0, 1)
        # An inner node says less about a leaf than a leaf does, so it must be much the likelier to come first.
        vague = self.evidence["source_is_leaf"] * (1 - self.evidence["target_is_leaf"])
        chance = self.chance ** (1 + _VAGUENESS * vague * (1 - self.same / (self.chance + 1e-9)))
        order = np.lexsort((-chance, pairs.source))
        order = order[target.listed[pairs.target[order]]]
        rank = np.arange(len(order)) - np.searchsorted(pairs.source[order], pairs.source[order])
        order = order[(rank < top) | (holds[order] > 0.5)]
        starts = np.searchsorted(pairs.source[order], np.arange(self.trees.source.size + 1)).tolist()
        columns = (pairs.target, chance, self._mergeable, holds)
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        options = [Option(target.nodes[at], *figures) for at, *figures in rows]
        found = ((path, self.trees.source.index[essence(path)]) for path in paths)
        return {path: options[starts[row] : starts[row + 1]] for path, row in found}

    def _numbers_differ(self) -> NDArray[np.bool_]:
        """1-3岁 is not 3-6岁, however alike they look to a model."""
        ours, theirs = (
            np.array([hash(tuple(found)) if (found := re.findall(r"\d+", name)) else 0 for name in side.names])[at]
            for side, at in ((self.trees.source, self.pairs.source), (self.trees.target, self.pairs.target))
        )
        differ: NDArray[np.bool_] = (ours != theirs) & (ours != 0) & (theirs != 0)
        return differ

    def evidence_for(self, path: Levels, target: Levels) -> dict[str, float]:
        """Empty if the target was never a candidate."""
        source_at, target_at = self.trees.source.index[essence(path)], self.trees.target.index.get(target, -1)
        [at] = locate(self.pairs, np.array([source_at]), np.array([target_at]))
        return {name: float(values[at]) for name, values in self.evidence.items() if at >= 0}
