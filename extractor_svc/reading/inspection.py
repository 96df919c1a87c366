"""Fits a layout to each file of a run."""

import polars as pl

from aislemap.errors import BadInputError
from extractor_svc import inspection
from extractor_svc.hosts import HostTable
from extractor_svc.layouts import Layout
from extractor_svc.probe import Fit


class OtherLogError(BadInputError):
    """The file is a sound log of a kind that holds no requests, such as Zeek's conn.log."""


class Inspector:
    def __init__(self, layout: Layout) -> None:
        self._inspector = inspection.Inspector(layout, HostTable(pl.Series(["example.com"])))

    def fitted(self, name: str, size: int) -> Fit | None:
        fit, sample = self._inspector.fitted(name, size)
        return fit if sample else None
