"""What the likely matches of a node's parent, siblings, children and rivals say of its own."""

import numpy as np
from scipy import sparse

from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.evidence import Columns, Pairs
from taxonomy_svc.matching.term_matrices import Sparse
from taxonomy_svc.matching.trees import Ints, Shape, TreePair

_NEGLIGIBLE = 0.004
_BALANCING_STEPS = 15


def within(shape: Shape) -> Sparse:
    """Carries a chance from each node to itself and all its ancestors."""
    return shape.ancestry([1.0] * shape.lineage.shape[1])


def as_matrix(trees: TreePair, pairs: Pairs, values: Floats) -> Sparse:
    kept = values > _NEGLIGIBLE
    shape = trees.source.size, trees.target.size
    return sparse.csr_array((values[kept], (pairs.source[kept], pairs.target[kept])), shape=shape)


def cells(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    matrix = matrix.tocsr().sorted_indices()
    found: Floats = matrix[np.maximum(rows, 0), np.maximum(columns, 0)] * ((rows >= 0) & (columns >= 0))
    return found


def agreement(trees: TreePair, pairs: Pairs, chance: Floats, same: Floats) -> Columns:
    source, target, rows, columns = trees.source, trees.target, pairs.source, pairs.target
    our_parent, their_parent = source.parent[rows], target.parent[columns]
    matches = as_matrix(trees, pairs, chance)
    inside = matches @ within(target)
    beside = matches @ target.ancestry([0.0, 1.0])
    family = source.ancestry([0.0, 1.0]).T.tocsr()
    siblings = np.where(our_parent >= 0, source.children[our_parent] - 1, 0)

    def among_siblings(matrix: Sparse, at: Ints) -> Floats:
        others = cells(family @ matrix, our_parent, at) - cells(matrix, rows, at)
        share: Floats = np.maximum(others, 0) / (siblings + 0.5)
        return share

    def among_children(matrix: Sparse) -> Floats:
        share: Floats = cells(family @ matrix, rows, columns) / (source.children[rows] + 0.5)
        return share

    claims = np.bincount(columns, same, target.size)
    # Where most of a tree has its like in the other, an odd name is more often a rewording than something new.
    matched = np.bincount(rows, same, source.size)
    sibling_matches = (family @ matched)[our_parent] * (our_parent >= 0) - matched[rows]
    parents_match = cells(matches, our_parent, their_parent)
    descent = within(source).T.tocsr()
    branch = source.root[rows]
    their_family = target.ancestry([0.0, 1.0]).T @ np.minimum(claims, 1)
    their_siblings = np.where(their_parent >= 0, target.children[their_parent] - 1, 0)
    return {
        "earlier_chance": chance,
        "earlier_odds": np.log(chance + 1e-4) / 5,
        "balanced_chance": (balanced := _balanced(pairs, chance, target.size)),
        "balanced_odds": np.log(balanced + 1e-4) / 5,
        "tree_matched": np.full(len(rows), matched.sum() / (source.size + 5)),
        "branch_matched": ((descent @ matched) / (descent.sum(axis=1) + 2))[branch],
        "tree_agrees": np.full(len(rows), chance @ parents_match / (source.size + 5)),
        "tree_is_sure": np.full(len(rows), chance @ chance / (source.size + 5)),
        "chance_within": cells(inside, rows, columns),
        "parent_matches_parent": parents_match,
        "parents_odds": np.log(parents_match + 0.004) / 5,
        "parent_matches_target": cells(matches, our_parent, columns),
        "parent_matches_ancestor": cells(matches @ within(target).T, our_parent, their_parent),
        "parent_within_parent": cells(inside, our_parent, their_parent),
        "parent_within_target": cells(inside, our_parent, columns),
        "siblings_beside": among_siblings(beside, their_parent),
        "siblings_within_parent": among_siblings(inside, their_parent),
        "siblings_within_target": among_siblings(inside, columns),
        "siblings_under_target": among_siblings(beside, columns),
        "siblings_within_root": among_siblings(inside, target.root[columns]),
        "branch_within_root": cells(descent @ inside, branch, target.root[columns]) / descent.sum(axis=1)[branch],
        "children_under_target": among_children(beside),
        "children_within_target": among_children(inside),
        "children_match_target": among_children(matches),
        "claimed_by_rivals": np.minimum(claims[columns] - same, 1.5),
        "share_of_claims": same / (claims[columns] + 0.02),
        "siblings_matched": np.maximum(sibling_matches, 0) / (siblings + 0.5),
        "has_siblings": np.minimum(siblings, 4) / 4,
        "target_siblings_claimed": np.maximum(their_family[their_parent] - np.minimum(claims, 1)[columns], 0)
        * (their_parent >= 0)
        / (their_siblings + 0.5),
        "target_children_claimed": their_family[columns] / (target.children[columns] + 0.5),
    }


def _balanced(pairs: Pairs, chance: Floats, targets: int) -> Floats:
    """The chances if each target could be the match of one source only, by Sinkhorn's scaling."""
    unmatched = np.maximum(1 - np.add.reduceat(chance, pairs.starts), 0.02)
    price, balanced = np.ones(targets), chance
    for _ in range(_BALANCING_STEPS):
        price = np.maximum(price * np.bincount(pairs.target, balanced, targets), 1)
        offers = chance / price[pairs.target]
        balanced = offers / (np.add.reduceat(offers, pairs.starts) + unmatched)[pairs.source]
    return balanced.astype(np.float32)
