"""Algorithm 1: merges each store's tree into the standard one, adding what is new."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from aislemap.ports.taxonomy import CONFIDENT, SITES_STORE, Method
from aislemap.progress import Progress
from taxonomy_svc.merging import additions, counterparts, published, sites
from taxonomy_svc.merging.draft import Draft, SensitivityCheck
from taxonomy_svc.names import Levels, path_key, with_ancestors
from taxonomy_svc.standard import StandardTree
from taxonomy_svc.verdicts import Judge, Titles

_SHARED_TREE_PATHS = 50  # a store with this many of the tree's very paths, and they half of its own, uses that tree


class Merger:
    def __init__(
        self,
        tree: StandardTree,
        judge: Callable[[], Judge],
        are_sensitive: Callable[[list[str]], list[bool]],
        method: Method,
    ) -> None:
        self.tree, self._judge, self._method = tree, judge, method
        self._sensitivity = SensitivityCheck(are_sensitive)

    def merge(self, stores: dict[str, Titles], progress: Progress) -> None:
        """Gives every path an assignment. The order is fixed: the base, the stores by size, and the sites."""
        base = self.tree.state.base
        order = sorted(stores, key=lambda store: (store == SITES_STORE, store != base, -len(stores[store]), store))
        owners: defaultdict[Levels, set[str]] = defaultdict(set)
        for store, paths in stores.items():
            for node in with_ancestors(paths):
                owners[path_key(node)].add(store)
        for store in order:
            if any(self.tree.assignment(store, path) is None for path in stores[store]):
                self._merge_store(Draft(self.tree, store, stores[store], owners, self._sensitivity), progress)

    def _merge_store(self, draft: Draft, progress: Progress) -> None:
        if draft.store == SITES_STORE:
            sites.join_or_add(draft)
            return
        self._match_exactly(draft)
        if not draft.open(draft.paths):
            return
        if not self.tree.state.fixed and self._is_own_tree(draft):
            additions.add_as_they_are(draft)
        elif self._method == "wmd":
            published.merge_by_distance(draft, self._judge())
        else:
            self._ask(draft, progress)
            if self.tree.state.fixed:
                counterparts.take_nearest(draft)
            else:
                counterparts.span_joined_names(draft)
                counterparts.merge_the_same(draft)
                counterparts.dissolve_groupings(draft)
            additions.place_the_rest(draft)

    def _match_exactly(self, draft: Draft) -> None:
        """The paths that are labels, and then those that another store has too."""
        usable = self.tree.labels_of_goods() if self.tree.state.fixed else self.tree.live()
        for node in draft.open(draft.nodes):
            if (label_id := self.tree.find(node) or "") in usable:
                if (rival := draft.held.get(label_id)) and rival.decision == "merged":
                    rival.confidence = min(rival.confidence, CONFIDENT / 2)  # the store itself tells them apart
                draft.assign(node, node, "identical")
        stores = sorted(self.tree.stores.keys() - {SITES_STORE})
        for node in draft.open(draft.nodes):
            for twin in filter(None, (self.tree.assignment(store, node) for store in stores)):
                if twin.decision == "nearest" or (twin.decision != "override" and twin.label_id not in draft.held):
                    decision = "merged" if twin.decision == "added" else twin.decision
                    draft.assign(node, self.tree.levels(twin.label_id), decision, twin.confidence)
                    break

    def _is_own_tree(self, draft: Draft) -> bool:
        """Whether the standard tree is this store's own, so that a path which it lacks can only be new."""
        if self.tree.labels_of_goods().keys() <= draft.held.keys():
            return True
        own = self.tree.stores[draft.store].values()
        size = len(own) + len(draft.open(draft.nodes))
        shared = sum(each.decision == "identical" for each in own)
        return shared >= _SHARED_TREE_PATHS and 2 * shared >= size and self._method != "wmd"

    def _ask(self, draft: Draft, progress: Progress) -> None:
        """Siblings that were mapped before go along as context, but not the rest of a large store."""
        unsettled = draft.open(draft.nodes)
        parents = {node[:-1] for node in unsettled}
        known: dict[Levels, Sequence[str]] = {
            each.levels: each.titles for each in self.tree.stores[draft.store].values()
        }
        source = {path: titles for path, titles in {**known, **draft.paths}.items() if path[:-1] in parents}
        source.update((node, draft.paths.get(node, ())) for node in unsettled)
        titles = self.tree.titles()
        labels = {label: titles[label] for label in self.tree.labels_of_goods().values()}
        draft.options = self._judge().options(source, labels, progress)
        self._sensitivity.learn([*unsettled, *labels])
