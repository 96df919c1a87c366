"""Gives a store's paths the labels that the tree already has for them."""

from collections import Counter, defaultdict

from aislemap.formats.categories import lineage
from aislemap.ports.taxonomy import CONFIDENT
from taxonomy_svc.facets import is_left_out
from taxonomy_svc.merging.draft import SAME, SAME_GROUPING, SAME_NAMESAKE, Draft
from taxonomy_svc.names import Levels, cores

_VOTES = 0.6  # the confidence at which a merged node has a say in where its ancestors go
_KNOWN_SHARE = 0.3


def take_nearest(draft: Draft) -> None:
    for path in sorted(draft.paths):
        if not draft.known(path) and (option := draft.nearest(path)):
            draft.assign(path, option.target, "nearest", option.chance)


def span_joined_names(draft: Draft) -> None:
    """Where the tree has both 牙膏 and 牙粉, either would mislabel half of 牙膏/牙粉: it takes their parent."""
    for node in draft.open(draft.nodes):
        names, best = cores(node[-1]), draft.options[node][0]
        covered = names & cores(best.target[-1])
        if len(node) == 1 or not covered or covered == names or best.same < SAME_NAMESAKE:
            continue
        parent = best.target[:-1]
        relatives = (option.target for option in draft.options[node] if parent in (option.target, option.target[:-1]))
        is_split = any(cores(target[-1]) & (names - covered) for target in relatives)
        if len(parent) > 1 and is_split and draft.keeps_status(node, parent):
            draft.assign(node, parent, "nearest", max(draft.holds(node, parent), best.same))


def merge_the_same(draft: Draft) -> None:
    """The surest pairs go first, as a label takes only one of a store's paths."""
    pairs = [
        (option.same, node, option.target)
        for node in draft.open(draft.nodes)
        if not is_left_out(node)
        for option in draft.options[node]
        if option.same >= SAME and option.chance >= SAME_GROUPING
    ]
    for chance, node, label in sorted(pairs, reverse=True):
        may_have = draft.is_free(label, node) or (chance >= CONFIDENT and draft.is_repeat(label, node))
        if not draft.known(node) and may_have and draft.keeps_status(node, label):
            draft.assign(node, label, "merged", chance)


def dissolve_groupings(draft: Draft) -> None:
    """An inner node whose contents the tree already has is no new branch: it takes the label that holds them."""
    sizes: Counter[Levels] = Counter()
    votes: defaultdict[Levels, Counter[str]] = defaultdict(Counter)
    for node in draft.nodes:
        known = draft.known(node)
        for end in range(1, len(node)):
            sizes[node[:end]] += 1
            if known and known.confidence >= _VOTES:
                votes[node[:end]].update(["", *lineage(known.label_id)[:-1]])
    for node in draft.nodes:
        if not sizes[node] or is_left_out(node) or draft.known(node):
            continue
        best = draft.options[node][0]
        found = votes[node].pop("", 0)
        label, chance = best.target, best.chance
        is_like = best.same >= SAME_GROUPING and (found < 2 or 4 * votes[node][draft.tree.find(label) or ""] >= found)
        is_known = votes[node] and found >= max(2, _KNOWN_SHARE * sizes[node])
        if is_known and not is_like:
            label_id, count = max(votes[node].items(), key=lambda vote: _holding(vote[0], vote[1], found))
            label, chance = draft.tree.levels(label_id), count / found
        if (is_like or is_known) and draft.keeps_status(node, label):
            draft.assign(node, label, "nearest", chance)


def _holding(label_id: str, count: int, total: int) -> tuple[int, int, str]:
    """Ranks first the deepest label that holds most, and failing that the one that holds the most."""
    return len(label_id) * (2 * count > total), count, label_id
