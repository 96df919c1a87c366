"""Labelling runs and their events: in this home, or on the extractor's server."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import DatabaseSettings
from aislemap.storage.events import EventLog
from aislemap_app.engines.engine import Engine, LocalEngine
from aislemap_app.wiring.engines import open_engine
from aislemap_app.workflows.label.summary import Reject, RunSummary, past_rejects, past_runs

if TYPE_CHECKING:
    from aislemap.ports.sites import HostTally
    from aislemap.storage.events.spans import Limit
    from aislemap.v1 import runs_pb2
    from aislemap_app.workflows.label.importing import ReadRows
    from aislemap_app.workflows.label.run import LabelRequest
    from extractor_svc.reading.head_start import HeadStart


class EmbeddedRuns:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def label(
        self,
        request: "LabelRequest",
        engine: Engine,
        progress: Progress = unwatched,
        head_start: "HeadStart | None" = None,
    ) -> RunSummary:
        from aislemap_app.wiring.labelling import started_labelling
        from aislemap_app.wiring.shard_work import open_workers
        from aislemap_app.wiring.stored_events import follow_catalog_locked
        from aislemap_app.workflows.label.run import LabelPorts, label

        settings, log = self._settings, EventLog(self._settings)
        start, follow = (
            partial(started_labelling, settings, head_start=head_start),
            partial(follow_catalog_locked, settings, log),
        )
        ports = LabelPorts(log, open_workers(settings, engine), start, follow, self._note_unknown_hosts)
        return label(request, ports, progress)

    def revert(self, run: str) -> int:
        return EventLog(self._settings).revert(run)

    def summaries(self, latest: int = 0) -> list[RunSummary]:
        return past_runs(EventLog(self._settings).runs, latest)

    def rejects(self, run: str = "") -> list[Reject]:
        return past_rejects(EventLog(self._settings).runs, run)

    def missing_items(self, top: int) -> pl.DataFrame:
        """(store, item_id, records, subscribers); the counts are null where the subscribers are no crowd."""
        from aislemap.ports.profile import MIN_SHOWN
        from aislemap_app.workflows.label.waiting import missing_items

        counts = pl.when(pl.col("subscribers") >= MIN_SHOWN).then(pl.col("records", "subscribers"))
        return missing_items(EventLog(self._settings)).slice(0, top or None).with_columns(counts)

    def export_events(self, since: date | None, until: date | None, recipient: str | None) -> Iterator[pl.DataFrame]:
        from aislemap.privacy.audit import AuditLog
        from aislemap.privacy.pseudonyms import load_pseudonyms
        from aislemap.privacy.sensitive import current_sensitivity
        from aislemap_app.wiring.labeler import open_labeler
        from aislemap_app.workflows.event_export import ExportPorts, exported_events

        settings = self._settings
        log, labeler, sensitivity = EventLog(settings), open_labeler(settings), current_sensitivity(settings)
        ports = ExportPorts(log, labeler, sensitivity, load_pseudonyms(settings), AuditLog(settings))
        return exported_events(ports, since, until, recipient)

    def _note_unknown_hosts(self, tallies: "Sequence[HostTally]") -> None:
        from aislemap_app.wiring.sites import open_sites

        open_sites(self._settings).note_unknown(tallies)


class RemoteRuns:
    def __init__(self, settings: Settings) -> None:
        from aislemap.client.extractor import RunsClient

        self._client = client = RunsClient(settings)
        self.revert, self.missing_items, self.export_events = client.revert, client.missing_items, client.export_events

    def label(self, request: "LabelRequest", progress: Progress) -> RunSummary:
        """The whole run, as a job on the server, which must see the files under the same names."""

        def located(path: str) -> str:
            return str(filesystem.location(path))

        paths, not_logs = list(map(located, request.paths)), list(map(located, request.not_logs))
        layout, options = msgspec.to_builtins(request.layout), request.options.with_paths(located)
        return _summary(self._client.label(paths, layout, options, not_logs=not_logs, progress=progress))

    def summaries(self, latest: int = 0) -> list[RunSummary]:
        return list(map(_summary, self._client.summaries(latest)))

    def rejects(self, run: str = "") -> list[Reject]:
        return [Reject(reject.file, reject.line, reject.reason) for reject in self._client.rejects(run)]


def open_runs(settings: Settings) -> EmbeddedRuns | RemoteRuns:
    return RemoteRuns(settings) if settings.endpoint("extractor") else EmbeddedRuns(settings)


def runs_on_server(settings: Settings, engine: str = "") -> bool:
    """The extractor does the whole run, unless this process names an engine, several replicas or their database."""
    endpoint = settings.endpoint("extractor")
    return bool(endpoint) and not (engine or "," in endpoint or settings.section("database", DatabaseSettings).url)


def label_logs(
    settings: Settings,
    request: "LabelRequest",
    engine: str = "",
    workers: int = 0,
    progress: Progress = unwatched,
    head_start: "HeadStart | None" = None,
) -> RunSummary:
    if runs_on_server(settings, engine):
        return RemoteRuns(settings).label(request, progress)
    with open_engine(settings, engine, workers) as opened:
        return EmbeddedRuns(settings).label(request, opened, progress, head_start)


def import_events(
    settings: Settings, read: "ReadRows", files: Sequence[str], limits: tuple["Limit", ...]
) -> RunSummary:
    from aislemap_app.wiring.shard_work import open_workers
    from aislemap_app.workflows.label.importing import import_rows

    return import_rows(EventLog(settings), open_workers(settings, LocalEngine(settings)), read, files, limits)


def _summary(message: "runs_pb2.RunSummary") -> RunSummary:
    from aislemap.rpc.messages import from_message

    return from_message(message, RunSummary)
