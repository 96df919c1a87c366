"""Labelling runs, and the events that they make, over gRPC."""

from collections.abc import Iterator
from datetime import date

import msgspec
import polars as pl
from msgspec.structs import replace

from aislemap.errors import BadInputError, RefusedError
from aislemap.ports.extractor import LabelOptions
from aislemap.progress import Progress
from aislemap.rpc import telemetry
from aislemap.rpc.calls import Context
from aislemap.rpc.frames import chunks
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap.v1 import runs_pb2 as pb
from aislemap.v1.runs_pb2_grpc import RunServiceServicer
from aislemap_app.engines.engine import LocalEngine
from aislemap_app.wiring.recrawl import after_run
from aislemap_app.wiring.runs import EmbeddedRuns
from aislemap_app.workflows.label.run import LabelRequest
from aislemap_app.workflows.label.sources import find_sources
from extractor_svc.layouts import Layout, checked_layout, load_layout, presets
from extractor_svc.log_formats import is_pasted

_EVENTS_A_MESSAGE = 1000


class _Export(msgspec.Struct):
    since: date | None = None
    until: date | None = None
    recipient: str | None = None


class RunServer(RunServiceServicer):
    def __init__(self, settings: Settings, jobs: Jobs, workers: int) -> None:
        self._jobs, self._runs, self._roots = jobs, EmbeddedRuns(settings), Roots(settings)
        self._settings, self._engine = settings, LocalEngine(settings, workers)

    def LabelLogs(self, request: pb.LabelLogsRequest, context: Context) -> pb.LabelLogsResponse:
        options = self._options(request)
        if not request.paths:
            raise BadInputError("labelling needs `paths`")
        paths, layout = list(map(self._roots.confine, request.paths)), self._layout(request)
        not_logs = [path for path in (*options.paths, request.layout, *request.not_logs) if self._roots.holds(path)]

        def work(progress: Progress) -> pb.RunSummary:
            # A folder inside the roots may hold a link to a file outside them.
            files = [self._roots.confine(source.path) for source in find_sources(paths, not_logs)]
            summary = self._runs.label(LabelRequest(files, layout, options), self._engine, progress)
            after_run(self._settings, summary, telemetry.log)
            return to_message(summary, pb.RunSummary)

        return pb.LabelLogsResponse(job=self._jobs.start(request.request_id, work))

    def RevertRun(self, request: pb.RevertRunRequest, context: Context) -> pb.RevertRunResponse:
        def work(progress: Progress) -> pb.RevertedRun:
            return pb.RevertedRun(events_removed=self._runs.revert(request.run))

        return pb.RevertRunResponse(job=self._jobs.start(request.request_id, work))

    def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> Iterator[pb.ListRunsResponse]:
        return (to_message({"summary": run}, pb.ListRunsResponse) for run in self._runs.summaries(request.latest))

    def ListRejects(self, request: pb.ListRejectsRequest, context: Context) -> Iterator[pb.ListRejectsResponse]:
        for batch in batches(self._runs.rejects(request.run), lambda reject: len(reject.file) + 64):
            yield to_message({"rejects": list(map(msgspec.structs.asdict, batch))}, pb.ListRejectsResponse)

    def ListMissingItems(
        self, request: pb.ListMissingItemsRequest, context: Context
    ) -> Iterator[pb.ListMissingItemsResponse]:
        items = self._runs.missing_items(request.top)
        return (pb.ListMissingItemsResponse(items=part) for part in chunks(items))

    def ExportEvents(self, request: pb.ExportEventsRequest, context: Context) -> Iterator[pb.ExportEventsResponse]:
        return (pb.ExportEventsResponse(events=part) for events in self._exported(request) for part in chunks(events))

    def ListEvents(self, request: pb.ListEventsRequest, context: Context) -> Iterator[pb.ListEventsResponse]:
        slices = (rows for events in self._exported(request) for rows in events.iter_slices(_EVENTS_A_MESSAGE))
        return (to_message({"events": rows.to_dicts()}, pb.ListEventsResponse) for rows in slices)

    def _exported(self, request: pb.ExportEventsRequest | pb.ListEventsRequest) -> Iterator[pl.DataFrame]:
        asked = from_message(request, _Export)
        return self._runs.export_events(asked.since, asked.until, asked.recipient)

    def _options(self, request: pb.LabelLogsRequest) -> LabelOptions:
        options = from_message(request.options, LabelOptions)
        consent = replace(options.consent, path=options.consent.path or request.consent)
        if not consent.path:
            raise RefusedError("labelling needs `consent`: the list of subscribers who opted in, or `all`")
        return replace(options, consent=consent, sites=options.sites or request.sites).with_paths(self._roots.confine)

    def _layout(self, request: pb.LabelLogsRequest) -> Layout:
        if not request.HasField("layout_json"):
            is_file = request.layout not in presets() and not is_pasted(request.layout)
            if is_file and not request.layout.startswith("/"):
                raise BadInputError(f"`layout` is one of {', '.join(presets())}, a log format, or an absolute path")
            named = self._roots.confine(request.layout) if is_file else request.layout
            return load_layout(named, request.host, request.user, request.timezone)
        if request.host or request.user or request.timezone:
            raise BadInputError("`host`, `user` and `timezone` go with `layout`; `layout_json` holds its own")
        try:
            return checked_layout(msgspec.json.decode(request.layout_json, type=Layout), "layout_json")
        except msgspec.DecodeError as error:
            raise BadInputError(f"layout_json: {error}") from error
