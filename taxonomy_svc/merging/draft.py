"""One store's merge as it goes: what is decided, what the matcher thinks, and what a path may not be given."""

from collections.abc import Callable, Iterable

from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import Decision
from taxonomy_svc.facets import essence
from taxonomy_svc.names import Levels, cores, path_key, with_ancestors
from taxonomy_svc.standard import MAX_TITLES, Assignment, StandardTree
from taxonomy_svc.verdicts import Option, Titles, answers

SAME = 0.7
"""The calibrated stand-in for the paper's ε: a path is merged when it is this likely the same category."""

SAME_GROUPING = 0.3  # lower for inner nodes: a wrong one mislabels nothing below it, and a duplicate splits a branch
SAME_NAMESAKE = 0.15


class SensitivityCheck:
    def __init__(self, are_sensitive: Callable[[list[str]], list[bool]]) -> None:
        self._are_sensitive = are_sensitive
        self._known: dict[Levels, bool] = {}

    def learn(self, paths: Iterable[Levels]) -> None:
        """Many are judged much faster together than one by one."""
        if unknown := list({path for path in paths if path not in self._known}):
            self._known.update(zip(unknown, self._are_sensitive(list(map(join_path, unknown))), strict=True))

    def agree(self, path: Levels, label: Levels) -> bool:
        """Whether both are sensitive, or neither."""
        if path == label:
            return True
        self.learn((path, label))
        return self._known[path] == self._known[label]


class Draft:
    def __init__(
        self,
        tree: StandardTree,
        store: str,
        paths: Titles,
        owners: dict[Levels, set[str]],
        sensitivity: SensitivityCheck,
    ) -> None:
        self.tree, self.store, self.paths, self.nodes = tree, store, paths, with_ancestors(paths)
        self.options: dict[Levels, list[Option]] = {}
        self.held = {each.label_id: each for each in tree.stores[store].values() if each.decision != "nearest"}
        self.keeps_status, self.learn_sensitivity = sensitivity.agree, sensitivity.learn
        self._owners = owners

    def known(self, node: Levels) -> Assignment | None:
        return self.tree.assignment(self.store, node)

    def open(self, nodes: Iterable[Levels]) -> list[Levels]:
        return [node for node in nodes if self.known(node) is None]

    def holds(self, node: Levels, label: Levels) -> float:
        return next((option.holds for option in self.options.get(node, ()) if option.target == label), 0.0)

    def nearest(self, node: Levels) -> Option | None:
        """The best label that the node may have: its likeliest, or the deepest that is likely to hold it."""
        return next((each for each in answers(self.options[node]) if self.keeps_status(node, each.target)), None)

    def holder_of(self, label: Levels) -> Assignment | None:
        return self.held.get(self.tree.find(label) or "")

    def is_free(self, label: Levels, node: Levels) -> bool:
        """No store that has this path may have the label for another of its paths."""
        if rival := self.holder_of(label):
            return path_key(essence(rival.levels)) == path_key(essence(node))
        return not self._owners[path_key(node)] & self._owners.get(path_key(label), set())

    def is_repeat(self, label: Levels, node: Levels) -> bool:
        """Whether the store's path that has the label is this one again, listed in another branch of its menu."""
        rival = self.holder_of(label)
        if rival is None or rival.decision != "merged" or rival.levels[:-1] == node[:-1]:
            return False
        return cores(rival.levels[-1]) == cores(node[-1])

    def assign(self, node: Levels, label: Levels, decision: Decision, confidence: float = 1.0) -> Assignment:
        """The label is added if the tree lacks it."""
        label_id, version = self.tree.add(label), self.tree.state.version + 1
        others = (option.target for option in self.options.get(node, ()))
        suggestion = join_path(next((target for target in others if target != self.tree.levels(label_id)), ()))
        assignment = Assignment(self.store, node, label_id, decision, round(confidence, 4), suggestion, version)
        assignment.titles = tuple(self.paths.get(node, ())[:MAX_TITLES])
        self.tree.assign(assignment)
        if decision != "nearest":
            self.held.setdefault(label_id, assignment)
        return assignment
