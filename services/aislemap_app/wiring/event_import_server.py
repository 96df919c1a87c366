"""Imports of events over gRPC."""

from msgspec.structs import replace

from aislemap.errors import BadInputError, RefusedError
from aislemap.ports.event_import import EventImport
from aislemap.progress import Progress
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.config import MAX_TABLE_ROWS
from aislemap.rpc.frames import from_arrow
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import from_message, to_message
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings
from aislemap.v1 import event_import_pb2 as pb
from aislemap.v1.event_import_pb2_grpc import EventImportServiceServicer
from aislemap.v1.runs_pb2 import RunSummary
from aislemap_app.wiring.event_import import import_here
from aislemap_app.workflows.label.sources import find_sources
from extractor_svc.imports.files import given_actions


class EventImportServer(EventImportServiceServicer):
    def __init__(self, settings: Settings, jobs: Jobs) -> None:
        self._settings, self._jobs, self._roots = settings, jobs, Roots(settings)

    def ImportEvents(self, request: pb.ImportEventsRequest, context: Context) -> pb.ImportEventsResponse:
        if not request.options.consent.path:
            raise RefusedError("an import needs consent: the list of subscribers who opted in, or `all`")
        if bool(request.paths) == bool(request.table):
            raise BadInputError("an import needs either `paths` or `table`")
        asked = from_message(request, EventImport)
        asked = replace(asked, options=asked.options.with_paths(self._roots.confine))
        paths = list(map(self._roots.confine, request.paths))
        if request.table:
            check_batch((table := from_arrow(request.table)).height, MAX_TABLE_ROWS)

        def work(progress: Progress) -> RunSummary:
            if request.table:
                actions = given_actions(table, asked)
                return to_message(import_here(self._settings, [], asked, lambda: [actions]), RunSummary)
            # A folder inside the roots may hold a link to a file outside them.
            files = [self._roots.confine(source.path) for source in find_sources(paths, asked.options.paths)]
            return to_message(import_here(self._settings, files, asked), RunSummary)

        return pb.ImportEventsResponse(job=self._jobs.start(request.request_id, work))
