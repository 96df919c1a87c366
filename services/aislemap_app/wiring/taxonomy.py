"""Wires the taxonomy to the sensitive rules, the labeler and the event log."""

import time
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from aislemap.ports.taxonomy import SITES_STORE, PathLabel, TaxonomyService
from aislemap.settings import Settings
from taxonomy_svc.archive import Archive
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.service import EmbeddedTaxonomy, Neighbours

if TYPE_CHECKING:
    from aislemap.rpc.jobs import Jobs

_TRAFFIC_SECONDS = 600  # counting reads every event, and the counts only order the review queue


def open_taxonomy(settings: Settings) -> TaxonomyService:
    if settings.endpoint("taxonomy"):
        from aislemap.client.taxonomy import TaxonomyClient

        return TaxonomyClient(settings)
    return embedded_taxonomy(settings)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from taxonomy_svc.server import TaxonomyServer

    return [TaxonomyServer(embedded_taxonomy(settings), jobs)]


def embedded_taxonomy(settings: Settings) -> EmbeddedTaxonomy:
    traffic_in_period = lru_cache(maxsize=1)(lambda _: _traffic(settings))
    neighbours = Neighbours(
        partial(_are_sensitive, settings),
        partial(_relabel, settings),
        lambda: traffic_in_period(time.monotonic() // _TRAFFIC_SECONDS),
    )
    options = settings.section("taxonomy", TaxonomySettings)
    return EmbeddedTaxonomy(Archive(settings), settings.folder("taxonomy"), options, neighbours)


def _are_sensitive(settings: Settings, paths: list[str]) -> list[bool]:
    import polars as pl

    from aislemap.privacy.sensitive import current_sensitivity

    return (current_sensitivity(settings).topics_of_paths(pl.Series(paths, dtype=pl.String)) != "").to_list()


def _relabel(settings: Settings, labels: list[PathLabel]) -> int:
    """The labeler has its items' events follow them. A visit to a site is no item, so it is relabelled here."""
    from aislemap_app.wiring import labeler, site_events

    if of_sites := [label for label in labels if label.store == SITES_STORE]:
        site_events.relabel_visits(settings, of_sites)
    of_items = [label for label in labels if label.store != SITES_STORE]
    return labeler.relabel(settings, of_items) if of_items else 0


def _traffic(settings: Settings) -> dict[tuple[str, str], int]:
    import polars as pl

    from aislemap.storage.events import EventLog

    store = pl.when(pl.col("kind") == "site").then(pl.lit(SITES_STORE)).otherwise("store").alias("store")
    counts = EventLog(settings).scan().group_by(store, "label_id").len().collect(engine="streaming")
    return {(store, label_id): events for store, label_id, events in counts.iter_rows()}
