"""The crawler over gRPC."""

from collections.abc import Iterator

from aislemap.ports.crawler import Crawler, FrontPage, Order
from aislemap.rpc.calls import Context, check_batch, while_wanted
from aislemap.rpc.frames import chunks
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import from_message, to_message
from aislemap.v1 import crawler_pb2 as pb
from aislemap.v1.crawler_pb2_grpc import CrawlerServiceServicer

_PART_CHARACTERS = 500_000  # at four bytes each, half of what a client accepts


class CrawlerServer(CrawlerServiceServicer):
    def __init__(self, crawler: Crawler, jobs: Jobs) -> None:
        self._crawler = crawler
        self._jobs = jobs

    def PlanCrawl(self, request: pb.PlanCrawlRequest, context: Context) -> pb.PlanCrawlResponse:
        return to_message({"crawl": self._crawler.plan(from_message(request.order, Order))}, pb.PlanCrawlResponse)

    def PlanRecrawl(self, request: pb.PlanRecrawlRequest, context: Context) -> pb.PlanRecrawlResponse:
        return to_message({"crawl": self._crawler.plan_recrawl(request.store)}, pb.PlanRecrawlResponse)

    def RunCrawl(self, request: pb.RunCrawlRequest, context: Context) -> pb.RunCrawlResponse:
        crawl_id = self._crawler.crawl(request.crawl_id).crawl_id
        job = self._jobs.start(
            request.request_id, lambda progress: to_message(self._crawler.run(crawl_id, progress), pb.Crawl)
        )
        return pb.RunCrawlResponse(job=job)

    def CancelCrawl(self, request: pb.CancelCrawlRequest, context: Context) -> pb.CancelCrawlResponse:
        return to_message({"crawl": self._crawler.cancel(request.crawl_id)}, pb.CancelCrawlResponse)

    def GetCrawl(self, request: pb.GetCrawlRequest, context: Context) -> pb.GetCrawlResponse:
        return to_message({"crawl": self._crawler.crawl(request.crawl_id)}, pb.GetCrawlResponse)

    def ListCrawls(self, request: pb.ListCrawlsRequest, context: Context) -> Iterator[pb.ListCrawlsResponse]:
        return (to_message({"crawl": crawl}, pb.ListCrawlsResponse) for crawl in self._crawler.crawls())

    def RemoveCrawl(self, request: pb.RemoveCrawlRequest, context: Context) -> pb.RemoveCrawlResponse:
        self._crawler.remove(request.crawl_id)
        return pb.RemoveCrawlResponse()

    def ReadCrawlRows(self, request: pb.ReadCrawlRowsRequest, context: Context) -> Iterator[pb.ReadCrawlRowsResponse]:
        batches = self._crawler.rows(request.crawl_id)
        return (pb.ReadCrawlRowsResponse(rows=chunk) for batch in batches for chunk in chunks(batch))

    def ReadProduct(self, request: pb.ReadProductRequest, context: Context) -> pb.ReadProductResponse:
        return to_message(self._crawler.read_product(request.page, request.url), pb.ReadProductResponse)

    def FetchFrontPages(
        self, request: pb.FetchFrontPagesRequest, context: Context
    ) -> Iterator[pb.FetchFrontPagesResponse]:
        check_batch(len(request.sites))
        for page in self._crawler.front_pages(list(request.sites), while_wanted(context)):
            yield from _in_parts(page)


def _in_parts(page: FrontPage) -> Iterator[pb.FetchFrontPagesResponse]:
    if len(page.html) + sum(map(len, page.frames.values())) <= _PART_CHARACTERS:
        yield to_message(page, pb.FetchFrontPagesResponse)
        return
    for url, text in [("", page.html), *page.frames.items()]:
        for start in range(0, len(text), _PART_CHARACTERS):
            part = text[start : start + _PART_CHARACTERS]
            html, frames = ("", {url: part}) if url else (part, {})
            yield pb.FetchFrontPagesResponse(site=page.site, html=html, frames=frames, continues=True)
    yield pb.FetchFrontPagesResponse(site=page.site, url=page.url)
