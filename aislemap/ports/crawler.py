"""What others may ask of the crawler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

from aislemap.progress import Progress, unwatched

if TYPE_CHECKING:
    import polars as pl


class FrontPage(msgspec.Struct, frozen=True):
    site: str  # as it was asked for
    url: str = ""  # after redirects
    html: str = ""
    frames: dict[str, str] = {}  # the text of each frame and script that it embeds, nested ones too, by URL
    error: str = ""  # why there is no page


class FrontPages(Protocol):
    def front_pages(self, sites: Sequence[str], progress: Progress = unwatched) -> Iterator[FrontPage]:
        """A page for each distinct domain or URL, as they arrive. A site that fails has an `error`, and no more."""


class Product(msgspec.Struct, frozen=True):
    """What a product page says of itself. Whatever it leaves unsaid is empty."""

    category: str = ""
    title: str = ""
    brand: str = ""
    price: str = ""
    currency: str = ""
    sku: str = ""


class FormOptions(msgspec.Struct, frozen=True):
    """What is left empty is found from the pages."""

    method: Literal["adaptive", "paper"] = "adaptive"
    fields: tuple[str, ...] = ()  # the only fields to query by
    form: str = ""  # CSS selectors: of the form,
    rows: str = ""  # of each result,
    more: str = ""  # and of what a page shows only when it holds results back
    max_queries: int = 0  # in one run; 0 for the default


class Order(msgspec.Struct, frozen=True):
    """What to crawl.

    store: the catalogue of `store`, by its store file.
    shop: any shop, through its sitemaps. `url` is its front page or a sitemap, and `store` may name it.
    missing: the items of `store` that records wait for, the most wanted first.
    recrawl: those items, and then the catalogue.
    form: the database behind the search form at `url`.
    """

    kind: Literal["store", "shop", "missing", "recrawl", "form"]
    store: str = ""
    url: str = ""
    options: FormOptions = FormOptions()


class State(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"
    STOPPED = "stopped"  # at one of our own limits
    BLOCKED = "blocked"  # by the site: a login wall, a captcha, robots.txt
    FAILED = "failed"


class Gap(msgspec.Struct, frozen=True):
    """A page or a query whose content the crawl could not get."""

    where: str
    reason: str


class Tally(msgspec.Struct, frozen=True):
    pages: int = 0  # read
    pending: int = 0  # lists, sitemaps and items still to read
    items: int = 0  # or a form's rows
    queries: int = 0
    coverage: float | None = None  # of a form's rows, from 0 to 1, where it can be told
    gap_count: int = 0
    gaps: tuple[Gap, ...] = ()  # the first hundred


class Crawl(msgspec.Struct, frozen=True):
    crawl_id: str
    order: Order
    create_time: datetime
    update_time: datetime
    state: State = State.PLANNED
    reason: str = ""  # why it ended short
    seconds: float = 0.0  # spent running
    tally: Tally = Tally()


class Crawler(FrontPages, Protocol):
    def plan(self, order: Order) -> Crawl:
        """Checks the order, and records a crawl for `run`. It fetches nothing."""

    def plan_recrawl(self, store: str) -> Crawl | None:
        """The feedback loop's crawl: missing items, then the catalogue. None if it is not enabled, or not yet due."""

    def run(self, crawl_id: str, progress: Progress = unwatched) -> Crawl:
        """Starts or resumes a crawl, and gives it as it ended. Its items reach the catalogue as it goes."""

    def cancel(self, crawl_id: str) -> Crawl:
        """Stops a crawl, whichever process runs it. What it found is kept, and `run` resumes it."""

    def crawl(self, crawl_id: str) -> Crawl: ...

    def crawls(self) -> list[Crawl]:
        """The oldest first, without the lists of their gaps."""

    def remove(self, crawl_id: str) -> None:
        """Forgets a crawl that is not running. The catalogue keeps its items."""

    def rows(self, crawl_id: str) -> Iterator[pl.DataFrame]:
        """What a crawl has found, in batches with the same text columns: a form's rows, or a store's items."""

    def read_product(self, page: bytes, url: str = "") -> Product:
        """Reads a saved product page. It fetches nothing."""
