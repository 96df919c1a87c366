"""Measures what the names and the shapes of two trees say of each candidate pair."""

from typing import NamedTuple

import numpy as np

from aislemap.progress import Progress
from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.candidates import Block, Search
from taxonomy_svc.matching.term_matrices import Sparse
from taxonomy_svc.matching.trees import LEAF_WORDS, LEVELS, Ints, TreePair

CANDIDATES = 12
_AGAINST_THE_BEST = (
    *("name_meaning", "first_meaning", "second_meaning", "name_spelling", "path_meaning", "path_spelling"),
    *("likeness", "children_meaning", "parents_families", "source_words_in_name", "target_words_in_name"),
    *("name_gloss", "path_gloss", "source_gloss_in_name", "target_gloss_in_name", "source_is_a_kind_of_target"),
    "children_gloss",
)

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
    blocks = []
    for block in Search(trees).blocks():
        progress(int(block.rows[0]), trees.source.size)
        pair = block.candidates(max(wanted, CANDIDATES))
        columns = _of_meanings(block, *pair) | _of_levels(block, *pair)
        blocks.append((*pair, columns | _of_spellings(trees, *pair) | _of_words(trees, *pair)))
    source, target = (np.concatenate([block[at] for block in blocks]) for at in (0, 1))
    evidence = {
        name: np.concatenate([block[2].pop(name) for block in blocks], dtype=np.float32) for name in list(blocks[0][2])
    }
    evidence |= {name: values.astype(np.float32) for name, values in _of_shapes(trees, source, target).items()}
    pairs = Pairs(source, target, np.searchsorted(source, np.arange(trees.source.size)), evidence)
    evidence |= _of_competitors(trees, pairs)
    return pairs


def locate(pairs: Pairs, source: Ints, target: Ints) -> Ints:
    """Where each pair stands among the candidates, or -1."""
    keys, wanted = (pairs.source << 32) + pairs.target, (source << 32) + target
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where((keys[at] == wanted) & (source >= 0) & (target >= 0), at, -1)


def _of_meanings(block: Block, rows: Ints, columns: Ints) -> Columns:
    source, target = block.trees.source, block.trees.target
    at = block.at(rows), columns
    our_parent, their_parent = source.parent[rows], target.parent[columns]
    return {
        "name_meaning": block.meaning[at],
        "first_meaning": 2 * block.meanings[0][at],
        "second_meaning": 2 * block.meanings[1][at],
        "target_hubness": 3 * block.hubs[columns],
        "name_likeness": block.names[at],
        "path_meaning": block.path_meaning[at],
        "likeness": block.likeness[at],
        "children_meaning": np.einsum("ij,ij->i", source.below_vector[rows], target.below_vector[columns]),
        "parents_families": block.families[block.at(our_parent), their_parent]
        * (our_parent >= 0)
        * (their_parent >= 0),
        "parents_family_as_target": block.families[block.at(our_parent), columns] * (our_parent >= 0),
    }


def _of_spellings(trees: TreePair, rows: Ints, columns: Ints) -> Columns:
    source, target = trees.source, trees.target

    def dot(ours: Sparse, theirs: Sparse) -> Floats:
        products: Floats = (ours[rows] * theirs[columns]).sum(axis=1)
        return products

    shared_parts = dot(source.parts, target.parts)
    same = source.keys[rows] == target.keys[columns]
    titled = source.has_titles[rows]
    return {
        "name_spelling": dot(source.text, target.text),
        "path_spelling": dot(source.path_text, target.path_text),
        "name_gloss": dot(source.gloss, target.gloss),
        "path_gloss": dot(source.path_gloss, target.path_gloss),
        "source_gloss_in_name": np.minimum(dot(source.gloss_shares, target.has_gloss), 1),
        "target_gloss_in_name": np.minimum(dot(source.has_gloss, target.gloss_shares), 1),
        "source_gloss_in_path": np.minimum(dot(source.gloss_shares, target.path_has_gloss), 1),
        "target_gloss_in_path": np.minimum(dot(source.path_has_gloss, target.gloss_shares), 1),
        "target_gloss_in_parent": np.minimum(
            (source.has_gloss[source.parent[rows]] * target.gloss_shares[columns]).sum(axis=1), source.depth[rows] > 1
        ),
        "children_gloss": dot(source.below_gloss, target.below_gloss),
        "source_is_a_kind_of_target": np.minimum(dot(source.broader, target.gloss_shares), 1) ** 2,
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
        "own_spelling": dot(source.own_roots, target.own_roots),
        "children_spelling": dot(source.below_text, target.below_text),
        # Between two languages, that nothing is spelt alike says nothing.
        "name_is_legible": source.legibility[rows],
        "path_is_legible": source.path_legibility[rows],
        "target_is_legible": target.path_legibility[columns],
        "titles": dot(source.title_text, target.title_text) * titled if titled.any() else titled,
    }


def _of_levels(block: Block, rows: Ints, columns: Ints) -> Columns:
    """Each level of the source against each level of the target, the leaves first."""
    source, target = block.trees.source, block.trees.target
    ours, theirs = source.lineage[rows, :LEVELS].T, target.lineage[columns, :LEVELS].T
    real = (ours >= 0)[:, None] & (theirs >= 0)[None]
    grid = block.names[block.at(ours)[:, None], theirs[None]] * real
    top = np.minimum(source.depth[rows], LEVELS) - 1
    roots = block.at(ours[top, np.arange(len(rows))]), target.root[columns]
    return {
        "parents_likeness": grid[1, 1],
        "source_parent_as_target": grid[1, 0],
        "source_ancestor_as_target": grid[1:, 0].max(axis=0),
        "target_ancestor_as_source": grid[0, 1:].max(axis=0),
        "source_parent_in_path": grid[1].max(axis=0),
        "target_parent_in_path": grid[:, 1].max(axis=0),
        "source_levels_found": grid[1:].max(axis=1).sum(axis=0) / np.maximum(top, 1),
        "target_levels_found": grid[:, 1:].max(axis=0).sum(axis=0) / np.maximum((theirs[1:] >= 0).sum(axis=0), 1),
        "roots_likeness": block.names[roots],
        "roots_families": block.families[roots],
    }


def _of_words(trees: TreePair, rows: Ints, columns: Ints) -> Columns:
    """Relaxed Word Mover's similarities: each word moves to its nearest, weighted by rarity."""
    ours, theirs = trees.source.words[rows].T, trees.target.words[columns].T
    (our_words, our_at), (their_words, their_at) = (np.unique(side, return_inverse=True) for side in (ours, theirs))
    grid = (trees.word_vectors[our_words] @ trees.word_vectors[their_words].T)[our_at[:, None], their_at[None]]
    found = {}
    for side, cells, weights in (
        ("source", grid, trees.word_weights[ours]),
        ("target", grid.swapaxes(0, 1), trees.word_weights[theirs]),
    ):
        leaf = weights[:LEAF_WORDS] / weights[:LEAF_WORDS].sum(axis=0)
        in_name, in_path = cells[:LEAF_WORDS, :LEAF_WORDS].max(axis=1), cells.max(axis=1)
        found[f"{side}_words_in_name"] = (in_name * leaf).sum(axis=0)
        found[f"{side}_words_in_path"] = (in_path[:LEAF_WORDS] * leaf).sum(axis=0)
        found[f"{side}_worst_word"] = np.where(leaf > 0, in_path[:LEAF_WORDS], 1).min(axis=0)
        found[f"{side}_last_word"] = in_name[(leaf > 0).sum(axis=0) - 1, np.arange(len(rows))]
        found[f"{side}_word_movement"] = (in_path * weights).sum(axis=0) / weights.sum(axis=0)
    found["best_word"] = grid[:LEAF_WORDS, :LEAF_WORDS].max(axis=(0, 1))
    return found


def _of_shapes(trees: TreePair, rows: Ints, columns: Ints) -> Columns:
    source, target = trees.source, trees.target
    ours, theirs = source.children[rows], target.children[columns]
    in_accessories = [
        side.accessory[side.lineage[at, :2]].any(axis=1) for side, at in ((source, rows), (target, columns))
    ]
    # The audiences are known only in the languages of the glossary.
    legible = source.path_legibility[rows]
    return {
        "source_is_leaf": ours == 0,
        "target_is_leaf": theirs == 0,
        "source_is_root": source.depth[rows] == 1,
        "target_is_root": target.depth[columns] == 1,
        "target_children": np.log1p(theirs) / 3,
        "children_differ": np.abs(np.log1p(theirs) - np.log1p(ours)) / 3,
        "target_is_deeper": np.clip(target.depth[columns] - source.depth[rows], 0, 2) / 2,
        "target_is_shallower": np.clip(source.depth[rows] - target.depth[columns], 0, 3) / 2,
        "source_is_catch_all": source.catch_all[rows],
        "target_is_catch_all": target.catch_all[columns],
        "source_distinctness": source.distinctness[rows],
        "target_distinctness": target.distinctness[columns],
        "source_is_chinese": source.is_chinese[rows],
        "source_has_other_audience": (source.audiences[rows] & ~target.audiences[columns]).any(axis=1),
        "target_has_other_audience": (~source.audiences[rows] & target.audiences[columns]).any(axis=1) * legible,
        "audience_shared": (source.audiences[rows] & target.audiences[columns]).any(axis=1),
        "one_is_accessory": source.accessory[rows] != target.accessory[columns],
        "one_is_under_accessories": in_accessories[0] != in_accessories[1],
        "source_size": np.full(len(rows), np.log(min(source.size, 1000)) / 7),
        "target_size": np.full(len(rows), np.log(min(target.size, 3000)) / 7),
    }


def _of_competitors(trees: TreePair, pairs: Pairs) -> Columns:
    """How a pair stands beside the source's other candidates, the target's other suitors, and the target's children."""
    evidence = pairs.evidence
    found = {f"{name}_behind_best": pairs.best_of_source(evidence[name]) - evidence[name] for name in _AGAINST_THE_BEST}
    for name in ("name_likeness", "likeness"):
        best = np.full(trees.target.size, -1, np.float32)
        np.maximum.at(best, pairs.target, evidence[name])
        found[f"{name}_behind_rival"] = best[pairs.target] - evidence[name]
    parents = locate(pairs, pairs.source, trees.target.parent[pairs.target])
    found["best_child_likeness"] = np.zeros(len(parents), np.float32)
    np.maximum.at(found["best_child_likeness"], parents[parents >= 0], evidence["name_likeness"][parents >= 0])
    found["behind_sibling"] = (found["best_child_likeness"][parents] - evidence["name_likeness"]) * (parents >= 0)
    return found
