"""What others may ask of site categorisation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Protocol

import msgspec
import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.progress import Progress, unwatched

NONE = "none"
"""The label of a page that fits no category well enough. It may also be trained, as a category of its own."""

LIST_SCHEMA = pl.Schema({"domain": pl.String(), "category": pl.String()})
SITE_SCHEMA = pl.Schema({"domain": pl.String(), **LABEL_SCHEMA})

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
    """What is known of a host. All but `host` is empty if no stored domain covers it."""

    host: str
    domain: str = ""
    category: str = ""
    label_id: str = ""
    label: str = ""
    source: str = ""  # list or page
    sensitive: bool = False


class SiteLabels(Protocol):
    def site_labels(self) -> pl.DataFrame:
        """SITE_SCHEMA for every categorised domain (lower case; it covers its subdomains), each once.

        `category` is the site's own; a site is sensitive if that or its `label` is. Nothing harmless is listed
        under a sensitive domain.
        """


class Sites(SiteLabels, Protocol):
    def train(self, pages: Iterable[Page], method: Method = "phrases", progress: Progress = unwatched) -> Trained:
        """Replaces the stored model."""

    def classify(self, pages: Iterable[Page], judging: Judging, progress: Progress = unwatched) -> Iterator[Verdict]:
        """A verdict for each page, in order: by the stored model, or with none by the standard tree."""

    def evaluate(
        self, pages: Iterable[Page], folds: int = 5, method: Method = "phrases", progress: Progress = unwatched
    ) -> Evaluation:
        """Cross-validates, by the pages' own folds if they have any. With 0 folds it scores the stored model."""

    def import_domains(self, domains: pl.DataFrame) -> Imported:
        """Stores the rows of LIST_SCHEMA. One that holds no domain or no category refuses them all."""

    def look_up(self, hosts: Sequence[str]) -> list[Site]:
        """For each host or URL, the longest stored domain that covers it."""

    def remove(self, domains: Sequence[str] = (), category: str = "") -> int:
        """Forgets these domains, and all of this category, and counts them."""
