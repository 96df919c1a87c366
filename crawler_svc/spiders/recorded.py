"""The base of the spiders that keep a ledger, and so can be resumed."""

import time
from pathlib import Path

from msgspec.structs import replace
from scrapy.http import Response

from aislemap.ports.crawler import State
from crawler_svc.addresses import Guard
from crawler_svc.fetching.spider import PoliteSpider, Send
from crawler_svc.fetching.trouble import HaltError
from crawler_svc.ledger import Ledger
from crawler_svc.messages import Brief, Report


class RecordedSpider(PoliteSpider):
    def __init__(self, brief: Brief, guard: Guard, send: Send) -> None:
        super().__init__(brief, guard, send)
        assert brief.order
        self.order = brief.order
        self.ledger = Ledger(Path(brief.ledger))
        self.ledger.restart()
        self._pages = self.ledger.noted("pages", int) or 0
        self._requests = 0

    async def explore(self) -> None:
        raise NotImplementedError

    async def work(self) -> None:
        if (wait := (self.ledger.noted("stay away until", float) or 0) - time.time()) > 0:
            raise HaltError(State.BLOCKED, f"the site asked the crawler to wait, and {wait:.0f} s of that are left")
        try:
            await self.explore()
        except HaltError as halt:
            self.ledger.note("stay away until", halt.until)
            raise

    async def fetch(self, url: str, body: str | None = None, **meta: object) -> Response:
        if self._requests >= (limit := self.brief.settings.max_pages):
            raise HaltError(State.STOPPED, f"it reached max_pages, {limit}")
        self._requests += 1
        response = await super().fetch(url, body, **meta)
        self._pages += 1
        return response

    def checkpoint(self) -> Report:
        if self._requests:
            self.ledger.note("pages", self._pages)
        self.ledger.commit()
        return Report(replace(self.ledger.tally(), pages=self._pages))
