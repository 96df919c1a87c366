"""Places web sites' categories by their names alone.

They are broad, and many are no goods at all, so the label that a matcher finds nearest is mostly a wrong one.
"""

from collections import defaultdict

from taxonomy_svc.merging.draft import Draft
from taxonomy_svc.names import Levels, parts


def join_or_add(draft: Draft) -> None:
    """Each takes the label of its path, or its name below its parent's label, or becomes a label there."""
    tree, children = draft.tree, defaultdict[Levels, list[Levels]](list)
    for label in tree.labels_of_goods().values():
        children[label[:-1]].append(label)
    for node in draft.open(draft.nodes):
        if tree.find(node):
            draft.assign(node, node, "identical")
            continue
        above = draft.known(node[:-1])
        parent = tree.levels(above.label_id) if above else ()
        own = (*parent, node[-1])
        wider = (label for label in children[parent] if _widens(label[-1], node[-1]))
        label = own if tree.find(own) else next(wider, own)
        label = label if draft.keeps_status(node, label) else node
        draft.assign(node, label, "merged" if tree.find(label) else "added")


def _widens(name: str, other: str) -> bool:
    """`Apparel & Accessories` holds all of `Apparel`, but `Travel & Sports Bags` is not `Travel` and more."""
    ours, theirs = parts(name), parts(other)
    return ours[: len(theirs)] == theirs and not any(" " in part for part in ours[len(theirs) :])
