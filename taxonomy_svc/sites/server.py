"""SiteService, over the embedded object."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from aislemap.errors import BadInputError, LimitError
from aislemap.ports.sites import FOLDS, LIST_SCHEMA, UNKNOWN_HOSTS_SHOWN, HostTally, Judging, Method, Page, Site, Sites
from aislemap.progress import Progress
from aislemap.rpc import access
from aislemap.rpc.calls import Context, check_batch, while_wanted
from aislemap.rpc.coalescing import Coalescer
from aislemap.rpc.frames import chunks, joined
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import from_message, from_messages, to_message
from aislemap.v1 import common_pb2
from aislemap.v1 import sites_pb2 as pb
from aislemap.v1.sites_pb2_grpc import SiteServiceServicer

MAX_UPLOAD_BYTES = 2 << 30
_Upload = TypeVar("_Upload", pb.TrainSitesRequest, pb.EvaluateSitesRequest)


class SiteServer(SiteServiceServicer):
    def __init__(self, sites: Sites, jobs: Jobs) -> None:
        self._sites, self._jobs = sites, jobs
        self._look_ups = Coalescer(self._look_up_together)

    def TrainSites(self, request_iterator: Iterator[pb.TrainSitesRequest], context: Context) -> pb.TrainSitesResponse:
        first, pages = _uploaded(request_iterator)

        def train(progress: Progress) -> pb.SiteTraining:
            return to_message(self._sites.train(pages, _method(first), progress), pb.SiteTraining)

        return pb.TrainSitesResponse(job=self._jobs.start(first.request_id, train))

    def EvaluateSites(
        self, request_iterator: Iterator[pb.EvaluateSitesRequest], context: Context
    ) -> pb.EvaluateSitesResponse:
        first, pages = _uploaded(request_iterator)
        folds = first.folds if first.HasField("folds") else FOLDS

        def evaluate(progress: Progress) -> pb.SiteEvaluation:
            return to_message(self._sites.evaluate(pages, folds, _method(first), progress), pb.SiteEvaluation)

        return pb.EvaluateSitesResponse(job=self._jobs.start(first.request_id, evaluate))

    def ClassifySites(self, request: pb.ClassifySitesRequest, context: Context) -> pb.ClassifySitesResponse:
        check_batch(len(request.pages))
        pages, judging = from_messages(request.pages, Page), from_message(request, Judging)
        if judging.save or any(page.html is None for page in pages):
            access.require(common_pb2.ROLE_WRITER)
        verdicts = list(self._sites.classify(pages, judging, while_wanted(context)))
        return to_message({"verdicts": verdicts}, pb.ClassifySitesResponse)

    def ImportSites(
        self, request_iterator: Iterator[pb.ImportSitesRequest], context: Context
    ) -> pb.ImportSitesResponse:
        rows = joined((request.domains for request in request_iterator), LIST_SCHEMA)
        return to_message(self._sites.import_domains(rows), pb.ImportSitesResponse)

    def LookUpSites(self, request: pb.LookUpSitesRequest, context: Context) -> pb.LookUpSitesResponse:
        check_batch(len(request.hosts))
        return to_message({"sites": self._look_ups.ask(request.hosts)}, pb.LookUpSitesResponse)

    def ExportSites(self, request: pb.ExportSitesRequest, context: Context) -> Iterator[pb.ExportSitesResponse]:
        return (pb.ExportSitesResponse(rows=chunk) for chunk in chunks(self._sites.site_labels()))

    def AddStarterCategories(
        self, request: pb.AddStarterCategoriesRequest, context: Context
    ) -> pb.AddStarterCategoriesResponse:
        (rows,) = chunks(self._sites.starter_labels())
        return pb.AddStarterCategoriesResponse(rows=rows)

    def NoteUnknownHosts(self, request: pb.NoteUnknownHostsRequest, context: Context) -> pb.NoteUnknownHostsResponse:
        check_batch(len(request.hosts))
        self._sites.note_unknown([HostTally(each.host, each.records, each.subscribers) for each in request.hosts])
        return pb.NoteUnknownHostsResponse()

    def ListUnknownHosts(self, request: pb.ListUnknownHostsRequest, context: Context) -> pb.ListUnknownHostsResponse:
        hosts = self._sites.unknown(request.limit or UNKNOWN_HOSTS_SHOWN)
        return to_message({"hosts": hosts}, pb.ListUnknownHostsResponse)

    def RemoveSites(self, request: pb.RemoveSitesRequest, context: Context) -> pb.RemoveSitesResponse:
        return pb.RemoveSitesResponse(removed=self._sites.remove(list(request.domains), request.category))

    def _look_up_together(self, requests: Sequence[Sequence[str]]) -> list[list[Site]]:
        found = iter(self._sites.look_up(list(chain.from_iterable(requests))))
        return [list(islice(found, len(hosts))) for hosts in requests]


def _method(request: pb.TrainSitesRequest | pb.EvaluateSitesRequest) -> Method:
    return "published" if request.method == pb.SITE_METHOD_PUBLISHED else "phrases"


def _uploaded(requests: Iterable[_Upload]) -> tuple[_Upload, Iterator[Page]]:
    """The first message, which has the options, and the pages of all."""
    messages, size = [], 0
    for request in requests:
        if (size := size + request.ByteSize()) > MAX_UPLOAD_BYTES:
            raise LimitError(f"the pages of one call may hold {MAX_UPLOAD_BYTES >> 30} GiB")
        messages.append(request)
    if not messages:
        raise BadInputError("the call has no pages")
    return messages[0], (from_message(page, Page) for request in messages for page in request.pages)
