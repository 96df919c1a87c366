"""Pages through a store's list. One that the store cuts short is a form whose only field is the price."""

from collections.abc import Callable
from decimal import Decimal
from urllib.parse import urlsplit

from aislemap.ports.crawler import Gap
from crawler_svc.fetching.trouble import GoneError
from crawler_svc.forms.queries import Answer, Query, Range, Span
from crawler_svc.forms.walk import AdaptiveWalk
from crawler_svc.ledger import Task
from crawler_svc.pages.listings import Listing, Tile, read_listing
from crawler_svc.spiders.recorded import RecordedSpider
from crawler_svc.store_files import Lists

MAX_LIST_PAGES = 2000
_PRICES = Span(Decimal(0), Decimal(99_999_999))


class ListReader:
    def __init__(self, spider: RecordedSpider, lists: Lists, task: Task, listed: Callable[[list[Tile]], None]) -> None:
        self._spider, self._lists, self._task, self._listed = spider, lists, task, listed
        self._price = Range("price", lists.price_step, Span(_PRICES.low))
        self._numbered = "{page}" in lists.url or "{offset}" in lists.url

    async def read(self) -> list[Gap]:
        whole = await self._ask({})
        if not whole.more:
            return []
        if not self._lists.price_filter:
            return [Gap(self._task.url, f"the list is cut at {len(whole.rows)} items, and has no price_filter")]
        walk = AdaptiveWalk([self._price], self._ask)
        await walk.run()
        return [Gap(f"{self._task.url} ({gap.where})", gap.reason) for gap in walk.unreachable()]

    async def _ask(self, query: Query) -> Answer:
        tiles: dict[str, Tile] = {}
        sizes: list[int] = []
        url = self._url(0, query)
        limit = self._lists.max_pages or MAX_LIST_PAGES
        while url and len(sizes) < limit:
            listing = await self._listing(url, first=not sizes)
            # Past its end a list is empty, or gives the last page or the first again.
            fresh = {key: tile for tile in listing.tiles if (key := _key(tile)) not in tiles}
            if not fresh:
                break
            tiles |= fresh
            sizes.append(len(listing.tiles))
            url = self._filtered(listing.next_url, query) or (self._url(len(sizes), query) if self._numbered else "")
        cut = len(sizes) == limit and sizes[-1] >= 0.9 * sizes[0]
        priced = any(tile.price for tile in tiles.values())
        return Answer([{"item": key} | ({"price": tile.price} if priced else {}) for key, tile in tiles.items()], cut)

    async def _listing(self, url: str, first: bool) -> Listing:
        spider = self._spider
        if (listing := spider.ledger.noted(url, Listing)) is None:
            try:
                page = spider.page(await spider.fetch(url))
            except GoneError:
                if first:
                    raise
                return Listing([])
            listing = read_listing(page, self._lists)
            if not listing.tiles:
                spider.check_for_wall(page)
            spider.ledger.note(url, listing)
        self._listed(listing.tiles)
        return listing

    def _url(self, number: int, query: Query) -> str:
        lists, task = self._lists, self._task
        template = lists.url if "?" in task.url else lists.url.replace("{link}&", "{link}?")
        page, offset = lists.first_page + number, number * lists.page_size
        return self._filtered(template.format(link=task.url, id=task.item_id, page=page, offset=offset), query)

    def _filtered(self, url: str, query: Query) -> str:
        span = query.get(self._price)
        if not url or not isinstance(span, Span):
            return url
        low, high = (self._price.write(limit if end is None else end) for end, limit in zip(span, _PRICES, strict=True))
        added = self._lists.price_filter.format(low=low, high=high).split("&")
        names = {pair.partition("=")[0] for pair in added}
        parts = urlsplit(url)
        kept = [pair for pair in parts.query.split("&") if pair and pair.partition("=")[0] not in names]
        return parts._replace(query="&".join(kept + added)).geturl()


def _key(tile: Tile) -> str:
    """Links carry their place in the list after a #, which is gone by now, or in parameters that change."""
    parts = urlsplit(tile.url)
    return tile.item_id or (parts.netloc + parts.path if any(map(str.isdigit, parts.path)) else tile.url)
