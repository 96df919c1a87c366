"""What a curator looks through: the mappings, busiest first, and the labels by name."""

from collections.abc import Callable
from typing import get_args

from aislemap.errors import BadInputError
from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import CONFIDENT, Label, Mapping, MappingPage, MappingQuery, MappingStatus
from taxonomy_svc.names import Levels, levels_of, plain
from taxonomy_svc.standard import Assignment, StandardTree

Traffic = Callable[[], dict[tuple[str, str], int]]
"""Counts the events by store and label ID."""


def search_mappings(tree: StandardTree, query: MappingQuery, traffic: Traffic) -> MappingPage:
    if query.offset < 0 or query.limit < 0:
        raise BadInputError("the offset and the limit cannot be negative")
    if query.status not in get_args(MappingStatus):
        raise BadInputError(f"the status is one of {', '.join(get_args(MappingStatus))}")
    listed = [each for each in tree.state.assignments if each.items]
    found = [each for each in listed if query.store in ("", each.store) and query.status in ("any", _status(each))]
    if query.category:
        levels = levels_of(query.category)
        found = [each for each in found if each is tree.assignment(each.store, levels)]
    if words := _words(query.text):
        found = [each for each in found if _has_all(words, (*each.levels, *tree.levels(each.label_id), each.label_id))]
    events = traffic() if len(found) > 1 else {}

    def urgency(each: Assignment) -> tuple[int, int, float, str, Levels]:
        return -events.get((each.store, each.label_id), 0), -each.item_count, each.confidence, each.store, each.levels

    page = sorted(found, key=urgency)[query.offset :][: query.limit or None]
    return MappingPage([_mapping(tree, each) for each in page], len(found), sorted({each.store for each in listed}))


def find_labels(tree: StandardTree, text: str, limit: int) -> list[Label]:
    """Labels whose own name has the words come before those whose ancestors do, and short names before long."""
    if limit < 0:
        raise BadInputError("the limit cannot be negative")
    words = _words(text)
    found = sorted(
        (-sum(word in plain(levels[-1]) for word in words), len(levels[-1]), label_id)
        for label_id, levels in tree.live().items()
        if _has_all(words, levels) or words == [label_id]
    )
    return [tree.label(label_id) for _, _, label_id in found[: limit or None]]


def _status(assignment: Assignment) -> MappingStatus:
    if assignment.decision == "override":
        return "decided"
    return "confident" if assignment.confidence >= CONFIDENT else "doubtful"


def _words(text: str) -> list[str]:
    return [plain(word) for word in text.replace(">", " ").split()]


def _has_all(words: list[str], names: Levels) -> bool:
    text = "\n".join(map(plain, names))
    return all(word in text for word in words)


def _mapping(tree: StandardTree, each: Assignment) -> Mapping:
    return Mapping(
        each.store,
        join_path(each.levels),
        each.label_id,
        tree.label(each.label_id).label,
        each.decision,
        each.confidence,
        each.item_count,
        each.suggestion,
        each.state,
    )
