"""Lets stored events follow a change of the catalogue, or of the sites' categories."""

from collections.abc import Callable

import polars as pl

from aislemap.ports.labeler import Labeler
from aislemap.privacy.sensitive import current_sensitivity
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.workflows.label import corrections


def follow_catalog(settings: Settings, labeler: Labeler, only_added_since: str = "") -> int:
    """Counts the waiting records that became events. See `corrections.follow_catalog`."""
    log = EventLog(settings)
    if labeler.revision() == log.state["catalogue"]:
        return 0
    with log.writer("the relabelling of events"):
        return follow_catalog_locked(settings, log, labeler, only_added_since)


def follow_catalog_locked(settings: Settings, log: EventLog, labeler: Labeler, only_added_since: str = "") -> int:
    def relabel_actions() -> None:
        from profile_svc.relabelling import relabel_actions

        relabel_actions(settings, log.ledger, labeler.look_up)

    return corrections.follow_catalog(log, labeler, current_sensitivity(settings), relabel_actions, only_added_since)


def follow_sites(settings: Settings, look_up: Callable[[pl.Series], pl.DataFrame]) -> None:
    log = EventLog(settings)
    with log.writer("the relabelling of events"):
        corrections.follow_sites(log, look_up, current_sensitivity(settings))
