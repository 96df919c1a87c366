"""Builds the labeler: embedded, on HBase, or as a client."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from aislemap.ports.labeler import Labeler
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.hbase import open_hbase

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs
    from aislemap_app.workflows.catalog import ImportSummary


def embedded_labeler(settings: Settings) -> Labeler:
    if hbase := open_hbase(settings):
        from labeler_svc.hbase import HBaseLabeler

        return HBaseLabeler(hbase, settings.folder("locks") / "labeler")
    from labeler_svc.embedded import EmbeddedLabeler

    return EmbeddedLabeler(settings.folder("catalog"))


def open_labeler(settings: Settings) -> Labeler:
    if settings.endpoint("labeler"):
        from aislemap.client.labeler import LabelerClient

        return LabelerClient(settings)
    return embedded_labeler(settings)


def import_items(settings: Settings, batches: Iterable[pl.DataFrame], base: str, progress: Progress) -> "ImportSummary":
    """The import runs where the labeler does, beside the store rules and the records that wait."""
    from aislemap_app.workflows.catalog import ImportSummary, ingest

    if not settings.endpoint("labeler"):
        return ingest(settings, lambda: batches, base, progress)
    from aislemap.client.labeler import LabelerClient
    from aislemap.rpc.messages import from_message

    with LabelerClient(settings) as client:
        return from_message(client.import_items(batches, base, progress), ImportSummary)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from aislemap.rpc.roots import Roots
    from labeler_svc.server import LabelerServer

    ingest = partial(import_items, settings)
    return [LabelerServer(embedded_labeler(settings), ingest, jobs, Roots(settings), settings.folder("scratch"))]
