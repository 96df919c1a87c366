"""What others may ask of the taxonomy."""

from collections.abc import Sequence
from typing import Protocol

import msgspec


class Label(msgspec.Struct, frozen=True):
    label_id: str
    label: str


class StorePath(msgspec.Struct, frozen=True):
    """A path of a store's own tree, with the evidence that a catalogue holds about it."""

    store: str
    category: str
    items: int = 0
    titles: tuple[str, ...] = ()


class PathLabel(msgspec.Struct, frozen=True):
    store: str
    category: str
    label_id: str
    label: str
    taxonomy_version: int


class Taxonomy(Protocol):
    def add_paths(self, paths: Sequence[StorePath], base: str = "") -> list[PathLabel]:
        """Extends the standard tree as needed, and gives each path's label, in order, with `category` as given.

        A path that was mapped before keeps its label. An empty tree starts from the store `base`, or else from
        the store with the most paths.
        """

    def labels(self) -> list[Label]:
        """Every node of the standard tree, inner ones too, by ID."""
