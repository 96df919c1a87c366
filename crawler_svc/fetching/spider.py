"""The base of every spider: it fetches only what it may, and names why it could not."""

import asyncio
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from protego import Protego
from scrapy import Request, Spider
from scrapy.exceptions import CannotResolveHostError, DownloadCancelledError, DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from w3lib.encoding import html_to_unicode

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.hosts import covering_domain
from aislemap.ports.crawler import State
from crawler_svc.addresses import Guard, web_url
from crawler_svc.fetching.components import ANYWHERE, ROBOTS, Admission, Cookies, PacedHandler
from crawler_svc.fetching.pace import Pace
from crawler_svc.fetching.trouble import DisallowedError, GoneError, HaltError, PageError, SiteError, UnreachableError
from crawler_svc.messages import Brief, Report
from crawler_svc.pages.page import Page
from crawler_svc.pages.walls import LOGIN, wall_at, wall_in

T = TypeVar("T")
Send = Callable[[Report], asyncio.Future[None]]
NAME = "aislemap"
_ROBOTS_BYTES = 512 << 10  # RFC 9309 asks that at least 500 KiB be read
_HOSTS_KEPT = 20_000


class PoliteSpider(Spider):
    """Its work awaits pages one by one, since a list's or a form's next request depends on the last answer."""

    name = NAME
    retries: ClassVar[int] = 4
    keeps_cookies: ClassVar[bool] = True

    def __init__(self, brief: Brief, guard: Guard, send: Send) -> None:
        super().__init__()
        self.brief = brief
        self.guard = guard
        self.send = send
        self.opened = asyncio.Event()
        self.max_wait = brief.settings.max_wait
        self._paces: dict[str, Pace] = {}
        self._robots: dict[str, asyncio.Task[Protego]] = {}

    @classmethod
    def scrapy_settings(cls, brief: Brief) -> dict[str, Any]:
        settings = brief.settings
        scrapys = "scrapy.downloadermiddlewares"
        return {
            "USER_AGENT": f"{NAME}/{version('aislemap')}" + (f" (+{settings.contact})" if settings.contact else ""),
            "DEFAULT_REQUEST_HEADERS": {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"},
            # Naming what is wanted leaves out the telnet and remote consoles, proxies, and file:, ftp: and s3: URLs.
            "EXTENSIONS_BASE": {},
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "SPIDER_MIDDLEWARES_BASE": {},
            "DOWNLOAD_HANDLERS_BASE": {"http": PacedHandler, "https": PacedHandler},
            "DOWNLOADER_MIDDLEWARES_BASE": {
                Admission: 100,
                f"{scrapys}.downloadtimeout.DownloadTimeoutMiddleware": 350,
                f"{scrapys}.defaultheaders.DefaultHeadersMiddleware": 400,
                f"{scrapys}.useragent.UserAgentMiddleware": 500,
                f"{scrapys}.retry.RetryMiddleware": 550,
                f"{scrapys}.redirect.MetaRefreshMiddleware": 580,
                f"{scrapys}.httpcompression.HttpCompressionMiddleware": 590,
                f"{scrapys}.redirect.RedirectMiddleware": 600,
                Cookies: 700 if cls.keeps_cookies else None,
            },
            "DOWNLOAD_VERIFY_CERTIFICATES": True,
            "DOWNLOAD_TIMEOUT": settings.timeout,
            "DOWNLOAD_MAXSIZE": settings.max_page_bytes,
            "REDIRECT_MAX_TIMES": settings.max_redirects,
            "METAREFRESH_MAXDELAY": 10,
            "RETRY_TIMES": cls.retries,
            # The spiders bound how much is under way, and Pace how much of it goes to one host.
            "CONCURRENT_REQUESTS": 0,
            "CONCURRENT_REQUESTS_PER_DOMAIN": 100_000,
            "RESPONSE_MAX_ACTIVE_SIZE": 0,
            "CONNECTION_KEEPALIVE_TIMEOUT": 5,
            "LOG_ENABLED": False,
        }

    async def work(self) -> None:
        raise NotImplementedError

    def checkpoint(self) -> Report:
        """Saves what there is, and tells how far the work has come."""
        return Report()

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await asyncio.Future()  # Scrapy would close a spider that has started all and scheduled nothing
        return
        yield

    async def fetch(self, url: str, body: str | None = None, **meta: object) -> Response:
        """The response if it is a success. `body` makes the request a form's POST."""
        response = await self._download(url, body, meta)
        status = response.status
        if 200 <= status < 300:
            return response
        if status in (404, 410):
            raise GoneError(f"HTTP {status}")
        if wall := LOGIN if status in (401, 407) else wall_in(self.page(response)):
            raise self._walled(wall, response.url)
        if status == 429:
            raise HaltError(State.BLOCKED, f"{urlsplit(response.url).netloc} keeps answering HTTP 429")
        raise (SiteError if status == 403 or status >= 500 else PageError)(f"HTTP {status}")

    def decode(self, response: Response) -> tuple[str, str]:
        """The encoding and the text."""
        content_type = (response.headers.get("Content-Type") or b"").decode("latin-1")
        return html_to_unicode(content_type, response.body, url=response.url)

    def page(self, response: Response) -> Page:
        try:
            return Page(self.decode(response)[1], response.url)
        except LimitError as error:
            raise PageError(str(error)) from error

    def check_for_wall(self, page: Page) -> None:
        """For a page that lacks what was sought."""
        if wall := wall_in(page):
            raise self._walled(wall, page.url)

    async def admit(self, request: Request) -> None:
        url = urlparse_cached(request)
        try:
            web_url(request.url)
        except BadInputError as error:
            raise PageError(str(error)) from error
        if ROBOTS in request.meta:
            return
        if (hops := request.meta.get("redirect_urls")) and (wall := wall_at(request.url)) and not wall_at(hops[0]):
            raise self._walled(wall, request.url)
        if ANYWHERE not in request.meta and not self.covers(request.url):
            raise PageError(f"it leads off the site, to {url.hostname}")
        rules = await self.robots(request.url)
        if not rules.can_fetch(request.url, NAME):
            raise DisallowedError("robots.txt forbids it")
        rate, pace = rules.request_rate(NAME), self.pace(request)
        asked = rate.seconds / rate.requests if rate and rate.requests else 0
        pace.delay = max(pace.delay, rules.crawl_delay(NAME) or 0, asked)

    def covers(self, url: str) -> bool:
        parts, brief = urlsplit(url), self.brief
        at_origin = parts.netloc == urlsplit(brief.origin).netloc
        return not brief.domains or at_origin or bool(covering_domain(parts.hostname or "", brief.domains))

    def pace(self, request: Request) -> Pace:
        host, settings = urlsplit(self.brief.origin or request.url).netloc.lower(), self.brief.settings
        pace = self._paces.pop(host, None) or Pace(host, settings.delay, settings.per_host, self.max_wait)
        return _keep(self._paces, host, pace)

    async def robots(self, url: str) -> Protego:
        parts = urlsplit(url)
        site = f"{parts.scheme}://{parts.netloc.lower()}"
        rules = self._robots.pop(site, None) or asyncio.create_task(self._read_robots(site))
        try:
            return await asyncio.shield(_keep(self._robots, site, rules))
        except (PageError, HaltError):
            self._robots.pop(site, None)
            raise

    async def _read_robots(self, site: str) -> Protego:
        """As RFC 9309 has it: a missing file allows all, and a failing server nothing."""
        try:
            response = await self._download(f"{site}/robots.txt", None, {ROBOTS: True})
        except _RedirectsError:
            return Protego.parse("")
        if response.status >= 500 or response.status == 429:
            raise SiteError(f"robots.txt cannot be read (HTTP {response.status}), so nothing may be fetched")
        body = response.body[:_ROBOTS_BYTES] if response.status < 300 else b""
        return Protego.parse(body.decode("utf-8-sig", errors="replace"))

    async def _download(self, url: str, body: str | None, meta: dict[str, object]) -> Response:
        assert self.crawler.engine
        try:
            headers = {} if body is None else {"Content-Type": "application/x-www-form-urlencoded"}
            request = Request(url, method="GET" if body is None else "POST", body=body, headers=headers, meta=meta)
            return await self.crawler.engine.download_async(request)
        except (PageError, HaltError):
            raise
        except (IgnoreRequest, DownloadCancelledError) as error:
            if "redirections" in str(error):
                raise _RedirectsError(f"more than {self.brief.settings.max_redirects} redirects") from error
            raise PageError("it is larger than max_page_bytes") from error
        except DownloadTimeoutError as error:
            raise UnreachableError("no whole answer came within the timeout") from error
        except CannotResolveHostError as error:
            raise UnreachableError("the host's name does not resolve") from error
        except Exception as error:  # Twisted, OpenSSL and the URL parsers each have their own
            raise UnreachableError(f"the request failed: {' '.join(str(error).split())[:200]}") from error

    def _walled(self, wall: str, url: str) -> HaltError:
        return HaltError(State.BLOCKED, f"{wall} at {url.partition('?')[0]}")


class _RedirectsError(PageError):
    pass


def _keep(recent: dict[str, T], key: str, value: T) -> T:
    """Files the value as the newest, and forgets the oldest past a limit."""
    recent[key] = value
    if len(recent) > _HOSTS_KEPT:
        del recent[next(iter(recent))]
    return value
