"""The client that imports events."""

from collections.abc import Sequence

from aislemap.formats.arguments import Table, as_table, many
from aislemap.ports.event_import import EventImport
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import to_arrow
from aislemap.rpc.messages import to_message
from aislemap.settings import Settings
from aislemap.v1.event_import_pb2 import ImportEventsRequest
from aislemap.v1.event_import_pb2_grpc import EventImportServiceStub
from aislemap.v1.runs_pb2 import RunSummary


class EventImportClient(ServiceClient[EventImportServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "extractor", EventImportServiceStub)

    def files(self, paths: Sequence[str], asked: EventImport, progress: Progress = unwatched) -> RunSummary:
        """Paths are the server's."""
        return self._import(to_message(asked, ImportEventsRequest, paths=many(paths, "paths")), progress)

    def rows(self, rows: Table, asked: EventImport) -> RunSummary:
        """A plain table that fits one message."""
        return self._import(to_message(asked, ImportEventsRequest, table=to_arrow(as_table(rows, "rows"))), unwatched)

    def _import(self, request: ImportEventsRequest, progress: Progress) -> RunSummary:
        return self._run_job(self._stub.ImportEvents, request, RunSummary, progress)
