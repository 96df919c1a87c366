"""Says what each host is. Sensitive lists come first, then the user's entries, the starter list, and the name."""

from functools import cache
from pathlib import Path

import polars as pl

from aislemap.formats.domain_search import Lineages, sites_of
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import VERDICT
from aislemap.sites.names import host_names
from aislemap.storage.parquet import scan_parquet

STARTER_FILE = Path(__file__).with_name("starter.parquet")
"""Sorted `domain`, its `category` or null, and `third_party`: whether other sites' pages load from it."""

STARTER_FORMAT = 1
_LABEL = ("label_id", "label", "taxonomy_version", VERDICT)


@cache
def starter_sites() -> pl.DataFrame:
    return scan_parquet(STARTER_FILE, STARTER_FORMAT).collect()


def starter_categories() -> list[str]:
    return sorted({*starter_sites()["category"].unique().drop_nulls(), *host_names().categories})


class Directory:
    def __init__(self, own: pl.DataFrame, starter_labels: pl.DataFrame, sensitivity: Sensitivity) -> None:
        """The tables are those of the port SiteLabels."""
        self._own, self._sensitivity = own, sensitivity
        self._starter_labels = starter_labels.select("category", *_LABEL)

    def resolve(self, hosts: pl.Series) -> pl.DataFrame:
        """For each lower-case host: `domain`, `category` and its label, `source`, `sensitive` and `third_party`.

        Where nothing gives it a category, `domain` is its registered name.
        """
        lineages, starter = Lineages(hosts), starter_sites()
        own = self._own.select(
            pl.col("domain", "category", *_LABEL).gather(lineages.longest_among(self._own["domain"]))
        )
        listed = starter.select(pl.all().gather(lineages.longest_among(starter["domain"])))
        sites = sites_of(hosts)
        named = host_names().read(sites)

        is_own, is_listed = pl.lit(own["domain"].is_not_null()), pl.lit(listed["domain"].is_not_null())
        # An entry for google.com says nothing of fonts.google.com, which the starter list knows better.
        lies_deeper = (listed["domain"].str.len_bytes() > own["domain"].str.len_bytes()) & listed["third_party"]
        is_own &= ~pl.lit(lies_deeper.fill_null(False))
        source = pl.when(is_own).then(pl.lit("own")).when(is_listed).then(pl.lit("starter"))
        found = pl.select(
            domain=pl.when(is_own).then(own["domain"]).when(is_listed).then(listed["domain"]).otherwise(sites),
            category=pl.when(is_own)
            .then(own["category"])
            .when(is_listed)
            .then(listed["category"].cast(pl.String))
            .otherwise(named["category"]),
            source=source.when(named["category"].is_not_null()).then(pl.lit("name")),
            third_party=listed["third_party"].fill_null(False),
            by_name=~is_own & ~is_listed & named["sensitive"] & ~self._sensitivity.is_cleared(lineages),
        )
        found = found.join(self._starter_labels, "category", "left", maintain_order="left").with_columns(
            pl.when(pl.col("source") == "own").then(own[name]).otherwise(name).alias(name) for name in _LABEL
        )
        by_list = self._sensitivity.topics_of_hosts(lineages) != ""
        sensitive = pl.col("by_name") | by_list | (pl.col(VERDICT).fill_null("") != "")
        return found.with_columns(sensitive=sensitive).drop("by_name")
