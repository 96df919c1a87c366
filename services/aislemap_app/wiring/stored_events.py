"""Lets stored events follow a change of the catalogue, or of the sites' categories."""

from collections.abc import Callable

import polars as pl

from aislemap.ports.labeler import Labeler
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.workflows.label.waiting import settle_locked


def follow_catalog(settings: Settings, labeler: Labeler, only_added_since: str = "") -> int:
    log = EventLog(settings)
    with log.writer():
        return settle_locked(settings, log, labeler)


def follow_sites(settings: Settings, look_up: Callable[[pl.Series], pl.DataFrame]) -> None:
    pass
