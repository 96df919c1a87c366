"""What others may ask of the taxonomy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

from aislemap.progress import Progress, unwatched

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Method = Literal["blend", "wmd"]
"""The default matcher, or Word Mover's Distance as published."""

Decision = Literal["identical", "merged", "added", "nearest", "override"]
"""How a store path got its label. `nearest` is for a promotion, a facet, a grouping, or a fixed standard."""

CONFIDENT = 0.8
"""A mapping with at least this confidence is called confident; the others are doubtful."""

TARGETS_A_PATH = 1

MappingStatus = Literal["any", "doubtful", "confident", "decided"]
"""`decided` is overridden; the other two are the matcher's own."""

SITES_STORE = "sites"
"""The store under which the taxonomy keeps the categories of web sites."""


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


class Candidate(msgspec.Struct, frozen=True):
    target: str
    score: float  # a cautious chance that it is the right target; with the method wmd, 1 / (1 + distance)


class PathMatch(msgspec.Struct, frozen=True):
    source: str
    candidates: list[Candidate]  # best first
    confident: bool


class Placement(msgspec.Struct, frozen=True):
    label_id: str
    label: str
    confidence: float
    taxonomy_version: int


class Mapping(msgspec.Struct, frozen=True):
    """A store path's label, as a reviewer sees it."""

    store: str
    category: str
    label_id: str
    label: str
    decision: Decision
    confidence: float
    items: int
    suggestion: str = ""  # the best label that it did not get
    state: str = ""  # opaque; it changes with the label, the decision and the confidence


class MappingQuery(msgspec.Struct, frozen=True):
    text: str = ""  # each word is some part of the path, of its label or of the label's ID
    store: str = ""
    category: str = ""  # only this very path
    status: MappingStatus = "any"
    offset: int = 0
    limit: int = 0  # 0 gives all


class MappingPage(msgspec.Struct, frozen=True):
    mappings: list[Mapping]
    total: int  # of all pages
    stores: list[str]  # every store that has a mapping


class Correction(msgspec.Struct, frozen=True):
    store: str
    category: str
    label: str  # a label's ID or path; `new: PATH` adds a label; empty withdraws the override
    seen: str = ""  # the mapping's `state` as the curator saw it; if it has changed since, that is a ConflictError


class WordFlow(msgspec.Struct, frozen=True):
    source_word: str
    target_word: str
    share: float
    distance: float


class Evidence(msgspec.Struct, frozen=True):
    name: str
    value: float


class Explanation(msgspec.Struct, frozen=True):
    source: str
    target: str
    confidence: float
    decision: str  # a Decision, or empty for a path that no store has brought
    distance: float  # Word Mover's Distance from source to target
    flow: list[WordFlow]
    evidence: list[Evidence]
    runners_up: list[Candidate]


class Move(msgspec.Struct, frozen=True):
    store: str
    category: str
    before: Label
    after: Label


class Revision(msgspec.Struct, frozen=True):
    """What one version changed."""

    version: int
    time: str  # ISO 8601, in UTC
    action: str  # import, override, undo, rebuild or adopt
    added: list[Label]
    retired: list[Label]
    moved: list[Move]
    new_paths: int = 0
    relabelled_items: int = 0
    can_undo: bool = False  # true of an override that changed something


class Rebuild(msgspec.Struct, frozen=True):
    base: str = ""  # the store to start from; empty keeps the present base
    standard: tuple[str, ...] = ()  # or the paths of a tree to start from, such as Google's
    fixed: bool = False  # with `standard`: give each path its nearest label, and add none
    method: Method | None = None  # None keeps the present one
    dry_run: bool = False


class Taxonomy(Protocol):
    def add_paths(self, paths: Sequence[StorePath], base: str = "") -> list[PathLabel]:
        """Extends the standard tree as needed, and gives each path's label, in order, with `category` as given.

        A path that was mapped before keeps its label. An empty tree starts from the store `base`, or else from
        the store with the most paths.
        """

    def labels(self) -> list[Label]:
        """Every node of the standard tree, inner ones too, by ID."""

    def embed_titles(self, titles: Sequence[str]) -> "NDArray[np.float32]":
        """Each title as both models' unit vectors, side by side. They are cached, so send nothing personal."""


class TaxonomyService(Taxonomy, Protocol):
    """All of the service. A store's item titles and the matcher's model are used only where they are needed."""

    def add_paths(self, paths: Sequence[StorePath], base: str = "", progress: Progress = unwatched) -> list[PathLabel]:
        """As in Taxonomy, with progress."""

    def look_up(self, paths: Sequence[StorePath]) -> list[PathLabel | None]:
        """Each path's label, or None if its store never brought it. It changes nothing."""

    def place(self, texts: Sequence[str]) -> list[Placement]:
        """The label nearest to each name, path or short text. It changes nothing; an empty tree is a StateError."""

    def map_paths(
        self,
        sources: Sequence[str],
        targets: Sequence[str] = (),
        top: int = TARGETS_A_PATH,
        method: Method = "blend",
        progress: Progress = unwatched,
    ) -> list[PathMatch]:
        """Maps a whole tree onto another, or onto the standard tree: a result for each source, in order."""

    def explain(self, category: str, store: str = "") -> Explanation:
        """Why a store's path has its label; for a path that is not stored, which label it is nearest to."""

    def mappings(self, doubtful: bool = False, store: str = "", limit: int = 0) -> list[Mapping]:
        """The store paths and their labels, busiest first. A limit of 0 gives all."""

    def search_mappings(self, query: MappingQuery) -> MappingPage:
        """A page of the mappings that fit, busiest first."""

    def find_labels(self, text: str, limit: int = 0) -> list[Label]:
        """The labels whose path has each word of the text in some part of it, best first. A limit of 0 gives all."""

    def undo(self, version: int) -> Revision:
        """Puts back exactly what an override changed. A mapping that has changed since is a ConflictError."""

    def override(self, corrections: Sequence[Correction]) -> Revision:
        """Pins labels that outlast every rebuild, and relabels items and events. One bad one refuses all."""

    def rebuild(self, request: Rebuild, progress: Progress = unwatched) -> Revision:
        """Builds the tree afresh from every stored path, and relabels items and events. IDs and overrides stay."""

    def revisions(self, after: int = 0) -> list[Revision]:
        """The changes of each version later than `after`, oldest first."""
