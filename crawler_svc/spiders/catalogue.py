"""The spider of store catalogues: categories, lists and items by a store file, or any shop by its sitemaps."""

import asyncio
import re
from urllib.parse import quote, urljoin, urlsplit

from aislemap.errors import BadInputError
from aislemap.formats.categories import join_path
from aislemap.ports.crawler import Gap, State
from crawler_svc.fetching.components import ANYWHERE
from crawler_svc.fetching.trouble import DisallowedError, GoneError, HaltError, PageError, SiteError
from crawler_svc.ledger import Item, Task
from crawler_svc.pages.listings import Tile, read_aisles
from crawler_svc.pages.page import resolve
from crawler_svc.pages.products import ProductPage
from crawler_svc.pages.sitemaps import MAX_SITEMAP_BYTES, read_sitemap
from crawler_svc.pages.walls import wall_at
from crawler_svc.spiders.lists import ListReader
from crawler_svc.spiders.recorded import RecordedSpider

MAX_SITEMAP_DEPTH = 5
MAX_FAILURES_IN_A_ROW = 10
_PERSONAL = re.compile(r"/(my-?)?(account|cart|basket|checkout|wishlist|register|logout|orders)(/|\.\w+$|$)", re.I)
_OF_PRODUCTS = re.compile(r"produ[ck]t(?!.*(cat|tag|brand|list))", re.IGNORECASE)
_SITEMAP_FILE = re.compile(r"sitemap|\.(xml|gz|txt|rss|atom|rdf)$|/(feed|rss|atom)/?$", re.IGNORECASE)


class CatalogueSpider(RecordedSpider):
    _busy = 0
    _failures = 0
    _first_error: PageError | None = None

    async def explore(self) -> None:
        store, order = self.brief.store_file, self.order
        if order.kind == "shop":
            is_sitemap = _SITEMAP_FILE.search(urlsplit(order.url).path)
            self.ledger.add([Task("sitemap" if is_sitemap else "robots", order.url)])
        elif store and order.kind != "missing":
            self.ledger.add([Task("menu", store.categories.url)])
        await asyncio.gather(*(self._worker() for _ in range(2 * self.brief.settings.per_host)))
        if not self.ledger.tally().items and (self._first_error or order.kind in ("store", "shop")):
            state = State.BLOCKED if isinstance(self._first_error, DisallowedError) else State.FAILED
            cause = "".join(f": {gap.where}: {gap.reason}" for gap in self.ledger.gaps()[1][:1])
            raise HaltError(state, f"it found no items{cause}")

    async def _worker(self) -> None:
        while (task := self.ledger.take()) or self._busy:
            if task is None:
                await asyncio.sleep(0.01)
                continue
            self._busy += 1
            try:
                await self._attempt(task)
            finally:
                self._busy -= 1

    async def _attempt(self, task: Task) -> None:
        readers = {"menu": self._menu, "list": self._list, "robots": self._robots_file, "sitemap": self._sitemap}
        try:
            gaps = await readers.get(task.kind, self._item)(task) or []
            self._failures = 0
        except HaltError as halt:
            if halt.state is State.BLOCKED:
                self.ledger.put_last(task)
            raise
        except (PageError, BadInputError, ValueError, RecursionError) as error:
            gaps = [Gap(task.url, str(error))]
            self._first_error = self._first_error or (error if isinstance(error, PageError) else PageError())
            self._failures = self._failures + 1 if isinstance(error, SiteError) else 0
        for gap in gaps:
            self.ledger.add_gap(gap)
        self.ledger.finish(task, whole=not gaps)
        if self._failures >= MAX_FAILURES_IN_A_ROW:
            state = State.BLOCKED if gaps[0].reason == "HTTP 403" else State.FAILED
            raise HaltError(state, f"{self._failures} pages in a row failed, the last with: {gaps[0].reason}")

    async def _menu(self, task: Task) -> list[Gap] | None:
        assert self.brief.store_file
        page = self.page(await self.fetch(task.url))
        if not (aisles := read_aisles(page, self.brief.store_file.categories)):
            self.check_for_wall(page)
            raise PageError("the store file's selectors match no category")
        self.ledger.add(Task("list", aisle.link, join_path(aisle.path), aisle.list_id) for aisle in aisles)
        return None

    async def _list(self, task: Task) -> list[Gap] | None:
        store = self.brief.store_file
        assert store

        def listed(tiles: list[Tile]) -> None:
            for tile in tiles:
                url = tile.url or self.brief.item_url.replace("{id}", quote(tile.item_id, safe=""))
                if not store.item.breadcrumb:
                    self.ledger.found(Item(tile.item_id, url, task.category, True, tile.title, price=tile.price))
                elif self.covers(url):  # an advertisement leads elsewhere
                    self.ledger.add([Task("item", url, task.category, tile.item_id, tile.title, tile.price)])

        return await ListReader(self, store.lists, task, listed).read()

    async def _item(self, task: Task) -> list[Gap] | None:
        """A `page` is one of a sitemap's, and need not be an item's."""
        page = self.page(await self.fetch(task.url))
        reader = ProductPage(page, [self.brief.store_file] if self.brief.store_file else [])
        product = reader.read()
        if not product.category and not reader.is_product():
            self.check_for_wall(page)
        if _moved(task, page.url) and not reader.is_product():
            if task.kind == "page":
                return None
            raise PageError("it redirects to a page that is not an item's")
        if task.kind == "page" and not reader.is_product() and not (self.brief.ids_in_urls and product.category):
            return None
        if not (category := product.category or task.category):
            raise PageError("it has no breadcrumb")
        # A shop may have several URLs for an item. A list's link is kept as it is, since the store's rules know it.
        url = next(filter(self.covers, reader.urls), task.url) if self.order.kind == "shop" else task.url
        url = url if urlsplit(url).path.strip("/") or urlsplit(url).query else task.url
        title, price = product.title or task.title, product.price or task.price
        sure = bool(product.category)
        self.ledger.found(
            Item(task.item_id, url, category, sure, title, product.brand, price, product.currency, product.sku)
        )
        return None

    async def _robots_file(self, task: Task) -> list[Gap] | None:
        named = [resolve(task.url, url) for url in (await self.robots(task.url)).sitemaps]
        if named:
            self.ledger.add(Task("sitemap", url) for url in named)
            return None
        for name in ("sitemap.xml", "sitemap_index.xml", "sitemap.xml.gz"):
            try:
                return await self._sitemap(Task("sitemap", urljoin(task.url, f"/{name}")))
            except (GoneError, BadInputError):
                continue
        raise PageError("robots.txt names no sitemap, and /sitemap.xml is none")

    async def _sitemap(self, task: Task) -> list[Gap] | None:
        response = await self.fetch(task.url, None, download_maxsize=MAX_SITEMAP_BYTES, **{ANYWHERE: True})
        try:
            sitemap = read_sitemap(response.body)
        except BadInputError:
            self.check_for_wall(self.page(response))
            raise
        if sitemap.sitemaps and task.depth >= MAX_SITEMAP_DEPTH:
            raise PageError(f"sitemaps nest more than {MAX_SITEMAP_DEPTH} deep")
        self.ledger.add(Task("sitemap", resolve(response.url, url), depth=task.depth + 1) for url in sitemap.sitemaps)
        urls = [url for link in sitemap.pages if (url := resolve(response.url, link)) and self.covers(url)]
        if sitemap.pages and not urls:
            raise PageError(f"its pages are on another site, such as {sitemap.pages[0]}")
        public = (url for url in urls if not wall_at(url) and not _PERSONAL.search(urlsplit(url).path))
        of_products = _OF_PRODUCTS.search(urlsplit(task.url).path.rpartition("/")[2])
        self.ledger.add(Task("item" if of_products and urlsplit(url).path != "/" else "page", url) for url in public)
        return None


def _moved(task: Task, final_url: str) -> bool:
    """Stores send the URL of a withdrawn item to the front page, a list or a search."""
    asked, final = urlsplit(task.url), urlsplit(final_url)
    marks = [task.item_id] if task.item_id else re.findall(r"\d{5,}", f"{asked.path}?{asked.query}")[-1:]
    same_path = asked.path.rstrip("/") == final.path.rstrip("/")
    return not same_path and not any(mark.lstrip("0") in final.path for mark in marks)
