"""What we plug into Scrapy's downloader. Every request passes through them, each hop of a redirect too."""

from typing import Protocol, Self, cast
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import CannotResolveHostError
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from scrapy.utils.httpobj import urlparse_cached

from crawler_svc.addresses import Guard
from crawler_svc.fetching.pace import Pace
from crawler_svc.fetching.trouble import PageError
from crawler_svc.messages import Brief

ROBOTS = "aislemap_robots"  # keys of Request.meta
ANYWHERE = "aislemap_anywhere"


class Manners(Protocol):
    """What these components ask of the spider."""

    brief: Brief
    guard: Guard

    async def admit(self, request: Request) -> None: ...

    def pace(self, request: Request) -> Pace: ...


class Admission:
    """A downloader middleware that lets the spider refuse a request."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        await cast(Manners, self._crawler.spider).admit(request)


class Cookies:
    """Scrapy's own middleware downloads the public suffix list, past the guard. One site needs no such list."""

    def __init__(self) -> None:
        self._jar = CookieJar()

    def process_request(self, request: Request) -> None:
        request.headers.pop("Cookie", None)
        self._jar.add_cookie_header(request)

    def process_response(self, request: Request, response: Response) -> Response:
        if "Set-Cookie" in response.headers:
            self._jar.extract_cookies(response, request)
        return response


class PacedHandler(HTTP11DownloadHandler):
    """Sends each request in its host's turn, to the store's origin if it has one."""

    async def download_request(self, request: Request) -> Response:
        spider = cast(Manners, self.crawler.spider)
        sent = request
        if spider.brief.origin:
            origin, url = urlsplit(spider.brief.origin), urlparse_cached(request)
            sent = request.replace(url=url._replace(scheme=origin.scheme, netloc=origin.netloc).geturl())
            sent.headers["Host"] = url.netloc
        pace = spider.pace(request)
        async with pace.turn(spaced=ROBOTS not in request.meta):
            try:
                response = await super().download_request(sent)
            except CannotResolveHostError as error:
                if (host := urlparse_cached(sent).hostname) in spider.guard.refused:
                    raise PageError(
                        f"{host} is a private address: to crawl it, name it in [crawler] allow_hosts"
                    ) from error
                raise
            pace.answered(response.status, (response.headers.get("Retry-After") or b"").decode("latin-1"))
        return response if sent is request else response.replace(url=request.url)
