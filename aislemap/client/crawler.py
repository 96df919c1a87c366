"""The crawler's client."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from aislemap.formats.arguments import many
from aislemap.ports.crawler import Crawl, FrontPage, Order, Product
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import from_message, to_message
from aislemap.settings import Settings
from aislemap.v1 import crawler_pb2 as pb
from aislemap.v1.crawler_pb2_grpc import CrawlerServiceStub
from aislemap.v1.jobs_pb2 import Job

if TYPE_CHECKING:
    import polars as pl

_SITES_A_CALL = 10_000
_STREAM_SECONDS = 4 * 3600


class CrawlerClient(ServiceClient[CrawlerServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "crawler", CrawlerServiceStub)

    def plan(self, order: Order) -> Crawl:
        return from_message(self._stub.PlanCrawl(to_message({"order": order}, pb.PlanCrawlRequest)).crawl, Crawl)

    def plan_recrawl(self, store: str) -> Crawl | None:
        response = self._stub.PlanRecrawl(pb.PlanRecrawlRequest(store=store))
        return from_message(response.crawl, Crawl) if response.HasField("crawl") else None

    def run(self, crawl_id: str, progress: Progress = unwatched) -> Crawl:
        request = pb.RunCrawlRequest(crawl_id=crawl_id)
        return from_message(self._run_job(self._stub.RunCrawl, request, pb.Crawl, progress), Crawl)

    def start(self, crawl_id: str) -> Job:
        """As `run`, without waiting."""
        return self._stub.RunCrawl(pb.RunCrawlRequest(crawl_id=crawl_id, request_id=uuid.uuid4().hex)).job

    def cancel(self, crawl_id: str) -> Crawl:
        return from_message(self._stub.CancelCrawl(pb.CancelCrawlRequest(crawl_id=crawl_id)).crawl, Crawl)

    def crawl(self, crawl_id: str) -> Crawl:
        return from_message(self._stub.GetCrawl(pb.GetCrawlRequest(crawl_id=crawl_id)).crawl, Crawl)

    def crawls(self) -> list[Crawl]:
        return [from_message(response.crawl, Crawl) for response in self._stub.ListCrawls(pb.ListCrawlsRequest())]

    def remove(self, crawl_id: str) -> None:
        self._stub.RemoveCrawl(pb.RemoveCrawlRequest(crawl_id=crawl_id))

    def rows(self, crawl_id: str) -> Iterator[pl.DataFrame]:
        from aislemap.rpc.frames import from_arrow

        responses = self._stub.ReadCrawlRows(pb.ReadCrawlRowsRequest(crawl_id=crawl_id), timeout=_STREAM_SECONDS)
        return (from_arrow(response.rows) for response in responses)

    def read_product(self, page: bytes, url: str = "") -> Product:
        return from_message(self._stub.ReadProduct(pb.ReadProductRequest(page=page, url=url)), Product)

    def front_pages(self, sites: Sequence[str], progress: Progress = unwatched) -> Iterator[FrontPage]:
        distinct, done = list(dict.fromkeys(many(sites, "sites"))), 0
        for start in range(0, len(distinct), _SITES_A_CALL):
            request = pb.FetchFrontPagesRequest(sites=distinct[start : start + _SITES_A_CALL])
            html, frames = "", dict[str, str]()
            for part in self._stub.FetchFrontPages(request, timeout=_STREAM_SECONDS):
                html += part.html
                frames |= {url: frames.get(url, "") + text for url, text in part.frames.items()}
                if not part.continues:
                    yield FrontPage(part.site, part.url, html, frames, part.error)
                    html, frames, done = "", {}, done + 1
                    progress(done, len(distinct))
