"""Algorithm 1: merges each store's tree into the standard one, adding what is new."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from aislemap.formats.categories import join_path, lineage
from aislemap.ports.taxonomy import CONFIDENT, Decision, Method
from aislemap.progress import Progress
from taxonomy_svc.facets import essence
from taxonomy_svc.names import Levels, cores, name_key, path_key, with_ancestors
from taxonomy_svc.standard import Assignment, StandardTree
from taxonomy_svc.verdicts import Judge, Option, Titles

SAME = 0.5
"""The calibrated stand-in for the paper's ε: a path is merged when it is more likely the same than new."""

HOLDS = 0.5
_SAME_GROUPING = 0.3  # lower for inner nodes: a wrong one mislabels nothing below it, and a duplicate splits a branch
_SAME_NAMESAKE = 0.15
_VOTES = 0.6  # the confidence at which a merged node has a say in where its ancestors go
_KNOWN_SHARE = 0.3
_SHARED_TREE_PATHS = 50  # a store with this many of the tree's very paths, and they half of its own, uses that tree
MAX_TITLES = 20


def label_titles(tree: StandardTree) -> Titles:
    titles: dict[Levels, list[str]] = {levels: [] for levels in tree.live().values()}
    for assignment in tree.state.assignments:
        known = titles[tree.levels(assignment.label_id)]
        known += assignment.titles[: MAX_TITLES - len(known)]
    return titles


class Merger:
    def __init__(
        self, tree: StandardTree, judge: Callable[[], Judge], is_sensitive: Callable[[str], bool], method: Method
    ) -> None:
        self.tree, self.judge, self.method = tree, judge, method
        self.is_sensitive = is_sensitive

    def merge(self, stores: dict[str, Titles], progress: Progress) -> None:
        """Gives every path an assignment. The order is fixed: the base, then the stores with the most paths."""
        order = sorted(stores, key=lambda store: (store != self.tree.state.base, -len(stores[store]), store))
        owners: defaultdict[Levels, set[str]] = defaultdict(set)
        for store, paths in stores.items():
            for node in with_ancestors(paths):
                owners[path_key(node)].add(store)
        for store in order:
            if any(self.tree.assignment(store, path) is None for path in stores[store]):
                _StoreMerge(self, store, stores[store], owners).run(progress)


class _StoreMerge:
    def __init__(self, merger: Merger, store: str, paths: Titles, owners: dict[Levels, set[str]]) -> None:
        self._merger, self._tree, self._store = merger, merger.tree, store
        self._owners, self._paths = owners, paths
        self._options: dict[Levels, list[Option]] = {}
        self._as_they_are = store == self._tree.state.base and self._tree.has_only_sites()
        self._held = {each.label_id: each for each in self._tree.stores[store].values() if each.decision != "nearest"}

    def run(self, progress: Progress) -> None:
        nodes = with_ancestors(self._paths)
        for node in self._open(nodes):
            if label_id := self._tree.find(node):
                if (rival := self._held.get(label_id)) and rival.decision == "merged":
                    rival.confidence = min(rival.confidence, CONFIDENT / 2)  # the store itself tells them apart
                self._assign(node, label_id, "identical")
        for node in self._open(nodes):
            if twin := self._twin(node):
                self._assign(
                    node, twin.label_id, "merged" if twin.decision == "added" else twin.decision, twin.confidence
                )
        if not self._open(self._paths):
            return
        unsettled = self._open(nodes)
        self._as_they_are |= not self._tree.state.fixed and self._is_own_tree()
        if not self._as_they_are and self._merger.method == "wmd":
            self._merge_as_published([path for path in unsettled if path in self._paths])
        elif not self._as_they_are:
            self._ask(unsettled, progress)
            if self._tree.state.fixed:
                self._take_nearest(path for path in unsettled if path in self._paths)
            else:
                self._span_joined_names(unsettled)
                self._merge_the_same(unsettled)
                self._dissolve_groupings(unsettled)
        for path in sorted(self._paths):
            self._settle(path)

    def _open(self, nodes: Iterable[Levels]) -> list[Levels]:
        return [node for node in nodes if self._tree.assignment(self._store, node) is None]

    def _is_own_tree(self) -> bool:
        """Whether the standard tree is this store's own, so that a path which it lacks can only be new."""
        if self._tree.live().keys() <= self._held.keys():
            return True
        own = self._tree.stores[self._store].values()
        size = len(own) + len(self._open(with_ancestors(self._paths)))
        shared = sum(each.decision == "identical" for each in own)
        return shared >= _SHARED_TREE_PATHS and 2 * shared >= size and self._merger.method != "wmd"

    def _ask(self, unsettled: list[Levels], progress: Progress) -> None:
        """Siblings that were mapped before go along as context, but not the rest of a large store."""
        parents = {node[:-1] for node in unsettled}
        known = {each.levels: each.titles for each in self._tree.stores[self._store].values()}
        source = {path: titles for path, titles in {**known, **self._paths}.items() if path[:-1] in parents}
        source.update((node, self._paths.get(node, ())) for node in unsettled)
        self._options = self._merger.judge().options(source, label_titles(self._tree), progress)

    def _merge_as_published(self, paths: list[Levels]) -> None:
        """The paper's labels are leaves. Inner nodes, where a store lists them, merge among themselves."""
        labels = self._tree.live().values()
        inner, own_inner = {label[:-1] for label in labels}, {path[:-1] for path in with_ancestors(self._paths)}
        for is_inner in (False, True):
            if incoming := [path for path in paths if (path in own_inner) == is_inner]:
                self._merge_by_distance(
                    incoming, [label for label in labels if (label in inner) == is_inner] or [*labels]
                )

    def _merge_by_distance(self, paths: list[Levels], standard: list[Levels]) -> None:
        options = self._merger.judge().published_merge(paths, standard, self._tree.state.fixed)
        self._options.update(zip(paths, options, strict=True))
        for path, (option, *_) in zip(paths, options, strict=True):
            if self._tree.assignment(self._store, path):
                continue
            if option.target != path and self._keeps_status(path, option.target):
                self._assign(path, self._tree.add(option.target), "merged", option.chance)
            else:
                self._assign(path, self._tree.add(path), "added")

    def _take_nearest(self, paths: Iterable[Levels]) -> None:
        for path in paths:
            options = (option for option in self._options[path] if self._keeps_status(path, option.target))
            if (option := next(options, None)) and not self._tree.assignment(self._store, path):
                self._assign(path, self._tree.add(option.target), "nearest", option.chance)

    def _span_joined_names(self, nodes: list[Levels]) -> None:
        """Where the tree has both 牙膏 and 牙粉, either would mislabel half of 牙膏/牙粉: it takes their parent."""
        for node in nodes:
            names, best = cores(node[-1]), self._options[node][0]
            covered = names & cores(best.target[-1])
            if len(node) == 1 or not covered or covered == names or best.same < _SAME_NAMESAKE:
                continue
            parent = best.target[:-1]
            relatives = (
                option.target for option in self._options[node] if parent in (option.target, option.target[:-1])
            )
            is_split = any(cores(target[-1]) & (names - covered) for target in relatives)
            if len(parent) > 1 and is_split and self._keeps_status(node, parent):
                self._assign(node, self._tree.add(parent), "nearest", max(self._holds(node, parent), best.same))

    def _holds(self, node: Levels, label: Levels) -> float:
        return next((option.holds for option in self._options[node] if option.target == label), 0.0)

    def _merge_the_same(self, nodes: list[Levels]) -> None:
        """The surest pairs go first, as a label takes only one of a store's paths."""
        pairs = [
            (option.same, node, option.target)
            for node in nodes
            if not _adds_nothing(node)
            for option in self._options[node]
            if option.same >= SAME
        ]
        for chance, node, target in sorted(pairs, reverse=True):
            label_id = self._tree.add(target)
            is_open = self._tree.assignment(self._store, node) is None
            is_repeat = chance >= CONFIDENT and self._is_repeat(label_id, node)
            if is_open and (is_repeat or self._is_free(label_id, node)) and self._keeps_status(node, target):
                self._assign(node, label_id, "merged", chance)

    def _dissolve_groupings(self, nodes: list[Levels]) -> None:
        """An inner node whose contents the tree already has is no new branch: it takes the label that holds them."""
        sizes: Counter[Levels] = Counter()
        votes: defaultdict[Levels, Counter[str]] = defaultdict(Counter)
        for node in with_ancestors(self._paths):
            known = self._tree.assignment(self._store, node)
            for end in range(1, len(node)):
                sizes[node[:end]] += 1
                if known and known.confidence >= _VOTES:
                    votes[node[:end]].update(["", *lineage(known.label_id)[:-1]])
        for node in nodes:
            if not sizes[node] or _adds_nothing(node) or self._tree.assignment(self._store, node):
                continue
            best = self._options[node][0]
            found = votes[node].pop("", 0)
            label_id, chance = self._tree.add(best.target), best.chance
            is_like = best.same >= _SAME_GROUPING and (found < 2 or 4 * votes[node][label_id] >= found)
            is_known = votes[node] and found >= max(2, _KNOWN_SHARE * sizes[node])
            if is_known and not is_like:
                label_id, count = max(votes[node].items(), key=lambda vote: _holding(vote[0], vote[1], found))
                chance = count / found
            if (is_like or is_known) and self._keeps_status(node, self._tree.levels(label_id)):
                self._assign(node, label_id, "nearest", chance)

    def _is_free(self, label_id: str, node: Levels) -> bool:
        """No store that has this path may have the label for another of its paths."""
        if label_id in self._held:
            return path_key(essence(self._held[label_id].levels)) == path_key(essence(node))
        key = path_key(self._tree.levels(label_id))
        return not self._owners[path_key(node)] & self._owners.get(key, set())

    def _is_repeat(self, label_id: str, node: Levels) -> bool:
        """Whether the store's path that has the label is this one again, listed in another branch of its menu."""
        rival = self._held.get(label_id)
        if rival is None or rival.decision != "merged" or rival.levels[:-1] == node[:-1]:
            return False
        return cores(rival.levels[-1]) == cores(node[-1])

    def _settle(self, node: Levels) -> str:
        """The node's label, added now if it has none. A new inner node is added only once a path needs it."""
        if known := self._tree.assignment(self._store, node):
            return known.label_id
        if not self._as_they_are and _adds_nothing(node):
            parent_id = self._settle(node[:-1])
            if self._keeps_status(node, self._tree.levels(parent_id)):
                return self._assign(node, parent_id, "nearest", self._confidence(node[:-1]))
        for parent, chance in self._parents(node):
            echoes = (option for option in self._options.get(node, ()) if option.target == parent)
            if any(option.same >= _SAME_NAMESAKE for option in echoes) and self._is_echo(node, parent):
                return self._assign(node, self._tree.add(parent), "nearest", chance)
            if namesake := self._namesake(node, parent):
                return self._assign(node, self._tree.add(namesake.target), "merged", max(namesake.same, SAME))
            if self._keeps_status(node, levels := (*parent, node[-1])):
                if (label_id := self._tree.find(levels)) is None:
                    return self._assign(node, self._tree.add(levels), "added", chance * self._newness(node))
                if self._is_free(label_id, node):
                    return self._assign(node, label_id, "merged", chance)
        return self._assign(node, self._tree.add(node), "added", self._newness(node))

    def _is_echo(self, node: Levels, parent: Levels) -> bool:
        """Whether the node only says again what its parent's label says: 男士裤子 under 男裤."""
        above = self._tree.assignment(self._store, node[:-1])
        is_inherited = above and above.decision != "added" and self._tree.levels(above.label_id) == parent
        repeats = any(ours in theirs or theirs in ours for ours in cores(node[-1]) for theirs in cores(parent[-1]))
        return bool(is_inherited) and repeats and self._keeps_status(node, parent)

    def _namesake(self, node: Levels, parent: Levels) -> Option | None:
        """A label below the parent that the node would duplicate: 男士凉鞋 for 凉鞋, or 羽绒服 for 羽绒服/棉服."""
        for option in self._options.get(node, ()):
            is_below = parent and len(option.target) > len(parent) and option.target[: len(parent)] == parent
            if is_below and option.same >= _SAME_NAMESAKE and cores(node[-1]) & cores(option.target[-1]):
                label_id = self._tree.add(option.target)
                is_free = self._is_free(label_id, node) or self._is_repeat(label_id, node)
                if is_free and self._keeps_status(node, option.target):
                    return option
        return None

    def _twin(self, node: Levels) -> Assignment | None:
        """What another store's identical path got."""
        twins = (self._tree.assignment(store, node) for store in sorted(self._tree.stores))
        usable = (twin for twin in twins if twin and twin.decision != "override")
        return next((twin for twin in usable if twin.decision == "nearest" or twin.label_id not in self._held), None)

    def _parents(self, node: Levels) -> Iterable[tuple[Levels, float]]:
        """Where a new node may go, best first. The children of a new branch stay with it."""
        above = self._tree.assignment(self._store, node[:-1])
        below_facets = essence(node) == node[-1:] and not self._as_they_are and not _adds_nothing(node)
        holders = [
            option
            for option in self._options.get(node, ())
            if option.holds >= HOLDS and name_key(option.target[-1]) != name_key(node[-1])
        ]
        if holders and (below_facets or (above and above.decision != "added")):
            best = max(holders, key=lambda option: (len(option.target), option.holds))
            if above is None or self._outweighs(best.target, self._tree.levels(above.label_id), node):
                yield best.target, best.holds
        if len(node) == 1 or below_facets:
            yield (), 1.0
            return
        parent = self._tree.levels(self._settle(node[:-1]))
        yield parent, self._confidence(node[:-1])
        # The name is taken there, or would change its status: keep the store's own level in between.
        yield (*parent, node[-2]), self._confidence(node[:-1])

    def _outweighs(self, holder: Levels, inherited: Levels, node: Levels) -> bool:
        """Whether the node's own evidence for a parent beats the label that its parent has."""
        if len(holder) == 1:
            return False
        return inherited[: len(holder)] != holder or self._holds(node, inherited) < _SAME_GROUPING

    def _newness(self, node: Levels) -> float:
        free = (option for option in self._options.get(node, ()) if self._tree.find(option.target) not in self._held)
        return 1 - max((option.same for option in free), default=0.0)

    def _confidence(self, node: Levels) -> float:
        known = self._tree.assignment(self._store, node)
        return known.confidence if known else 1.0

    def _keeps_status(self, path: Levels, label: Levels) -> bool:
        sensitive = self._merger.is_sensitive
        return path == label or sensitive(join_path(path)) == sensitive(join_path(label))

    def _assign(self, node: Levels, label_id: str, decision: Decision, confidence: float = 1.0) -> str:
        others = (option.target for option in self._options.get(node, ()))
        suggestion = join_path(next((target for target in others if target != self._tree.levels(label_id)), ()))
        version = self._tree.state.version + 1
        assignment = Assignment(self._store, node, label_id, decision, round(confidence, 4), suggestion, version)
        assignment.titles = tuple(self._paths.get(node, ())[:MAX_TITLES])
        self._tree.assign(assignment)
        if decision != "nearest":
            self._held.setdefault(label_id, assignment)
        return label_id


def _adds_nothing(node: Levels) -> bool:
    """Whether the last level is a promotion, a facet or a repeat of its parent."""
    return len(node) > 1 and essence(node) == essence(node[:-1])


def _holding(label_id: str, count: int, total: int) -> tuple[int, int, str]:
    """Ranks first the deepest label that holds most, and failing that the one that holds the most."""
    return len(label_id) * (2 * count > total), count, label_id
