"""The spider of sites' front pages, with the frames and scripts that they embed."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from aislemap.errors import BadInputError
from aislemap.formats.frames import Embedded, embedded_urls, written_html
from aislemap.formats.hosts import covering_domain
from aislemap.ports.crawler import FrontPage
from crawler_svc.addresses import web_url
from crawler_svc.fetching.spider import PoliteSpider
from crawler_svc.fetching.trouble import HaltError, PageError, UnreachableError
from crawler_svc.messages import Brief, Report

MAX_DEPTH = 5
MAX_FRAMES = 20
MAX_SCRIPTS = 8
MAX_WAIT = 10  # seconds; with many sites to go, a slow one is not worth more
FRAME_SECONDS = 30
_TEXT_TYPES = (b"text/", b"html", b"xml", b"script")


class FrontSpider(PoliteSpider):
    retries = 1
    keeps_cookies = False

    @classmethod
    def scrapy_settings(cls, brief: Brief) -> dict[str, Any]:
        # A second try would double the wait for every dead site.
        return super().scrapy_settings(brief) | {"RETRY_EXCEPTIONS": ["scrapy.exceptions.DownloadFailedError"]}

    async def work(self) -> None:
        self.max_wait = min(self.max_wait, MAX_WAIT)
        sites = iter(self.brief.sites)
        workers = min(self.brief.settings.sites_at_once, len(self.brief.sites))
        await asyncio.gather(*(self._worker(sites) for _ in range(workers)))

    async def _worker(self, sites: Iterator[str]) -> None:
        for site in sites:
            try:
                url, html = await self._front(site)
            except (PageError, HaltError, BadInputError) as error:
                await self.send(Report(page=FrontPage(site, error=str(error))))
                continue
            frames: dict[str, str] = {}
            with suppress(TimeoutError):
                async with asyncio.timeout(FRAME_SECONDS):
                    await self._gather_frames(url, html, frames)
            await self.send(Report(page=FrontPage(site, url, html, frames)))

    async def _front(self, site: str) -> tuple[str, str]:
        url = web_url(site)
        try:
            return await self._text(url)
        except UnreachableError:
            if "://" in site or not url.startswith("https:"):
                raise
            return await self._text(url.replace("https:", "http:", 1))

    async def _text(self, url: str) -> tuple[str, str]:
        response = await self.fetch(url)
        kind = (response.headers.get("Content-Type") or b"text/html").lower()
        if not any(mark in kind for mark in _TEXT_TYPES):
            raise PageError("it is not a web page")
        return response.url, self.decode(response)[1]

    async def _gather_frames(self, page_url: str, page: str, frames: dict[str, str]) -> None:
        """Scripts come only from the site of the document that names them: others are libraries and trackers."""
        asked = {page_url}
        room = {False: MAX_FRAMES, True: MAX_SCRIPTS}
        size = len(page)

        async def follow(html: str, base_url: str, depth: int) -> None:
            site = (urlsplit(base_url).hostname or "").removeprefix("www.")
            parts = []
            for part in embedded_urls(html, base_url) if html and depth < MAX_DEPTH else ():
                foreign = part.is_script and not covering_domain(urlsplit(part.url).hostname or "", [site])
                if part.url not in asked and room[part.is_script] and not foreign:
                    asked.add(part.url)
                    room[part.is_script] -= 1
                    parts.append(part)
            await asyncio.gather(*(take(part, base_url, depth + 1) for part in parts))

        async def take(part: Embedded, base_url: str, depth: int) -> None:
            nonlocal size
            with suppress(PageError, HaltError):
                url, text = await self._text(part.url)
                inner = written_html(text) if part.is_script else text
                if inner and size + len(text) <= self.brief.settings.max_page_bytes:
                    size += len(text)
                    frames[part.url] = text
                    await follow(inner, base_url if part.is_script else url, depth)

        await follow(page, page_url, 0)
