"""Compares some source nodes with every target node, and picks the few pairs that are worth a closer look."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.term_matrices import unit_rows
from taxonomy_svc.matching.trees import LEVELS, Ints, TreePair

_BLOCK_CELLS = 2_000_000  # source nodes times target nodes compared at once
_NEIGHBOURS, _HUB_SAMPLE = 4, 3_000
_FEW_SOURCES = 150  # so few say little about which targets are near everything


class Search:
    """What all blocks share."""

    def __init__(self, trees: TreePair) -> None:
        self.trees = trees
        source, target = trees.source, trees.target
        step = int(np.clip(_BLOCK_CELLS // target.size, 32, 256))
        self._rows = np.split(np.arange(source.size), range(step, source.size, step))
        self.hubs = self._hubness()
        # Spelling and gloss, weighted, in one product.
        self.our_names = sparse.hstack(
            [0.2 * source.text, 0.3 * source.gloss + 0.25 * unit_rows(source.broader)], "csr"
        )
        self.our_paths = sparse.hstack([0.15 * source.path_text, 0.2 * source.path_gloss], "csr")
        self.their_names = sparse.vstack([target.text.T, target.gloss.T], "csr")
        self.their_paths = sparse.vstack([target.path_text.T, target.path_gloss.T], "csr")

    def blocks(self) -> Iterator["Block"]:
        return (Block(self, rows) for rows in self._rows)

    def _hubness(self) -> Floats:
        """How near each target is to its nearest sources, beyond the usual. Such a hub attracts every odd name."""
        source, target = self.trees.source, self.trees.target
        nearest = np.zeros((target.size, _NEIGHBOURS), np.float32)
        sample = source.vector[:: 1 + source.size // _HUB_SAMPLE]
        for start in range(0, len(sample), len(self._rows[0])):
            seen = np.hstack([nearest, target.vector @ sample[start : start + len(self._rows[0])].T])
            nearest = np.partition(seen, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]
        nearness = np.sort(nearest, axis=1)[:, :-1].mean(axis=1)  # the very nearest may be its true match
        scaled: Floats = (nearness - nearness.mean()) * (source.size / (source.size + _FEW_SOURCES))
        return scaled


class Block:
    """Each matrix has a row for each of some source nodes and their ancestors, and a column for each target."""

    def __init__(self, search: Search, rows: Ints) -> None:
        self.trees = trees = search.trees
        self.rows, self.hubs = rows, search.hubs
        source, target = trees.source, trees.target
        lineage = source.lineage[rows, :LEVELS]
        self._nodes = nodes = np.unique(lineage[lineage >= 0])
        self.meanings = [source.vector[nodes, part] @ target.vector[:, part].T for part in trees.model_parts]
        self.meaning = self.meanings[0] + self.meanings[1]
        self.path_meaning = source.path_vector[nodes] @ target.path_vector.T
        self.names = 0.5 * self.meaning - 0.25 * self.hubs + (search.our_names[nodes] @ search.their_names).toarray()
        self.likeness = (
            0.35 * (self.names + self.path_meaning) + (search.our_paths[nodes] @ search.their_paths).toarray()
        )
        # An inner node is better known by all that it holds than by its name.
        self.families = self.likeness.copy()
        inner = source.children[nodes] > 0
        self.families[inner] += 0.6 * source.below_vector[nodes[inner]] @ target.below_vector.T

    def at(self, sources: Ints) -> Ints:
        return np.searchsorted(self._nodes, sources)

    def candidates(self, count: int) -> tuple[Ints, Ints]:
        """The sources and targets of the pairs, sorted. They include each source's `count` likest listed targets."""
        source, target, rows = self.trees.source, self.trees.target, self.rows
        own, parents = self.at(rows), self.at(source.parent[rows])
        best = _top(self.families - 10 * ~target.listed, count)
        names = self.names[own]
        chosen = [best[own], _top(names, 4), *(_top(meaning[own], 2) for meaning in self.meanings)]
        for step in (1, 2):
            above = source.lineage[rows, step]
            chosen.append(np.where(above[:, None] >= 0, best[self.at(above), : 4 - step], -1))
        # A reworded or translated name may share little with its match but the parent, or some ancestor.
        near_parent = self.families[parents][:, target.parent[:-1]] * (target.depth > 1)
        chosen.append(beside := _top(near_parent + 0.7 * names, 12))
        chosen.append(_top(np.maximum(near_parent, near_parent[:, target.parent[:-1]]) + 1.5 * names, 6))
        chosen += [target.lineage[each, 1:].reshape(len(rows), -1) for each in (best[own, :4], beside[:, :2])]
        if any(source.titles[row] for row in rows):
            chosen.append(_top((target.title_text @ source.title_text[rows].T).T.toarray(), 3))
        table = np.concatenate(chosen, axis=1)
        keys = np.unique(((rows[:, None] << 32) + table)[table >= 0])
        return keys >> 32, keys & 0xFFFFFFFF


def _top(scores: Floats, count: int) -> Ints:
    """The columns of each row's highest scores, best first."""
    count = min(count, scores.shape[1])
    columns = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
