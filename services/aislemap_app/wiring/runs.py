"""Labelling runs and their events: in this home, or on the extractor's server."""

from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.workflows.label.summary import Reject, RunSummary, past_rejects, past_runs
from extractor_svc.outcomes import OUTCOME_NAMES

if TYPE_CHECKING:
    from aislemap.v1 import runs_pb2
    from aislemap_app.workflows.label.run import LabelRequest


class EmbeddedRuns:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def summaries(self) -> list[RunSummary]:
        return past_runs(self._settings)

    def rejects(self, run: str) -> list[Reject]:
        return past_rejects(self._settings, run)

    def missing_items(self, top: int) -> pl.DataFrame:
        """(store, item_id, records, subscribers); the counts are null where the subscribers are no crowd."""
        from aislemap.ports.profile import MIN_SHOWN
        from aislemap_app.workflows.label.waiting import missing_items

        counts = pl.when(pl.col("subscribers") >= MIN_SHOWN).then(pl.col("records", "subscribers"))
        return missing_items(self._settings).slice(0, top or None).with_columns(counts)

    def export_events(self, since: date | None, until: date | None, recipient: str | None) -> Iterator[pl.DataFrame]:
        from aislemap_app.workflows.event_export import exported_events

        return exported_events(self._settings, since, until, recipient)


class RemoteRuns:
    def __init__(self, settings: Settings) -> None:
        from aislemap.client.extractor import RunsClient

        self._client = RunsClient(settings)
        self.missing_items, self.export_events = self._client.missing_items, self._client.export_events

    def label(self, request: "LabelRequest", progress: Progress) -> RunSummary:
        """The whole run, as a job on the server, which must see the files under the same names."""
        paths, not_logs = (
            [str(filesystem.location(path)) for path in named] for named in (request.paths, request.not_logs)
        )
        consent = request.consent if request.consent == "all" else str(filesystem.location(request.consent))
        layout = msgspec.to_builtins(request.layout)
        return _summary(self._client.label(paths, layout, consent, request.sites, not_logs, progress))

    def summaries(self) -> list[RunSummary]:
        return list(map(_summary, self._client.summaries()))

    def rejects(self, run: str) -> list[Reject]:
        return [Reject(reject.file, reject.line, reject.reason) for reject in self._client.rejects(run)]


def open_runs(settings: Settings) -> EmbeddedRuns | RemoteRuns:
    return RemoteRuns(settings) if settings.endpoint("extractor") else EmbeddedRuns(settings)


def data_is_elsewhere(settings: Settings) -> bool:
    """Whether the extractor is a server that keeps its events where this process cannot commit to them."""
    if not settings.endpoint("extractor"):
        return False
    from aislemap.client.extractor import ExtractorClient
    from aislemap_app.engines.remote import shares_data
    from aislemap_app.engines.replicas import KubernetesSettings

    if settings.section("kubernetes", KubernetesSettings).deployment:  # a driver, whose replicas may not be up yet
        return False
    with ExtractorClient(settings) as client:
        return not shares_data(settings, client)


def _summary(message: "runs_pb2.RunSummary") -> RunSummary:
    from aislemap.rpc.messages import from_message

    # Maps arrive in no order.
    summary = from_message(message, RunSummary)
    outcomes = dict.fromkeys(OUTCOME_NAMES, 0) | summary.outcomes
    return msgspec.structs.replace(summary, outcomes=outcomes, stores=dict(sorted(summary.stores.items())))
