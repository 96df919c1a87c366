"""Changes to labels that paths already have: overrides, their undoing and rebuilds, and the diff that each leaves."""

import copy
import difflib
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from aislemap.errors import BadInputError, ConflictError, NotFoundError
from aislemap.formats.categories import ID_DIGITS, join_path
from aislemap.ports.taxonomy import Correction, Label, Move, Rebuild, Revision
from aislemap.progress import Progress, unwatched
from taxonomy_svc.merge import Merger
from taxonomy_svc.names import Levels, levels_of, path_key, with_ancestors
from taxonomy_svc.standard import Assignment, Edit, StandardTree
from taxonomy_svc.verdicts import Titles


class Before:
    """The tree as it was, to tell what a change did."""

    def __init__(self, tree: StandardTree) -> None:
        self._live = tree.live()
        self._assigned = {(each.store, path_key(each.levels)): copy.copy(each) for each in tree.state.assignments}

    def close(self, tree: StandardTree, action: str) -> Revision:
        """The diff. Paths that moved are stamped with its version, and queued for relabelling."""
        version, live = tree.state.version + 1, tree.live()
        moved, new_paths = [], 0
        for now in tree.state.assignments:
            was = self._assigned.get((now.store, path_key(now.levels)))
            if was is None or not was.items:
                new_paths += bool(now.items)
            elif was.label_id == now.label_id:
                now.version = was.version
            else:
                now.version = version
                moved.append(Move(now.store, join_path(now.levels), tree.label(was.label_id), tree.label(now.label_id)))
                tree.state.unapplied.append((now.store, now.levels))
        added = [tree.label(label_id) for label_id in live if label_id not in self._live]
        retired = [Label(label_id, join_path(path)) for label_id, path in self._live.items() if label_id not in live]
        time = datetime.now(UTC).isoformat(timespec="seconds")
        return Revision(version, time, action, added, retired, moved, new_paths)

    def edits(self, tree: StandardTree) -> list[Edit]:
        pairs = ((self._assigned.get((now.store, path_key(now.levels))), now) for now in tree.state.assignments)
        return [Edit(was, now.state) for was, now in pairs if was and was.state != now.state]


def apply_corrections(merger: Merger, corrections: Sequence[Correction]) -> None:
    tree = merger.tree
    wanted: dict[tuple[str, Levels], tuple[Assignment, str]] = {}
    for correction in corrections:
        assignment = _assignment(tree, correction.store, levels_of(correction.category))
        if correction.seen:
            _check_unchanged(tree, assignment, correction.seen)
        label_id = _label_named(tree, correction.label) if correction.label.strip() else ""
        if wanted.setdefault((assignment.store, assignment.levels), (assignment, label_id))[1] != label_id:
            raise BadInputError(f"{correction.store}'s {correction.category} is given two different labels")
    withdrawn = []
    for assignment, label_id in wanted.values():
        if label_id:
            assignment.label_id, assignment.decision, assignment.confidence = label_id, "override", 1.0
        elif assignment.decision == "override":
            withdrawn.append(assignment)
    tree.unassign(withdrawn)
    tree.retire_unused_curated()  # first, or a withdrawn path could be merged into its own `new:` label
    known = tree.live()
    _merge_again(merger, withdrawn, unwatched)
    for label_id in tree.live().keys() - known.keys():
        tree.state.nodes[label_id].is_curated = True  # so that undoing the withdrawal leaves none behind


def undo(tree: StandardTree, edits: Sequence[Edit]) -> None:
    for edit in edits:
        was = edit.before
        now = _assignment(tree, was.store, was.levels)
        _check_unchanged(tree, now, edit.state_after)
        now.label_id = _curated(tree, tree.levels(was.label_id))
        now.decision, now.confidence, now.suggestion = was.decision, was.confidence, was.suggestion
    tree.retire_unused_curated()


def _assignment(tree: StandardTree, store: str, levels: Levels) -> Assignment:
    if (assignment := tree.assignment(store, levels)) is None:
        raise NotFoundError(f"the store {store!r} has no category {join_path(levels)!r}")
    return assignment


def rebuild(merger: Merger, request: Rebuild, progress: Progress) -> None:
    tree, state = merger.tree, merger.tree.state
    if request.base and request.standard:
        raise BadInputError("start from a base store or from a standard tree, not from both")
    if request.fixed and not request.standard:
        raise BadInputError("only a standard tree can be fixed")
    if request.base and not tree.stores.get(request.base):
        raise NotFoundError(
            f"no store {request.base!r} has been imported; there are {', '.join(tree.stores) or 'none'}"
        )
    if request.base or request.standard:
        state.base, state.fixed = request.base, request.fixed
        state.adopted = with_ancestors(map(levels_of, request.standard))
    state.method = request.method or state.method
    pinned = [each for each in state.assignments if each.decision == "override"]
    everything = list(state.assignments)
    tree.unassign(everything)
    for node in state.nodes.values():
        node.retired, node.is_curated = True, False
    for levels in state.adopted:
        tree.add(levels)
    # Overridden paths merge like the rest, so that an override moves no other path, and then take their labels back.
    _merge_again(merger, everything, progress)
    tree.unassign([each for pin in pinned if (each := tree.assignment(pin.store, pin.levels))])
    for pin in pinned:
        _curated(tree, tree.levels(pin.label_id))
        tree.assign(pin)


def _merge_again(merger: Merger, assignments: list[Assignment], progress: Progress) -> None:
    stores: dict[str, dict[Levels, Sequence[str]]] = {}
    for each in assignments:
        if each.items:
            stores.setdefault(each.store, {})[each.levels] = each.titles
    batch: dict[str, Titles] = dict(stores)
    merger.merge(batch, progress)
    for old in assignments:
        if new := merger.tree.assignment(old.store, old.levels):
            new.items = old.items


def _label_named(tree: StandardTree, name: str) -> str:
    if new := re.fullmatch(r"new\s*[:：](.*)", name := name.strip(), re.IGNORECASE | re.DOTALL):
        return _curated(tree, levels_of(new[1]))
    if not re.fullmatch(r"[0-9]+(\.0)?", name):
        if label_id := tree.find(levels_of(name)):
            return label_id
        near = difflib.get_close_matches(name, list(map(join_path, tree.live().values())), n=1)
        hint = f"did you mean {near[0]!r}? " if near else ""
        raise NotFoundError(f"no label is named {name!r}: {hint}To add it, write `new: {name}`")
    # A spreadsheet drops an ID's leading zeros.
    digits = name.removesuffix(".0")
    label_id = digits.zfill(len(digits) + -len(digits) % ID_DIGITS)
    if label_id not in tree.state.nodes:
        raise NotFoundError(f"no label has the ID {name}")
    return _curated(tree, tree.levels(label_id))


def _curated(tree: StandardTree, levels: Levels) -> str:
    """The label's ID. The levels that the tree lacks are added, for as long as a path has them."""
    lacking = [levels[:depth] for depth in range(1, len(levels) + 1) if tree.find(levels[:depth]) is None]
    for path in lacking:
        tree.state.nodes[tree.add(path)].is_curated = True
    return tree.add(levels)


def _check_unchanged(tree: StandardTree, assignment: Assignment, seen: str) -> None:
    if assignment.state != seen:
        how = "by an override" if assignment.decision == "override" else f"with confidence {assignment.confidence:.2f}"
        raise ConflictError(
            f"{assignment.store}'s {join_path(assignment.levels)} has changed since: "
            f"its label is now {tree.label(assignment.label_id).label}, {how}"
        )
