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


class Judge(Protocol):
    def options(self, source: Titles, target: Titles, progress: Progress) -> dict[Levels, list[Option]]:
        """The likely targets of each source path, best first."""

    def published_merge(
        self, incoming: Sequence[Levels], standard: Sequence[Levels], fixed: bool
    ) -> list[list[Option]]:
        """The paper's Algorithm 1. Gives each path its label and a runner-up; one that it adds is its own label."""
