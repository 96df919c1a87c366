"""What others may ask of site categorisation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, Protocol

import msgspec
import polars as pl

from aislemap.ports.taxonomy import PathLabel
from aislemap.progress import Progress, unwatched

NONE = "none"
"""The label of a page that fits no category well enough. It may also be trained, as a category of its own.

A domain of this category gives no events, whatever the starter list says.
"""

LIST_SCHEMA = pl.Schema({"domain": pl.String(), "category": pl.String()})
CATEGORY_SCHEMA = pl.Schema(
    {"category": pl.String(), "label_id": pl.String(), "label": pl.String(), "taxonomy_version": pl.Int32()}
)
JUDGED_SCHEMA = pl.Schema({**CATEGORY_SCHEMA, "sensitive": pl.String()})
"""`sensitive` is the topic of the category or of its label, or ""."""

SITE_SCHEMA = pl.Schema({"domain": pl.String(), **JUDGED_SCHEMA})
UNKNOWN_HOSTS_SHOWN = 100
FOLDS = 5

Method = Literal["phrases", "published"]
"""The default features and weights, or the paper's: tagged single words, weighted by TF-RF."""


class Page(msgspec.Struct, frozen=True):
    """A saved page or, if `html` is None, a URL or domain to fetch."""

    id: str
    html: str | None = None
    url: str = ""
    label: str = ""  # for training and evaluation
    fold: str = ""  # for evaluation
    frames: dict[str, str] = {}  # the text of the frames and scripts that it embeds, by URL


class Judging(msgspec.Struct, frozen=True):
    min_confidence: float | None = None  # below this the label is NONE; the default depends on what judges
    tree: bool = False  # place pages on the standard tree, even if a model has been trained
    save: bool = False  # keep each label as that of the page's domain


class Verdict(msgspec.Struct, frozen=True):
    id: str
    label: str
    confidence: float  # of the best category, even if that was too low to give it
    error: str = ""  # why the page could not be fetched, or its label not saved
    saved: str = ""  # the category offered for its domain: the label, or the topic of a sensitive page


class Trained(msgspec.Struct, frozen=True):
    pages: int
    categories: dict[str, int]  # pages of each
    features: int
    held_out_accuracy: float | None = None  # None if there were too few pages to hold any out
    unread: int = 0  # pages that could not be fetched, or had no words


class CategoryScore(msgspec.Struct, frozen=True):
    category: str
    pages: int
    precision: float
    recall: float
    f1: float


class Evaluation(msgspec.Struct, frozen=True):
    pages: int
    folds: int  # 0 if the stored model was scored
    accuracy: float  # an answer of NONE is wrong, unless the page is labelled so
    macro_f1: float
    answered: float  # the share of pages given a category
    categories: list[CategoryScore]
    unread: int = 0


class Imported(msgspec.Struct, frozen=True):
    added: int = 0
    changed: int = 0
    unchanged: int = 0


class Site(msgspec.Struct, frozen=True):
    """What is known of a host. All but `host` and `sensitive` is empty if it has no category."""

    host: str
    domain: str = ""
    category: str = ""
    label_id: str = ""
    label: str = ""
    source: str = ""  # list or page: the user's own; starter: the shipped list; name: the host's words
    sensitive: bool = False


class HostTally(msgspec.Struct, frozen=True):
    """The visits of one run to a host that has no category."""

    host: str
    records: int
    subscribers: int  # at least
    marks: list[int] = []  # a few bits of some subscribers, by which tallies add up; never stored


class UnknownHost(msgspec.Struct, frozen=True):
    host: str
    records: int  # over all runs
    subscribers: int  # at least, in its busiest run


def category_table(labels: Iterable[PathLabel]) -> pl.DataFrame:
    rows = [[getattr(label, name) for name in CATEGORY_SCHEMA] for label in labels]
    return pl.DataFrame(rows, CATEGORY_SCHEMA, orient="row")


def domain_list(domains: pl.DataFrame | Mapping[str, str]) -> pl.DataFrame:
    if isinstance(domains, pl.DataFrame):
        return domains
    return pl.DataFrame(list(domains.items()), LIST_SCHEMA, orient="row")


class SiteLabels(Protocol):
    def site_labels(self) -> pl.DataFrame:
        """SITE_SCHEMA for each of the user's domains, in order. A domain covers its subdomains.

        Nothing harmless is listed under a sensitive domain.
        """

    def starter_labels(self) -> pl.DataFrame:
        """JUDGED_SCHEMA for each starter category. The first call adds them to the standard tree."""


class Sites(SiteLabels, Protocol):
    def train(self, pages: Iterable[Page], method: Method = "phrases", progress: Progress = unwatched) -> Trained:
        """Replaces the stored model."""

    def classify(self, pages: Iterable[Page], judging: Judging, progress: Progress = unwatched) -> Iterator[Verdict]:
        """A verdict for each page, in order: by the stored model, or with none by the standard tree."""

    def evaluate(
        self, pages: Iterable[Page], folds: int = FOLDS, method: Method = "phrases", progress: Progress = unwatched
    ) -> Evaluation:
        """Cross-validates, by the pages' own folds if they have any. With 0 folds it scores the stored model."""

    def import_domains(self, domains: pl.DataFrame | Mapping[str, str]) -> Imported:
        """Stores the rows of LIST_SCHEMA, or categories by domain. A row that lacks either refuses them all."""

    def look_up(self, hosts: Sequence[str]) -> list[Site]:
        """For each host or URL, what `label --sites` takes it for."""

    def remove(self, domains: Sequence[str] = (), category: str = "") -> int:
        """Forgets these domains, and all of this category, and counts them."""

    def note_unknown(self, tallies: Sequence[HostTally]) -> None:
        """Adds a run's tallies. Only hosts that a crowd visited are kept."""

    def unknown(self, limit: int = UNKNOWN_HOSTS_SHOWN) -> list[UnknownHost]:
        """The hosts that crowds visited and that still have no category, busiest first."""
