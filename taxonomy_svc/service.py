"""The taxonomy service: the standard tree, and every question and change that users put to it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from aislemap.errors import BadInputError, NotFoundError, StateError
from aislemap.formats.arguments import many
from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import (
    CONFIDENT,
    SITES_STORE,
    TARGETS_A_PATH,
    Candidate,
    Correction,
    Explanation,
    Label,
    Mapping,
    MappingPage,
    MappingQuery,
    Method,
    PathLabel,
    PathMatch,
    Placement,
    Rebuild,
    Revision,
    StorePath,
)
from aislemap.progress import Progress, unwatched
from taxonomy_svc import review, revising
from taxonomy_svc.archive import Archive
from taxonomy_svc.merge import Merger
from taxonomy_svc.names import Levels, levels_of, path_key, plain, text_levels
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.standard import MAX_TITLES, Assignment, StandardTree
from taxonomy_svc.verdicts import Option, Titles, answers

if TYPE_CHECKING:
    from taxonomy_svc.encoder import Floats
    from taxonomy_svc.models import Models

MAX_TOP = 100


class Neighbours(NamedTuple):
    """What the taxonomy needs of the rest of aislemap."""

    are_sensitive: Callable[[list[str]], list[bool]]
    relabel: Callable[[list[PathLabel]], int]  # items and stored events; counts the items
    traffic: review.Traffic


class EmbeddedTaxonomy:
    def __init__(self, archive: Archive, caches: Path, options: TaxonomySettings, neighbours: Neighbours) -> None:
        self._archive, self._caches, self._options, self._neighbours = archive, caches, options, neighbours

    def add_paths(self, paths: Sequence[StorePath], base: str = "", progress: Progress = unwatched) -> list[PathLabel]:
        parsed = [(path, levels_of(path.category)) for path in paths]
        tree = self._archive.read()
        if not all(_is_recorded(tree.assignment(path.store, levels), path) for path, levels in parsed):
            with self._archive.editing() as tree:
                self._extend(tree, parsed, base, progress)
        assigned = ((path, tree.stores[path.store][path_key(levels)]) for path, levels in parsed)
        return [_path_label(tree, assignment, path.category) for path, assignment in assigned]

    def look_up(self, paths: Sequence[StorePath]) -> list[PathLabel | None]:
        tree = self._archive.read()
        known = ((path, tree.assignment(path.store, levels_of(path.category))) for path in paths)
        return [_path_label(tree, each, path.category) if each else None for path, each in known]

    def labels(self) -> list[Label]:
        return [Label(label_id, join_path(levels)) for label_id, levels in self._archive.read().live().items()]

    def place(self, texts: Sequence[str]) -> list[Placement]:
        tree = self._standard()
        paths = list(map(text_levels, many(texts, "texts")))
        ranked = self._ranked(paths, tree.titles(), 1, "blend", unwatched)
        chosen = ((tree.label(tree.find(ranked[path][0].target) or ""), ranked[path][0].chance) for path in paths)
        return [Placement(label.label_id, label.label, chance, tree.state.version) for label, chance in chosen]

    def map_paths(
        self,
        sources: Sequence[str],
        targets: Sequence[str] = (),
        top: int = TARGETS_A_PATH,
        method: Method = "blend",
        progress: Progress = unwatched,
    ) -> list[PathMatch]:
        if not 1 <= top <= MAX_TOP:
            raise BadInputError(f"ask for 1 to {MAX_TOP} targets a path, not {top}")
        sources, targets = many(sources, "sources"), many(targets, "targets")
        spelt = {levels_of(target): target for target in reversed(targets)}
        onto = {levels_of(target): () for target in targets} or self._standard().titles()
        paths = [levels_of(source) for source in sources]
        ranked = self._ranked(paths, onto, top, method, progress)
        return [
            PathMatch(
                source,
                [Candidate(spelt.get(each.target) or join_path(each.target), each.chance) for each in ranked[path]],
                ranked[path][0].chance >= (CONFIDENT if method == "blend" else 1),
            )
            for source, path in zip(sources, paths, strict=True)
        ]

    def explain(self, category: str, store: str = "") -> Explanation:
        tree, levels = self._standard(), levels_of(category)
        method = tree.state.method or self._options.method
        holders = (tree.assignment(name, levels) for name in ([store] if store else sorted(tree.stores)))
        if (known := next(filter(None, holders), None)) is None:
            if store:
                raise NotFoundError(f"the store {store!r} has no category {category!r}")
            return self._models.explain(levels, {levels: ()}, tree.titles(), None, method)
        path, stored = known.levels, tree.stores[known.store].values()
        family = {each.levels: each.titles for each in stored if each.levels[:-1] in (path, path[:-1])}
        labels = tree.titles()
        if known.decision == "added":  # its runners-up are what it was not merged into
            labels = {
                label: titles for label, titles in labels.items() if label != tree.levels(known.label_id)
            } or labels
        found = self._models.explain(path, family, labels, tree.levels(known.label_id), method)
        return replace(found, decision=known.decision, confidence=known.confidence)

    def embed(self, texts: Sequence[str]) -> "Floats":
        """A unit vector for each text. These are not cached, as they may be private."""
        return self._models.embeddings.encoder().encode(texts)

    def embed_names(self, names: Sequence[str]) -> "Floats":
        """The same for category names, through the matcher's cache."""
        return self._models.embeddings.embed(list(map(plain, names)))

    def embed_titles(self, titles: Sequence[str]) -> "Floats":
        return self._models.embed_by_both(many(titles, "titles"))

    def mappings(self, doubtful: bool = False, store: str = "", limit: int = 0) -> list[Mapping]:
        query = MappingQuery(store=store, status="doubtful" if doubtful else "any", limit=limit)
        return self.search_mappings(query).mappings

    def search_mappings(self, query: MappingQuery) -> MappingPage:
        return review.search_mappings(self._archive.read(), query, self._neighbours.traffic)

    def find_labels(self, text: str, limit: int = 0) -> list[Label]:
        return review.find_labels(self._archive.read(), text, limit)

    def override(self, corrections: Sequence[Correction]) -> Revision:
        with self._archive.editing() as tree:
            before = revising.Before(tree)
            revising.apply_corrections(self._merger(tree), corrections)
            revision, edits = before.close(tree, "override"), before.edits(tree)
            if edits:
                self._archive.save(tree, revision := replace(revision, can_undo=True), edits)
        return self._relabelled(revision, tree.state.version)

    def undo(self, version: int) -> Revision:
        if not (edits := self._archive.edits(version)):
            raise NotFoundError(f"version {version} is not an override that can be undone")
        with self._archive.editing() as tree:
            before = revising.Before(tree)
            revising.undo(tree, edits)
            self._archive.save(tree, revision := before.close(tree, "undo"))
        return self._relabelled(revision, tree.state.version)

    def rebuild(self, request: Rebuild, progress: Progress = unwatched) -> Revision:
        with self._archive.editing() as tree:
            before = revising.Before(tree)
            revising.rebuild(self._merger(tree, request.method), request, progress)
            revision = before.close(tree, "adopt" if request.standard else "rebuild")
            if request.dry_run:
                return revision
            self._archive.save(tree, revision if revision.added or revision.retired or revision.moved else None)
        return self._relabelled(revision, tree.state.version)

    def revisions(self, after: int = 0) -> list[Revision]:
        return self._archive.revisions(after)

    def _ranked(
        self, paths: list[Levels], onto: Titles, top: int, method: Method, progress: Progress
    ) -> dict[Levels, list[Option]]:
        """An identical path is always first, and if every path has one, no model is loaded."""
        keyed = {path_key(target): target for target in reversed(list(onto))}
        twins = {path: path if path in onto else keyed[key] for path in paths if (key := path_key(path)) in keyed}
        ranked: dict[Levels, list[Option]] = {}
        if paths and (min(top, len(onto)) > 1 or not twins.keys() >= set(paths)):
            found = self._models.options(dict.fromkeys(paths, ()), onto, progress, top, method)
            ranked = {path: answers(options) for path, options in found.items()}
        for path, twin in twins.items():
            others = (option for option in ranked.get(path, ()) if option.target != twin)
            ranked[path] = [Option(twin, 1.0, 1.0, 0.0, 1.0, 1.0), *others]
        return {path: options[:top] for path, options in ranked.items()}

    def _extend(
        self, tree: StandardTree, parsed: list[tuple[StorePath, Levels]], base: str, progress: Progress
    ) -> None:
        stores: dict[str, dict[Levels, Sequence[str]]] = {}
        for path, levels in parsed:
            stores.setdefault(path.store, {})[levels] = path.titles
        if not tree.state.nodes or (tree.has_only_sites() and stores.keys() - {SITES_STORE}):
            if base and base not in stores:
                raise NotFoundError(f"the base store {base!r} is not among {', '.join(sorted(stores))}")
            tree.state.base = base or min(stores, key=lambda store: (store == SITES_STORE, -len(stores[store]), store))
        before = revising.Before(tree)
        self._merger(tree).merge(dict(stores), progress)
        for path, levels in parsed:
            assignment = tree.stores[path.store][path_key(levels)]
            assignment.items[path.category] = max(path.items, assignment.items.get(path.category, 0))
            assignment.titles = assignment.titles or path.titles[:MAX_TITLES]
        revision = before.close(tree, "import")
        self._archive.save(tree, revision if revision.added or revision.new_paths else None)

    def _relabelled(self, revision: Revision, saved_version: int) -> Revision:
        """Relabels every path that waits, also those left by a change that failed here. Imports go on meanwhile."""
        with self._archive.relabelling():
            tree, items = self._archive.read(), 0
            if done := len(tree.state.unapplied):
                waiting = filter(None, (tree.assignment(*path) for path in dict.fromkeys(tree.state.unapplied)))
                labels = [_path_label(tree, each, category) for each in waiting for category in each.items]
                items = self._neighbours.relabel(labels)
                with self._archive.editing() as tree:
                    del tree.state.unapplied[:done]
                    self._archive.save(tree)
        if revision.version == saved_version and items:
            self._archive.amend(replace(revision, relabelled_items=items))
        return replace(revision, version=saved_version, relabelled_items=items)

    def _standard(self) -> StandardTree:
        if not (tree := self._archive.read()).state.nodes:
            raise StateError("the standard tree is empty: run `aislemap catalog import` or `aislemap taxonomy adopt`")
        return tree

    def _merger(self, tree: StandardTree, method: Method | None = None) -> Merger:
        method = method or tree.state.method or self._options.method
        return Merger(tree, lambda: self._models, self._neighbours.are_sensitive, method)

    @cached_property
    def _models(self) -> "Models":
        from taxonomy_svc.models import Models

        return Models(self._options, self._caches)


def _is_recorded(assignment: Assignment | None, path: StorePath) -> bool:
    if assignment is None or (path.titles and not assignment.titles):
        return False
    return assignment.items.get(path.category, -1) >= path.items


def _path_label(tree: StandardTree, assignment: Assignment, category: str) -> PathLabel:
    label = tree.label(assignment.label_id)
    return PathLabel(assignment.store, category, label.label_id, label.label, assignment.version)
