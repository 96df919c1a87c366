"""Lets stored visits to sites follow a change of their category, or of its label."""

from collections.abc import Iterable

import polars as pl

from aislemap.ports.sites import category_table
from aislemap.ports.taxonomy import PathLabel
from aislemap.privacy.sensitive import current_sensitivity
from aislemap.settings import Settings
from aislemap.sites.directory import Directory
from aislemap_app.wiring.stored_events import follow_sites
from taxonomy_svc.sites.domains import DomainStore
from taxonomy_svc.sites.verdicts import with_verdicts


def relabel_visits(settings: Settings, labels: Iterable[PathLabel]) -> None:
    """`labels` are of the sites' categories. A visit of any other category keeps its label."""
    table, store = with_verdicts(settings, category_table(labels)), DomainStore(settings)

    def look_up(domains: pl.Series) -> pl.DataFrame:
        own = store.covering(domains).join(table, "category", "left", maintain_order="left")
        found = Directory(own, table, current_sensitivity(settings)).resolve(domains)
        verdict = pl.col("sensitive").replace_strict({True: "site", False: ""}, return_dtype=pl.String)
        return found.select("label_id", "label", "taxonomy_version", verdict)

    follow_sites(settings, look_up)
