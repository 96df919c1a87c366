"""The typed client of SiteService."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import polars as pl

from aislemap.formats.arguments import many
from aislemap.ports.sites import (
    FOLDS,
    JUDGED_SCHEMA,
    SITE_SCHEMA,
    UNKNOWN_HOSTS_SHOWN,
    Evaluation,
    HostTally,
    Imported,
    Judging,
    Method,
    Page,
    Site,
    Trained,
    UnknownHost,
    Verdict,
    domain_list,
)
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import chunks, joined
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import sites_pb2 as pb
from aislemap.v1.sites_pb2_grpc import SiteServiceStub

_LONG_CALL_SECONDS = 1_800  # a call may fetch pages, or load the taxonomy's model for the first time
_CALL_CHARACTERS = 2 << 20
_LEAST_PAGE_SIZE = 1 << 10  # so that a call names no more than about two thousand URLs


class SitesClient(ServiceClient[SiteServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "taxonomy", SiteServiceStub)

    def train(self, pages: Iterable[Page], method: Method = "phrases", progress: Progress = unwatched) -> Trained:
        requests = [to_message({"pages": each, "method": method}, pb.TrainSitesRequest) for each in _batches(pages)]
        return from_message(self._run_job(self._stub.TrainSites, requests, pb.SiteTraining, progress), Trained)

    def evaluate(
        self, pages: Iterable[Page], folds: int = FOLDS, method: Method = "phrases", progress: Progress = unwatched
    ) -> Evaluation:
        options = {"folds": folds, "method": method}
        requests = [to_message(options, pb.EvaluateSitesRequest, pages=each) for each in _batches(pages)]
        return from_message(self._run_job(self._stub.EvaluateSites, requests, pb.SiteEvaluation, progress), Evaluation)

    def classify(self, pages: Iterable[Page], judging: Judging, progress: Progress = unwatched) -> Iterator[Verdict]:
        done = 0
        for batch in _batches(pages):
            request = to_message(judging, pb.ClassifySitesRequest, pages=batch)
            yield from from_messages(self._stub.ClassifySites(request, timeout=_LONG_CALL_SECONDS).verdicts, Verdict)
            progress(done := done + len(batch), 0)

    def import_domains(self, domains: pl.DataFrame | Mapping[str, str]) -> Imported:
        requests = (pb.ImportSitesRequest(domains=chunk) for chunk in chunks(domain_list(domains)))
        return from_message(self._stub.ImportSites(requests, timeout=_LONG_CALL_SECONDS), Imported)

    def look_up(self, hosts: Sequence[str]) -> list[Site]:
        responses = (
            self._stub.LookUpSites(pb.LookUpSitesRequest(hosts=each))
            for each in batches(many(hosts, "hosts"), len, 1 << 16)
        )
        return from_messages(chain.from_iterable(response.sites for response in responses), Site)

    def site_labels(self) -> pl.DataFrame:
        return joined((response.rows for response in self._stub.ExportSites(pb.ExportSitesRequest())), SITE_SCHEMA)

    def starter_labels(self) -> pl.DataFrame:
        response = self._stub.AddStarterCategories(pb.AddStarterCategoriesRequest(), timeout=_LONG_CALL_SECONDS)
        return joined([response.rows], JUDGED_SCHEMA)

    def note_unknown(self, tallies: Sequence[HostTally]) -> None:
        hosts = [UnknownHost(each.host, each.records, each.subscribers) for each in tallies]
        self._stub.NoteUnknownHosts(to_message({"hosts": hosts}, pb.NoteUnknownHostsRequest))

    def unknown(self, limit: int = UNKNOWN_HOSTS_SHOWN) -> list[UnknownHost]:
        return from_messages(self._stub.ListUnknownHosts(pb.ListUnknownHostsRequest(limit=limit)).hosts, UnknownHost)

    def remove(self, domains: Sequence[str] = (), category: str = "") -> int:
        return self._stub.RemoveSites(
            pb.RemoveSitesRequest(domains=many(domains, "domains"), category=category)
        ).removed


def _batches(pages: Iterable[Page]) -> Iterator[list[Page]]:
    def size(page: Page) -> int:
        return max(_LEAST_PAGE_SIZE, len(page.html or "") + sum(map(len, page.frames.values())))

    return batches(pages, size, _CALL_CHARACTERS)
