"""The clients of the extractor and of its labelling runs."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import msgspec
import polars as pl

from aislemap.formats.arguments import many, text_column
from aislemap.parallel import overlapped
from aislemap.ports.extractor import TASK_FORMAT, LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import from_arrow, joined, table_requests
from aislemap.rpc.messages import to_message
from aislemap.settings import Settings
from aislemap.v1 import extractor_pb2, runs_pb2
from aislemap.v1.extractor_pb2_grpc import ExtractorServiceStub
from aislemap.v1.runs_pb2_grpc import RunServiceStub


class ExtractorClient(ServiceClient[ExtractorServiceStub]):
    """It meets the UrlExtractor port."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "extractor", ExtractorServiceStub)

    def extract(self, urls: Sequence[str] | pl.Series) -> pl.DataFrame:
        parts = table_requests(text_column(urls, "urls").to_frame("url"))
        requests = (extractor_pb2.ExtractTableRequest(urls=part) for part in parts)
        return joined(response.items for response in overlapped(self._stub.ExtractTable, requests))

    def describe_replica(self) -> extractor_pb2.DescribeReplicaResponse:
        return self._stub.DescribeReplica(extractor_pb2.DescribeReplicaRequest())

    def run_shard(self, work: str, task: bytes) -> Iterator[extractor_pb2.RunShardResponse]:
        return self._stub.RunShard(extractor_pb2.RunShardRequest(work=work, task=task, format=TASK_FORMAT))


class RunsClient(ServiceClient[RunServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "extractor", RunServiceStub)

    def label(
        self,
        paths: Sequence[str],
        layout: str | Mapping[str, object],
        consent: str | LabelOptions,
        sites: bool = False,
        not_logs: Sequence[str] = (),
        progress: Progress = unwatched,
        *,
        host: str = "",
        user: str = "",
        timezone: str = "",
    ) -> runs_pb2.RunSummary:
        """Paths are the server's. `layout` is a preset's name, a log format, a path, or the fields of a layout file.

        `consent` is a list's path, "all", or options that hold it together with the leases.
        """
        options = LabelOptions(ConsentSource(consent)) if isinstance(consent, str) else consent
        fields = {"paths": many(paths, "paths"), "not_logs": many(not_logs, "not_logs"), "options": options}
        request = to_message(fields, runs_pb2.LabelLogsRequest, sites=sites, host=host, user=user, timezone=timezone)
        if isinstance(layout, str):
            request.layout = layout
        else:
            request.layout_json = msgspec.json.encode(layout).decode()
        return self._run_job(self._stub.LabelLogs, request, runs_pb2.RunSummary, progress)

    def revert(self, run: str) -> int:
        """Takes a run's events back, and counts them. Its logs can then be labelled again."""
        request = runs_pb2.RevertRunRequest(run=run)
        return self._run_job(self._stub.RevertRun, request, runs_pb2.RevertedRun, unwatched).events_removed

    def summaries(self, latest: int = 0) -> list[runs_pb2.RunSummary]:
        """Oldest first; all of them unless `latest` says how many."""
        return [response.summary for response in self._stub.ListRuns(runs_pb2.ListRunsRequest(latest=latest))]

    def rejects(self, run: str = "") -> list[runs_pb2.ListRejectsResponse.Reject]:
        responses = self._stub.ListRejects(runs_pb2.ListRejectsRequest(run=run))
        return [reject for response in responses for reject in response.rejects]

    def missing_items(self, top: int = 0) -> pl.DataFrame:
        responses = self._stub.ListMissingItems(runs_pb2.ListMissingItemsRequest(top=min(top, 2**32 - 1)))
        return joined(response.items for response in responses)

    def export_events(
        self, since: date | None = None, until: date | None = None, recipient: str | None = None
    ) -> Iterator[pl.DataFrame]:
        request = to_message({"since": since, "until": until, "recipient": recipient}, runs_pb2.ExportEventsRequest)
        return (from_arrow(response.events) for response in self._stub.ExportEvents(request))
