"""Builds the labeler: in this process, on files or HBase, or as a client."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aislemap.ports.labeler import Labeler
from aislemap.ports.taxonomy import PathLabel
from aislemap.settings import Settings
from aislemap.storage.hbase import open_hbase

if TYPE_CHECKING:
    from labeler_svc.embedded import EmbeddedLabeler


def embedded_labeler(settings: Settings) -> "EmbeddedLabeler":
    from labeler_svc.embedded import EmbeddedLabeler
    from labeler_svc.storage import FileStorage

    if hbase := open_hbase(settings):
        from labeler_svc.hbase import HBaseStorage

        return EmbeddedLabeler(settings, HBaseStorage(settings, hbase))
    return EmbeddedLabeler(settings, FileStorage(settings))


def open_labeler(settings: Settings) -> Labeler:
    if settings.endpoint("labeler"):
        from aislemap.client.labeler import LabelerClient

        return LabelerClient(settings)
    return embedded_labeler(settings)


def relabel(settings: Settings, labels: Sequence[PathLabel]) -> int:
    """Counts the items that changed. Their stored events follow, where the labeler runs."""
    from aislemap_app.wiring.stored_events import follow_catalog

    labeler = open_labeler(settings)
    changed = labeler.relabel(labels)
    if not settings.endpoint("labeler"):
        follow_catalog(settings, labeler)
    return changed
