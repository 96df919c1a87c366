"""Labelling runs, and the events that they make, over gRPC."""

from collections.abc import Iterator
from datetime import date

import msgspec

from aislemap.errors import BadInputError, RefusedError
from aislemap.progress import Progress
from aislemap.rpc.calls import Context
from aislemap.rpc.frames import chunks
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap.v1 import runs_pb2 as pb
from aislemap.v1.runs_pb2_grpc import RunServiceServicer
from aislemap_app.engines.engine import LocalEngine
from aislemap_app.wiring.runs import EmbeddedRuns
from aislemap_app.workflows.label.run import LabelRequest, label
from aislemap_app.workflows.label.sources import find_sources
from extractor_svc.consent_list import ALL
from extractor_svc.layouts import Layout, checked_layout, load_layout, presets


class _Export(msgspec.Struct):
    since: date | None = None
    until: date | None = None
    recipient: str | None = None


class RunServer(RunServiceServicer):
    def __init__(self, settings: Settings, jobs: Jobs, workers: int) -> None:
        self._settings, self._jobs, self._runs = settings, jobs, EmbeddedRuns(settings)
        self._roots, self._engine = Roots(settings), LocalEngine(settings, workers)

    def LabelLogs(self, request: pb.LabelLogsRequest, context: Context) -> pb.LabelLogsResponse:
        if not request.consent:
            raise RefusedError("labelling needs `consent`: the list of subscribers who opted in, or `all`")
        if not request.paths:
            raise BadInputError("labelling needs `paths`")
        paths, layout = list(map(self._roots.confine, request.paths)), self._layout(request)
        consent = request.consent if request.consent == ALL else self._roots.confine(request.consent)
        not_logs = [path for path in (consent, request.layout, *request.not_logs) if self._roots.holds(path)]

        def work(progress: Progress) -> pb.RunSummary:
            # A folder inside the roots may hold a link to a file outside them.
            files = [self._roots.confine(source.path) for source in find_sources(paths, not_logs)]
            summary = label(self._settings, LabelRequest(files, layout, consent, request.sites), self._engine, progress)
            if summary.stores_to_recrawl():
                from aislemap_app.workflows.recrawl import after_run

                after_run(self._settings, summary)
            return to_message(summary, pb.RunSummary)

        return pb.LabelLogsResponse(job=self._jobs.start(request.request_id, work))

    def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> Iterator[pb.ListRunsResponse]:
        return (to_message({"summary": run}, pb.ListRunsResponse) for run in self._runs.summaries())

    def ListRejects(self, request: pb.ListRejectsRequest, context: Context) -> Iterator[pb.ListRejectsResponse]:
        for batch in batches(self._runs.rejects(request.run), lambda reject: len(reject.file) + 64):
            yield to_message({"rejects": list(map(msgspec.structs.asdict, batch))}, pb.ListRejectsResponse)

    def ListMissingItems(
        self, request: pb.ListMissingItemsRequest, context: Context
    ) -> Iterator[pb.ListMissingItemsResponse]:
        items = self._runs.missing_items(request.top)
        return (pb.ListMissingItemsResponse(items=part) for part in chunks(items))

    def ExportEvents(self, request: pb.ExportEventsRequest, context: Context) -> Iterator[pb.ExportEventsResponse]:
        asked = from_message(request, _Export)
        exported = self._runs.export_events(asked.since, asked.until, asked.recipient)
        return (pb.ExportEventsResponse(events=part) for events in exported for part in chunks(events))

    def _layout(self, request: pb.LabelLogsRequest) -> Layout:
        if not request.HasField("layout_json"):
            if request.layout in presets():
                return load_layout(request.layout)
            if not request.layout.startswith("/"):
                raise BadInputError(f"`layout` is one of {', '.join(presets())}, or the absolute path of a layout file")
            return load_layout(self._roots.confine(request.layout))
        try:
            return checked_layout(msgspec.json.decode(request.layout_json, type=Layout), "layout_json")
        except msgspec.DecodeError as error:
            raise BadInputError(f"layout_json: {error}") from error
