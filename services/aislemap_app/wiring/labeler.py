"""Builds the labeler: embedded, on HBase, or as a client."""

from aislemap.hbase import open_hbase
from aislemap.ports.labeler import Labeler
from aislemap.settings import Settings


def embedded_labeler(settings: Settings) -> Labeler:
    if hbase := open_hbase(settings):
        from labeler_svc.hbase import HBaseLabeler

        return HBaseLabeler(hbase, settings.folder("locks") / "labeler")
    from labeler_svc.embedded import EmbeddedLabeler

    return EmbeddedLabeler(settings.folder("catalog"))


def open_labeler(settings: Settings) -> Labeler:
    return embedded_labeler(settings)
