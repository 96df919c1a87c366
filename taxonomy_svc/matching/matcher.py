"""Maps one tree onto another, in rounds: first by each pair's own evidence, then with its relatives' matches."""

from collections.abc import Sequence

import numpy as np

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
        self.same = self.chance

    def prepare_round(self) -> None:
        if len(self.chance):
            self.evidence = {**self.pairs.evidence, **agreement(self.trees, self.pairs, self.chance, self.same)}

    def weigh(self, network: Network) -> None:
        scores, same_odds = network.weigh(self.evidence).T
        self.chance = chances(scores + TITLE_WEIGHT * self.evidence["titles"], self.pairs.starts)
        self.same = self.chance * logistic(same_odds)

    def run(self, rounds: Sequence[Network]) -> "Matching":
        for network in rounds:
            self.prepare_round()
            self.weigh(network)
        return self

    def options(self, paths: Sequence[Levels], top: int) -> dict[Levels, list[Option]]:
        """Each path's best listed targets, followed by any others that likely hold it."""
        pairs, target = self.pairs, self.trees.target
        holds = cells(as_matrix(self.trees, pairs, self.chance) @ within(target), pairs.source, pairs.target)
        # An inner node says less about a leaf than a leaf does, so it must be much the likelier to come first.
        vague = self.evidence["source_is_leaf"] * (1 - self.evidence["target_is_leaf"])
        chance = self.chance ** (1 + _VAGUENESS * vague * (1 - self.same / (self.chance + 1e-9)))
        order = np.lexsort((-chance, pairs.source))
        order = order[target.listed[pairs.target[order]]]
        rank = np.arange(len(order)) - np.searchsorted(pairs.source[order], pairs.source[order])
        order = order[(rank < top) | (holds[order] > 0.5)]
        starts = np.searchsorted(pairs.source[order], np.arange(self.trees.source.size + 1)).tolist()
        columns = (pairs.target, chance, self.same, holds)
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        options = [Option(target.nodes[at], *figures) for at, *figures in rows]
        found = ((path, self.trees.source.index[essence(path)]) for path in paths)
        return {path: options[starts[row] : starts[row + 1]] for path, row in found}

    def evidence_for(self, path: Levels, target: Levels) -> dict[str, float]:
        """Empty if the target was never a candidate."""
        source_at, target_at = self.trees.source.index[essence(path)], self.trees.target.index.get(target, -1)
        [at] = locate(self.pairs, np.array([source_at]), np.array([target_at]))
        return {name: float(values[at]) for name, values in self.evidence.items() if at >= 0}
