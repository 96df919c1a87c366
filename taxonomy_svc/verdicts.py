"""What merging asks of a matcher. This module loads no model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from aislemap.progress import Progress
from taxonomy_svc.names import Levels

Titles = Mapping[Levels, Sequence[str]]
"""The paths of a tree, each with the titles of some of its items, or none."""


class Option(NamedTuple):
    target: Levels
    chance: float  # that it is the path's best label, be it the same category or a broader one
    same: float  # that it is the same category
    holds: float  # that the path belongs somewhere below it
    inside: float  # that the path's best label is it, or below it
    worth: float  # of answering with it: an ancestor that surely holds the path can beat a doubtful leaf


def answers(options: Sequence[Option]) -> list[Option]:
    """The option of most worth, then the others. An ancestor scores as the likeliest option that it stands in for."""
    first = max(options, key=lambda option: option.worth)
    score = max(first.chance, min(first.inside, options[0].chance))
    others = (option._replace(chance=min(option.chance, score)) for option in options if option is not first)
    return [first._replace(chance=score), *others]


class Judge(Protocol):
    def options(self, source: Titles, target: Titles, progress: Progress) -> dict[Levels, list[Option]]:
        """The likely targets of each source path, likeliest first."""

    def published_merge(
        self, incoming: Sequence[Levels], standard: Sequence[Levels], fixed: bool
    ) -> list[list[Option]]:
        """The paper's Algorithm 1. Gives each path its label and a runner-up; one that it adds is its own label."""
