"""The crawler: it plans crawls, runs each in a process of its own, and hands their items to the catalogue."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec.structs import replace
from w3lib.encoding import html_to_unicode

from aislemap.errors import AislemapError, CancelledError, LimitError
from aislemap.ports.crawler import Crawl, FrontPage, Order, Product, State, Tally
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from crawler_svc.catalogue import COLUMNS, Catalogue, deliver, item_rows
from crawler_svc.config import CrawlerSettings
from crawler_svc.ledger import Ledger, Task
from crawler_svc.messages import Brief
from crawler_svc.orders import brief_for, can_fetch_items
from crawler_svc.pages.page import Page
from crawler_svc.pages.products import ProductPage
from crawler_svc.process import CrawlProcess
from crawler_svc.records import Records
from crawler_svc.store_files import StoreFiles

if TYPE_CHECKING:
    import polars as pl

MAX_SITES = 5_000_000
_SAVE_SECONDS = 0.5
_DELIVERY_SECONDS = 20
_CANCEL_SECONDS = 30


class EmbeddedCrawler:
    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self._all_settings, self._settings = settings, settings.section("crawler", CrawlerSettings)
        self._store_files = StoreFiles(settings)
        self._catalogue = catalogue

    @cached_property
    def _records(self) -> Records:
        return Records(self._all_settings)

    def plan(self, order: Order) -> Crawl:
        return self._records.add(self._brief(order).order or order)

    def plan_recrawl(self, store: str) -> Crawl | None:
        if store not in self._settings.recrawl:
            return None
        with self._records.tasks.admitting():
            crawls = [crawl for crawl in self._records.tasks.oldest_first() if crawl.order.store == store]
            last = next((crawl for crawl in reversed(crawls) if crawl.order.kind == "recrawl"), None)
            rested = (
                not last
                or (datetime.now(UTC) - last.update_time).total_seconds() / 3600 >= self._settings.recrawl_hours
            )
            if not rested or any(crawl.state is State.RUNNING for crawl in crawls):
                return None
            if last and (last.tally.pending or last.state is not State.DONE):
                return self._records.save(replace(last, state=State.PLANNED, reason=""))
            planned = self.plan(Order("recrawl", store))
        if last:
            self._records.remove(last.crawl_id)
        return planned

    def run(self, crawl_id: str, progress: Progress = unwatched) -> Crawl:
        with self._records.claimed(crawl_id):
            crawl = self._records.tasks.get(crawl_id)
            brief = self._brief(crawl.order)
            with self._records.checked_out(crawl_id) as path, closing(Ledger(path)) as ledger:
                brief = replace(brief, ledger=str(path))
                return _Run(self._records, self._catalogue, ledger, brief, crawl).to_its_end(progress)

    def cancel(self, crawl_id: str) -> Crawl:
        self._records.tasks.get(crawl_id)
        self._records.tasks.set_cancelled(crawl_id, True)
        deadline = time.monotonic() + _CANCEL_SECONDS
        while self._records.tasks.is_claimed(crawl_id) and time.monotonic() < deadline:
            time.sleep(0.05)
        return self._records.tasks.get(crawl_id)

    def crawl(self, crawl_id: str) -> Crawl:
        return self._records.tasks.get(crawl_id)

    def crawls(self) -> list[Crawl]:
        return [replace(crawl, tally=replace(crawl.tally, gaps=())) for crawl in self._records.tasks.oldest_first()]

    def remove(self, crawl_id: str) -> None:
        self._records.remove(crawl_id)

    def rows(self, crawl_id: str) -> Iterator[pl.DataFrame]:
        import polars as pl

        order = self._records.tasks.get(crawl_id).order
        with self._records.reading(crawl_id) as ledger:
            if order.kind == "form":
                names = dict.fromkeys(name for batch in ledger.rows() for cells in batch for name in cells)
                yield from (pl.from_dicts(batch, dict.fromkeys(names, pl.String)) for batch in ledger.rows())
            else:
                yield from (
                    item_rows(self._catalogue, order.store, items).select(COLUMNS) for _, items in ledger.items()
                )

    def read_product(self, page: bytes, url: str = "") -> Product:
        if len(page) > self._settings.max_page_bytes:
            raise LimitError(f"the page is larger than [crawler] max_page_bytes, {self._settings.max_page_bytes}")
        stores = list(self._store_files.all().values())
        return ProductPage(Page(html_to_unicode(None, page, url=url or None)[1], url), stores).read()

    def front_pages(self, sites: Sequence[str], progress: Progress = unwatched) -> Iterator[FrontPage]:
        distinct, done = tuple(dict.fromkeys(sites)), 0
        if len(distinct) > MAX_SITES:
            raise LimitError(f"one call fetches at most {MAX_SITES:,} sites")
        if not distinct:
            return
        with CrawlProcess(Brief(self._settings, sites=distinct)) as process:
            for report in process.reports():
                if report.page:
                    done += 1
                    yield report.page
                progress(done, len(distinct))

    def _brief(self, order: Order) -> Brief:
        return brief_for(order, self._settings, self._store_files, self._catalogue)


class _Run:
    """One run of a crawl. However it ends, what it found is delivered and its record says why."""

    def __init__(self, records: Records, catalogue: Catalogue, ledger: Ledger, brief: Brief, crawl: Crawl) -> None:
        self._records, self._catalogue, self._ledger, self._brief, self._crawl = (
            records,
            catalogue,
            ledger,
            brief,
            crawl,
        )
        self._started = time.monotonic()
        self._seconds_before = crawl.seconds

    def to_its_end(self, progress: Progress) -> Crawl:
        self._save(State.RUNNING, "", self._crawl.tally)
        try:
            self._queue_wanted()
            state, reason = self._watch(progress)
            self._deliver()
        except (CancelledError, KeyboardInterrupt):
            self._salvage(State.CANCELLED, "")
            raise
        except (AislemapError, OSError) as error:
            self._salvage(State.FAILED, str(error))
            raise
        except Exception as error:
            self._end(State.FAILED, f"a fault in aislemap ({type(error).__name__})")
            raise
        return self._end(state, reason)

    def _queue_wanted(self) -> None:
        order, template = self._crawl.order, self._brief.item_url
        if order.kind in ("missing", "recrawl") and can_fetch_items(self._brief):
            wanted = self._catalogue.wanted(order.store)
            self._ledger.want(
                Task("wanted", template.replace("{id}", quote(one, safe="")), item_id=one) for one in wanted
            )
            self._ledger.commit()

    def _watch(self, progress: Progress) -> tuple[State, str]:
        settings, crawl_id = self._brief.settings, self._crawl.crawl_id
        limit = "recrawl_minutes" if self._crawl.order.kind == "recrawl" else "max_minutes"
        save_at, deliver_at, late = 0.0, self._started + _DELIVERY_SECONDS, False
        with CrawlProcess(self._brief) as process:
            for report in process.reports():
                tally, now = report.tally, time.monotonic()
                self._crawl = replace(self._crawl, tally=tally)
                if report.state is not State.RUNNING:
                    break
                progress(tally.pages, tally.pages + tally.pending if tally.pending else 0)
                late = now - self._started > 60 * getattr(settings, limit)
                if late or self._records.tasks.is_cancelled(crawl_id):
                    process.dismiss()
                if now >= save_at:
                    self._save(State.RUNNING, "", tally)
                    save_at = now + _SAVE_SECONDS
                if now >= deliver_at:
                    self._deliver()
                    deliver_at = time.monotonic() + max(_DELIVERY_SECONDS, 10 * (time.monotonic() - now))
        if late and report.state is State.CANCELLED:
            return State.STOPPED, f"it reached {limit}, {getattr(settings, limit):g}"
        return report.state, report.reason

    def _deliver(self) -> None:
        crawl_id = self._crawl.crawl_id
        delivered = self._records.delivered(crawl_id)
        try:
            for mark, items in self._ledger.items(after=delivered):
                deliver(self._catalogue, self._crawl.order.store, items)
                delivered = mark
        finally:
            self._records.check_in(crawl_id, Path(self._brief.ledger), delivered)

    def _salvage(self, state: State, reason: str) -> None:
        with suppress(AislemapError, OSError):  # the next run delivers what is left
            self._deliver()
        self._end(state, reason)

    def _end(self, state: State, reason: str) -> Crawl:
        count, gaps = self._ledger.gaps()
        return self._save(state, reason, replace(self._crawl.tally, gap_count=count, gaps=gaps))

    def _save(self, state: State, reason: str, tally: Tally) -> Crawl:
        seconds = round(self._seconds_before + time.monotonic() - self._started, 2)
        self._crawl = self._records.save(replace(self._crawl, state=state, reason=reason, tally=tally, seconds=seconds))
        return self._crawl
