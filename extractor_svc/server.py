"""The extractor over gRPC."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import polars as pl

from aislemap.errors import BadInputError, NotFoundError
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.coalescing import Coalescer
from aislemap.rpc.config import MAX_TABLE_ROWS
from aislemap.rpc.frames import from_arrow, to_arrow
from aislemap.rpc.status import from_failure, to_failure
from aislemap.v1 import extractor_pb2 as pb
from aislemap.v1.extractor_pb2_grpc import ExtractorServiceServicer
from extractor_svc.current import CurrentExtractor
from extractor_svc.extractor import Extractor
from extractor_svc.replica import Replica
from extractor_svc.shortcut import only_item

_STALE_SECONDS = 1.0  # asking the database would take longer than a single URL does
_FEW_URLS = 300  # more are found sooner as a column than one by one
_URLS = pl.Schema({"url": pl.String()})
_NO_ITEM = pb.UrlOutcome(failure=to_failure(NotFoundError("the URL names no item of a known store")))
_EMPTY = pb.UrlOutcome(failure=to_failure(BadInputError("the URL is empty")))


class ExtractorServer(ExtractorServiceServicer):
    def __init__(self, extractor: CurrentExtractor, replica: Replica) -> None:
        self._extractor = extractor
        self._replica = replica
        self._singles = Coalescer(self._outcomes)

    def ExtractUrl(self, request: pb.ExtractUrlRequest, context: Context) -> pb.ExtractUrlResponse:
        outcome = _shortcut(self._extractor.within(_STALE_SECONDS), request.url) or self._singles.ask(request.url)
        if outcome.HasField("failure"):
            raise from_failure(outcome.failure)
        return pb.ExtractUrlResponse(items=outcome.items)

    def BatchExtractUrls(self, request: pb.BatchExtractUrlsRequest, context: Context) -> pb.BatchExtractUrlsResponse:
        return pb.BatchExtractUrlsResponse(outcomes=self._outcomes(request.urls))

    def StreamUrls(self, requests: Iterator[pb.StreamUrlsRequest], context: Context) -> Iterator[pb.StreamUrlsResponse]:
        return (pb.StreamUrlsResponse(outcomes=self._outcomes(request.urls)) for request in requests)

    def ExtractTable(self, request: pb.ExtractTableRequest, context: Context) -> pb.ExtractTableResponse:
        urls = from_arrow(request.urls, _URLS).to_series()
        check_batch(len(urls), MAX_TABLE_ROWS)
        return pb.ExtractTableResponse(items=to_arrow(self._extractor.extract(urls.fill_null("").to_list())))

    def DescribeReplica(self, request: pb.DescribeReplicaRequest, context: Context) -> pb.DescribeReplicaResponse:
        return pb.DescribeReplicaResponse(replica=self._replica.name, slots=self._replica.slots)

    def RunShard(self, request: pb.RunShardRequest, context: Context) -> Iterator[pb.RunShardResponse]:
        with self._replica.running(request.work, request.task, request.format) as shard:
            if shard is None:
                yield pb.RunShardResponse(busy=True)
                return
            yield from (pb.RunShardResponse(share_done=share) for share in shard.shares())
        yield pb.RunShardResponse(result=shard.result())

    def _outcomes(self, urls: Sequence[str]) -> list[pb.UrlOutcome]:
        check_batch(len(urls))
        extractor, urls = self._extractor.within(0), [url.strip() for url in urls]
        outcomes = {url: _shortcut(extractor, url) for url in urls} if len(urls) <= _FEW_URLS else dict.fromkeys(urls)
        if rest := [url for url, outcome in outcomes.items() if outcome is None]:
            outcomes.update(zip(rest, starmap(_outcome, extractor.extract(rest).iter_rows()), strict=True))
        return [(url and outcomes[url]) or _EMPTY for url in urls]


def _shortcut(extractor: Extractor, url: str) -> pb.UrlOutcome | None:
    found = only_item(extractor, url)
    return _outcome(found[0], found[1:]) if found else None


def _outcome(store: str | None, item_ids: Sequence[str]) -> pb.UrlOutcome:
    return pb.UrlOutcome(items=pb.UrlItems(store=store, item_ids=item_ids)) if store else _NO_ITEM
