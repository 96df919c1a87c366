"""Finds each source node's candidates, and measures what the names and the shapes say of each pair."""

from typing import NamedTuple

import numpy as np

from aislemap.progress import Progress
from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.trees import LEAF_WORDS, LEVELS, Ints, Sparse, TreePair

CANDIDATES = 16
_BLOCK_CELLS = 2_000_000  # source nodes times target nodes compared at once

Columns = dict[str, Floats]


class Pairs(NamedTuple):
    """Candidate pairs, sorted by source. Every source node has some."""

    source: Ints
    target: Ints
    starts: Ints  # where each source's pairs begin
    evidence: Columns

    def best_of_source(self, values: Floats) -> Floats:
        best: Floats = np.maximum.reduceat(values, self.starts)[self.source]
        return best


def find_pairs(trees: TreePair, wanted: int, progress: Progress) -> Pairs:
    size = trees.source.size
    step = int(np.clip(_BLOCK_CELLS // trees.target.size, 32, 256))
    blocks = []
    for start in range(0, size, step):
        progress(start, size)
        blocks.append(_Block(trees, np.arange(start, min(start + step, size))).pairs(max(wanted, CANDIDATES)))
    source, target = (np.concatenate([block[at] for block in blocks]) for at in (0, 1))
    evidence = {
        name: np.concatenate([block[2].pop(name) for block in blocks], dtype=np.float32) for name in list(blocks[0][2])
    }
    pairs = Pairs(source, target, np.searchsorted(source, np.arange(size)), evidence)
    for name in ("name_meaning", "name_spelling", "path_meaning", "path_spelling", "likeness"):
        evidence[f"{name}_behind_best"] = pairs.best_of_source(evidence[name]) - evidence[name]
    for name in ("name_likeness", "likeness"):
        best = np.full(trees.target.size, -1, np.float32)
        np.maximum.at(best, target, evidence[name])
        evidence[f"{name}_behind_rival"] = best[target] - evidence[name]
    below = np.zeros(len(source), np.float32)
    parents = locate(pairs, source, trees.target.parent[target])
    np.maximum.at(below, parents[parents >= 0], evidence["name_likeness"][parents >= 0])
    evidence["best_child_likeness"] = below
    return pairs


def locate(pairs: Pairs, source: Ints, target: Ints) -> Ints:
    """Where each pair stands among the candidates, or -1."""
    keys, wanted = (pairs.source << 32) + pairs.target, (source << 32) + target
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where((keys[at] == wanted) & (source >= 0) & (target >= 0), at, -1)


class _Block:
    """Some source nodes, with their ancestors, against every target node."""

    def __init__(self, trees: TreePair, rows: Ints) -> None:
        self._trees, self._rows = trees, rows
        source, target = trees.source, trees.target
        lineage = source.lineage[rows, :LEVELS]
        self._nodes = nodes = np.unique(lineage[lineage >= 0])
        self._meaning = source.vector[nodes] @ target.vector.T
        self._spelling = _products(source.text[nodes], target.text)
        self._path_meaning = source.path_vector[nodes] @ target.path_vector.T
        self._path_spelling = _products(source.path_text[nodes], target.path_text)
        self._names = 0.45 * self._meaning + 0.55 * self._spelling
        self._likeness = 0.3 * self._names + 0.35 * (self._path_meaning + self._path_spelling)

    def pairs(self, count: int) -> tuple[Ints, Ints, Columns]:
        source, target = self._candidates(count)
        evidence = {
            **self._of_names(source, target),
            **self._of_levels(source, target),
            **self._of_words(source, target),
            **self._of_shapes(source, target),
        }
        return source, target, evidence

    def _candidates(self, count: int) -> tuple[Ints, Ints]:
        source, target, rows = self._trees.source, self._trees.target, self._rows
        own = np.searchsorted(self._nodes, rows)
        best = _top(self._likeness - 10 * ~target.listed, count)
        chosen = [best[own], _top(self._names[own], 4), target.lineage[best[own, :4], 1:].reshape(len(rows), -1)]
        for step in (1, 2):
            above = source.lineage[rows, step]
            chosen.append(np.where(above[:, None] >= 0, best[np.searchsorted(self._nodes, above), : 4 - step], -1))
        # A reworded name may share nothing with its match but the parent.
        near_parent = self._likeness[np.searchsorted(self._nodes, source.parent[rows])][:, target.parent[:-1]]
        chosen.append(_top(near_parent * (target.depth > 1) + 0.4 * self._names[own], 6))
        if any(source.titles[row] for row in rows):
            chosen.append(_top(_products(source.title_text[rows], target.title_text), 3))
        table = np.concatenate(chosen, axis=1)
        keys = np.unique(((rows[:, None] << 32) + table)[table >= 0])
        return keys >> 32, keys & 0xFFFFFFFF

    def _of_names(self, rows: Ints, columns: Ints) -> Columns:
        source, target = self._trees.source, self._trees.target
        at = np.searchsorted(self._nodes, rows), columns

        def dot(ours: Sparse, theirs: Sparse) -> Floats:
            products: Floats = (ours[rows] * theirs[columns]).sum(axis=1)
            return products

        shared_parts = dot(source.parts, target.parts)
        same = source.keys[rows] == target.keys[columns]
        titled = np.array([bool(source.titles[row]) for row in self._rows])[rows - self._rows[0]]
        return {
            "name_meaning": self._meaning[at],
            "name_spelling": self._spelling[at],
            "name_likeness": self._names[at],
            "path_meaning": self._path_meaning[at],
            "path_spelling": self._path_spelling[at],
            "likeness": self._likeness[at],
            "same_name": same[:, 0],
            "same_last_unit": same[:, 1],
            "same_ending": same[:, 2],
            "same_core": dot(source.cores, target.cores) > 0,
            "source_parts_shared": shared_parts / np.diff(source.parts.indptr)[rows],
            "target_parts_shared": shared_parts / np.diff(target.parts.indptr)[columns],
            "source_name_in_name": dot(source.unit_shares, target.has_units),
            "target_name_in_name": dot(source.has_units, target.unit_shares),
            "source_name_in_path": dot(source.own_shares, target.path_has_units),
            "target_name_in_path": dot(source.path_has_units, target.own_shares),
            "own_spelling": dot(source.own_shares.sqrt(), target.own_shares.sqrt()),
            "children_meaning": np.einsum("ij,ij->i", source.below_vector[rows], target.below_vector[columns]),
            "children_spelling": dot(source.below_text, target.below_text),
            "titles": dot(source.title_text, target.title_text) * titled if titled.any() else titled,
        }

    def _of_levels(self, rows: Ints, columns: Ints) -> Columns:
        """Each level of the source against each level of the target, the leaves first."""
        source, target = self._trees.source, self._trees.target
        ours, theirs = source.lineage[rows, :LEVELS].T, target.lineage[columns, :LEVELS].T
        real = (ours >= 0)[:, None] & (theirs >= 0)[None]
        grid = self._names[np.searchsorted(self._nodes, ours)[:, None], theirs[None]] * real
        top = np.minimum(source.depth[rows], LEVELS) - 1
        return {
            "parents_likeness": grid[1, 1],
            "source_parent_as_target": grid[1, 0],
            "source_ancestor_as_target": grid[1:, 0].max(axis=0),
            "target_ancestor_as_source": grid[0, 1:].max(axis=0),
            "source_parent_in_path": grid[1].max(axis=0),
            "target_parent_in_path": grid[:, 1].max(axis=0),
            "source_levels_found": grid[1:].max(axis=1).sum(axis=0) / np.maximum(top, 1),
            "target_levels_found": grid[:, 1:].max(axis=0).sum(axis=0) / np.maximum((theirs[1:] >= 0).sum(axis=0), 1),
            "roots_likeness": self._names[
                np.searchsorted(self._nodes, ours[top, np.arange(len(rows))]), target.root[columns]
            ],
        }

    def _of_words(self, rows: Ints, columns: Ints) -> Columns:
        """Relaxed Word Mover's similarities: each word moves to its nearest, weighted by rarity."""
        trees = self._trees
        ours, theirs = trees.source.words[rows].T, trees.target.words[columns].T
        (our_words, our_at), (their_words, their_at) = (np.unique(side, return_inverse=True) for side in (ours, theirs))
        grid = (trees.word_vectors[our_words] @ trees.word_vectors[their_words].T)[our_at[:, None], their_at[None]]
        found = {}
        for side, cells, weights in (
            ("source", grid, trees.word_weights[ours]),
            ("target", grid.swapaxes(0, 1), trees.word_weights[theirs]),
        ):
            leaf = weights[:LEAF_WORDS] / weights[:LEAF_WORDS].sum(axis=0)
            in_path = cells.max(axis=1)
            found[f"{side}_words_in_name"] = (cells[:LEAF_WORDS, :LEAF_WORDS].max(axis=1) * leaf).sum(axis=0)
            found[f"{side}_words_in_path"] = (in_path[:LEAF_WORDS] * leaf).sum(axis=0)
            found[f"{side}_worst_word"] = np.where(leaf > 0, in_path[:LEAF_WORDS], 1).min(axis=0)
            found[f"{side}_word_movement"] = (in_path * weights).sum(axis=0) / weights.sum(axis=0)
        return found

    def _of_shapes(self, rows: Ints, columns: Ints) -> Columns:
        source, target = self._trees.source, self._trees.target
        ours, theirs = source.children[rows], target.children[columns]
        in_accessories = [
            side.accessory[side.lineage[at, :2]].any(axis=1) for side, at in ((source, rows), (target, columns))
        ]
        return {
            "source_is_leaf": ours == 0,
            "target_is_leaf": theirs == 0,
            "source_is_root": source.depth[rows] == 1,
            "target_is_root": target.depth[columns] == 1,
            "target_children": np.log1p(theirs) / 3,
            "target_is_deeper": np.clip(target.depth[columns] - source.depth[rows], 0, 2) / 2,
            "target_is_shallower": np.clip(source.depth[rows] - target.depth[columns], 0, 3) / 2,
            "source_is_catch_all": source.catch_all[rows],
            "target_is_catch_all": target.catch_all[columns],
            "source_distinctness": source.distinctness[rows],
            "target_distinctness": target.distinctness[columns],
            "source_has_other_audience": (source.audiences[rows] & ~target.audiences[columns]).any(axis=1),
            "target_has_other_audience": (~source.audiences[rows] & target.audiences[columns]).any(axis=1),
            "audience_shared": (source.audiences[rows] & target.audiences[columns]).any(axis=1),
            "one_is_accessory": source.accessory[rows] != target.accessory[columns],
            "one_is_under_accessories": in_accessories[0] != in_accessories[1],
        }


def _products(few: Sparse, many: Sparse) -> Floats:
    products: Floats = (many @ few.T).T.toarray(order="C")
    return products


def _top(scores: Floats, count: int) -> Ints:
    """The columns of each row's highest scores, best first."""
    count = min(count, scores.shape[1])
    columns = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
