"""Adds the paths that have no counterpart, a branch at a time. Where that is unsure, a label that holds them serves."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from taxonomy_svc.facets import essence, is_left_out
from taxonomy_svc.merging.draft import SAME_GROUPING, SAME_NAMESAKE, Draft
from taxonomy_svc.names import Levels, cores, name_key
from taxonomy_svc.standard import Assignment
from taxonomy_svc.verdicts import Option

_HOLDS = 0.5
_SURE_ADDITION = 0.65
_BETTER_THAN_A_ROOT = 0.5  # a root says so little that a doubtful addition is worth more


def add_as_they_are(draft: Draft) -> None:
    """Below its parent's label, if that is another than its parent."""
    for node in draft.nodes:
        if not draft.known(node):
            above = draft.known(node[:-1])
            label = (*draft.tree.levels(above.label_id), node[-1]) if above else node
            is_usable = draft.tree.find(label) is None and draft.keeps_status(node, label)
            draft.assign(node, label if is_usable else node, "added")


def place_the_rest(draft: Draft) -> None:
    placer = _Placer(draft)
    placer.learn_likely_labels(draft.open(draft.nodes))
    for path in sorted(draft.paths):
        placer.settle(path)


class _Placer:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._below: defaultdict[Levels, list[Levels]] = defaultdict(list)
        self._open_children: defaultdict[Levels, list[Levels]] = defaultdict(list)
        self._learned: set[Levels] = set()
        self._branch_newness: dict[tuple[Levels, Levels], float] = {}
        for node in draft.nodes:
            if node in draft.options and not is_left_out(node):
                for end in range(1, len(node)):
                    self._below[node[:end]].append(node)
                if not draft.known(node):
                    self._open_children[node[:-1]].append(node)

    def learn_likely_labels(self, nodes: list[Levels]) -> None:
        """Has the sensitivity of the labels that these nodes may become judged in one batch."""
        draft, labels = self._draft, []
        for node in nodes:
            parents = [
                option.target for option in draft.options[node] if option.holds >= _HOLDS and len(option.target) > 1
            ]
            if above := draft.known(node[:-1]):
                parents.append(draft.tree.levels(above.label_id))
            labels += [(*parent, node[-1]) for parent in parents]
        draft.learn_sensitivity(labels)

    def settle(self, node: Levels) -> Assignment:
        """A new inner node is added only once a path needs it."""
        draft = self._draft
        if known := draft.known(node):
            return known
        if is_left_out(node):
            above = self.settle(node[:-1])
            if draft.keeps_status(node, label := draft.tree.levels(above.label_id)):
                return draft.assign(node, label, "nearest", above.confidence)
        for parent, chance in self._parents(node):
            if self._is_echo(node, parent):
                return draft.assign(node, parent, "nearest", chance)
            if namesake := self._namesake(node, parent):
                return draft.assign(node, namesake.target, "nearest", max(namesake.same, namesake.chance))
            if draft.keeps_status(node, label := (*parent, node[-1])):
                if draft.tree.find(label) is None:
                    return self._add_if_sure(node, label, chance * self._newness(node, parent))
                if draft.is_free(label, node):
                    return draft.assign(node, label, "merged", chance)
        return self._add_if_sure(node, node, self._newness(node, ()))

    def _add_if_sure(self, node: Levels, label: Levels, confidence: float) -> Assignment:
        nearest = self._draft.nearest(node) if confidence < _SURE_ADDITION else None
        if nearest and confidence < min(nearest.inside, 1.0 if len(nearest.target) > 1 else _BETTER_THAN_A_ROOT):
            return self._draft.assign(node, nearest.target, "nearest", nearest.chance)
        return self._draft.assign(node, label, "added", confidence)

    def _newness(self, node: Levels, parent: Levels) -> float:
        """The chance that the tree has no better place than `parent` for the node, heard together with its branch.

        An inner node is as new as what it holds. A leaf is judged by itself and, less, by its unplaced siblings.
        """
        if below := self._below[node]:
            return (self._unclaimed(node, parent) + fmean(self._unclaimed(each, parent) for each in below)) / 2
        if (key := (node[:-1], parent)) not in self._branch_newness:
            self._branch_newness[key] = fmean(
                self._unclaimed(each, parent) for each in self._open_children[node[:-1]] or [node]
            )
        return (2 * self._unclaimed(node, parent) + self._branch_newness[key]) / 3

    def _unclaimed(self, node: Levels, parent: Levels) -> float:
        """What is left of 1 by the labels off the line to `parent`, and by the chance that the node repeats it."""
        rivals = [0.0]
        for option in self._draft.options[node]:
            if option.target == parent:
                rivals.append(option.inside - option.holds)
            elif option.target != parent[: len(option.target)] and not self._is_a_siblings(option.target, node):
                rivals.append(option.chance)
        # One likely rival is a near repeat; many faint ones are only its neighbours.
        return max(1 - (sum(rivals) + max(rivals)) / 2, 0.0)

    def _parents(self, node: Levels) -> Iterator[tuple[Levels, float]]:
        """Where a new node may go, best first. The children of a new branch stay with it."""
        draft = self._draft
        is_on_top = len(node) == 1 or (essence(node) == node[-1:] and not is_left_out(node))
        above = None if is_on_top else self.settle(node[:-1])
        inherited = draft.tree.levels(above.label_id) if above else ()
        if node[:-1] not in self._learned:
            self._learned.add(node[:-1])
            self.learn_likely_labels(self._open_children[node[:-1]])
        holders = [
            option
            for option in draft.options[node]
            if option.holds >= _HOLDS and name_key(option.target[-1]) != name_key(node[-1])
        ]
        if holders and not (above and above.decision == "added"):
            best = max(holders, key=lambda option: (len(option.target), option.holds))
            if above is None or self._outweighs(best.target, inherited, node):
                yield best.target, best.holds
        if above is None:
            yield (), 1.0
            return
        chance = 1.0 if above.decision == "added" else (above.confidence + draft.holds(node, inherited)) / 2
        # A root is too broad a parent for what the store itself keeps further down.
        yield inherited, chance / 2 if len(inherited) == 1 and len(node) > 2 else chance
        # The name is taken there, or would change its status: keep the store's own level in between.
        yield (*inherited, node[-2]), chance

    def _outweighs(self, holder: Levels, inherited: Levels, node: Levels) -> bool:
        """Whether the node's own evidence for a parent beats the label that its parent has."""
        if len(holder) == 1:
            return False
        return inherited[: len(holder)] != holder or self._draft.holds(node, inherited) < SAME_GROUPING

    def _is_echo(self, node: Levels, parent: Levels) -> bool:
        """Whether the node only says again what its parent's label says: 男士裤子 under 男裤."""
        draft = self._draft
        if not any(option.target == parent and option.same >= SAME_NAMESAKE for option in draft.options[node]):
            return False
        above = draft.known(node[:-1])
        is_inherited = above and above.decision != "added" and draft.tree.levels(above.label_id) == parent
        repeats = any(ours in theirs or theirs in ours for ours in cores(node[-1]) for theirs in cores(parent[-1]))
        return bool(is_inherited) and repeats and draft.keeps_status(node, parent)

    def _namesake(self, node: Levels, parent: Levels) -> Option | None:
        """A label that the node would duplicate: 凉鞋 for 男士凉鞋 below the parent, or its name in the same root."""
        draft = self._draft
        for option in draft.options[node]:
            label = option.target
            if parent and len(label) > len(parent) and label[: len(parent)] == parent:
                is_alike = max(option.same, option.chance) >= SAME_NAMESAKE and bool(cores(node[-1]) & cores(label[-1]))
            else:
                is_named_so = label[:1] == parent[:1] and name_key(label[-1]) == name_key(node[-1])
                is_alike = is_named_so and option.chance >= SAME_NAMESAKE
            if is_alike and not self._is_a_siblings(label, node) and draft.keeps_status(node, label):
                return option
        return None

    def _is_a_siblings(self, label: Levels, node: Levels) -> bool:
        """A sibling's label is not the node's: the store itself tells the two apart."""
        holder = self._draft.holder_of(label)
        return holder is not None and holder.levels[:-1] == node[:-1] and holder.levels != node
