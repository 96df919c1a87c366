"""The `[crawler]` settings."""

from typing import Annotated

import msgspec

from aislemap.errors import BadInputError
from aislemap.settings import Section
from crawler_svc.addresses import web_url

Count = Annotated[int, msgspec.Meta(ge=1)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class CrawlerSettings(Section, frozen=True):
    contact: Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*\Z")] = ""
    allow_hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()  # STORE=URL
    recrawl: tuple[str, ...] = ()
    recrawl_hours: Amount = 24
    recrawl_minutes: Positive = 10
    delay: Amount = 0.25
    per_host: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 2
    sites_at_once: Annotated[int, msgspec.Meta(ge=1, le=2000)] = 400
    timeout: Positive = 30
    max_wait: Amount = 600
    max_redirects: Count = 10
    max_page_bytes: Count = 10 << 20
    max_pages: Count = 1_000_000
    max_minutes: Positive = 720

    def origin_of(self, store: str) -> str:
        entries = [entry.partition("=") for entry in self.origins]
        if not all(equals for _, equals, _ in entries):
            raise BadInputError("the [crawler] settings: write each of origins as STORE=URL")
        return next((web_url(url) for name, _, url in entries if name.strip() == store), "")
