"""The standard tree: its labels, and the label that each store path has."""

from collections import Counter, defaultdict

import msgspec

from aislemap.errors import LimitError
from aislemap.formats.categories import ID_DIGITS, join_path, lineage
from aislemap.ports.taxonomy import SITES_STORE, Decision, Label, Method
from taxonomy_svc.names import Levels, path_key

MAX_CHILDREN = 10**ID_DIGITS - 1
MAX_TITLES = 20


class Node(msgspec.Struct, array_like=True):
    levels: Levels
    retired: bool = False  # a rebuild dropped it; its ID stays its own
    is_curated: bool = False  # an override made it, so it goes once no path has it


class Assignment(msgspec.Struct, array_like=True):
    """The label of one node of a store's tree, in all the spellings that the store has used for it."""

    store: str
    levels: Levels
    label_id: str
    decision: Decision
    confidence: float = 1.0
    suggestion: str = ""
    version: int = 0  # the version that gave it this label
    items: dict[str, int] = {}  # by spelling; empty for a node that the store named only as an ancestor
    titles: tuple[str, ...] = ()

    @property
    def item_count(self) -> int:
        return sum(self.items.values())

    @property
    def state(self) -> str:
        return f"{self.label_id}:{self.decision}:{self.confidence}"


class Edit(msgspec.Struct, array_like=True):
    """One assignment that an override changed."""

    before: Assignment
    state_after: str


class State(msgspec.Struct):
    version: int = 0
    base: str = ""
    adopted: list[Levels] = []  # the tree that a user took as the standard, in place of a base store
    fixed: bool = False
    method: Method | None = None
    nodes: dict[str, Node] = {}
    assignments: list[Assignment] = []
    unapplied: list[tuple[str, Levels]] = []  # store paths whose items and events still wait for their new label


class StandardTree:
    def __init__(self, state: State) -> None:
        self.state = state
        self._ids = {path_key(node.levels): label_id for label_id, node in state.nodes.items()}
        self._children = Counter(label_id[:-ID_DIGITS] for label_id in state.nodes)
        self.stores: defaultdict[str, dict[Levels, Assignment]] = defaultdict(dict)
        for assignment in state.assignments:
            self.stores[assignment.store][path_key(assignment.levels)] = assignment

    def live(self) -> dict[str, Levels]:
        return {label_id: node.levels for label_id, node in sorted(self.state.nodes.items()) if not node.retired}

    def labels_of_goods(self) -> dict[str, Levels]:
        """The live labels, less those that only web sites have, which no store's tree should be bent to."""
        if not (sites := self.stores.get(SITES_STORE)):
            return self.live()
        of_sites = {above for each in sites.values() for above in lineage(each.label_id)}
        held = {each.label_id for each in self.state.assignments if each.store != SITES_STORE}
        of_sites -= {above for label_id in held for above in lineage(label_id)}
        of_sites.difference_update(map(self.find, self.state.adopted))
        return {label_id: levels for label_id, levels in self.live().items() if label_id not in of_sites}

    def titles(self) -> dict[Levels, list[str]]:
        """Each label, with the titles of some of its items."""
        titles: dict[Levels, list[str]] = {levels: [] for levels in self.live().values()}
        for assignment in self.state.assignments:
            known = titles[self.levels(assignment.label_id)]
            known += assignment.titles[: MAX_TITLES - len(known)]
        return titles

    def has_only_sites(self) -> bool:
        return not self.state.adopted and all(each.store == SITES_STORE for each in self.state.assignments)

    def levels(self, label_id: str) -> Levels:
        return self.state.nodes[label_id].levels if label_id else ()

    def label(self, label_id: str) -> Label:
        return Label(label_id, join_path(self.levels(label_id)))

    def find(self, levels: Levels) -> str | None:
        label_id = self._ids.get(path_key(levels))
        return None if label_id is None or self.state.nodes[label_id].retired else label_id

    def add(self, levels: Levels) -> str:
        """The ID of this path. Any level that the tree lacks is added, and one that it once had gets its old ID."""
        label_id, key = "", path_key(levels)
        for depth, name in enumerate(levels, 1):
            if key[:depth] not in self._ids:
                self._ids[key[:depth]] = self._new_child(label_id, name)
            label_id = self._ids[key[:depth]]
            self.state.nodes[label_id].retired = False
        return label_id

    def retire_unused_curated(self) -> None:
        used = {above for label_id in {each.label_id for each in self.state.assignments} for above in lineage(label_id)}
        for label_id, node in self.state.nodes.items():
            node.retired |= node.is_curated and label_id not in used

    def assignment(self, store: str, levels: Levels) -> Assignment | None:
        return self.stores.get(store, {}).get(path_key(levels))

    def assign(self, assignment: Assignment) -> None:
        self.stores[assignment.store][path_key(assignment.levels)] = assignment
        self.state.assignments.append(assignment)

    def unassign(self, assignments: list[Assignment]) -> None:
        for assignment in assignments:
            self.stores[assignment.store].pop(path_key(assignment.levels), None)
        dropped = set(map(id, assignments))
        self.state.assignments = [each for each in self.state.assignments if id(each) not in dropped]

    def _new_child(self, parent_id: str, name: str) -> str:
        if self._children[parent_id] == MAX_CHILDREN:
            raise LimitError(
                f"{self.label(parent_id).label or 'the top level'} would have more than {MAX_CHILDREN} children, all "
                f"that {ID_DIGITS} digits of an ID can number: group them under another level, and check that the "
                f"last level is a category, not a brand or a title (the next one is {name!r})"
            )
        self._children[parent_id] += 1
        label_id = f"{parent_id}{self._children[parent_id]:0{ID_DIGITS}d}"
        self.state.nodes[label_id] = Node((*self.levels(parent_id), name))
        return label_id
