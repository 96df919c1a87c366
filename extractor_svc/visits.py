"""Tells a visit to a site from the requests that a page or an app fires by itself."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.formats.hosts import hosts_of
from aislemap.ordering import Integers
from aislemap.ports.sites import NONE, SiteLabels
from aislemap.privacy.sensitive import Sensitivity
from aislemap.sites.directory import Directory
from aislemap.sites.names import host_names
from extractor_svc.distinct import Decisions
from extractor_svc.page_loads import Mask, Traces, are_embedded

FATE = pl.Enum(["visit", "sensitive", "background", "unknown"])
VISIT, SENSITIVE, BACKGROUND, UNKNOWN = range(4)

MIN_VISIT_BYTES = 1_000  # under any page; what is smaller is a keep-alive or a beacon
_ASSET_SUFFIX = "m?js|css|json|xml|txt|ico|png|jpe?g|gif|webp|avif|svg|woff2?|ttf|mp[34]|m3u8|ts|cr[lt]"
_ASSET = rf"(?i)^[^?]*/[^?]*\.(?:{_ASSET_SUFFIX})(?:\?|$)"
_REMEMBERED_HOSTS = 500_000
_ADDRESS = r"^[^.]*$|^[\d.]+$|^\[|\.(?:arpa|local|lan|internal)$"
_DESCRIPTION = ("host", "domain", "category", "label_id", "label", "taxonomy_version")


class Judged(NamedTuple):
    fates: Integers  # of each record, as positions in FATE
    traces: Traces
    hosts: pl.DataFrame  # `host`, `domain`, and the category with its label
    places: Integers  # of each record's host among those

    def masks(self) -> list[Mask]:
        """For each fate."""
        return [self.fates == fate for fate in range(len(FATE.categories))]

    def table(self) -> pl.DataFrame:
        fates = pl.Series("fate", FATE.categories, FATE).gather(self.fates)
        return self.hosts.select(_DESCRIPTION)[self.places].with_columns(fates)


class Visits:
    """Threads may share it."""

    def __init__(self, sites: SiteLabels, sensitivity: Sensitivity) -> None:
        own, starter_labels = sites.site_labels(), sites.starter_labels()
        self._directory = Directory(own, starter_labels, sensitivity)
        self._hosts = Decisions(self._resolved, _REMEMBERED_HOSTS)
        self.fingerprint = hashlib.sha256(own.select("domain", "category").write_csv().encode()).hexdigest()[:16]

    def judge(self, records: pl.DataFrame, before: Sequence[Traces] = (), after: Sequence[Traces] = ()) -> Judged:
        """For rows of `subscriber`, `start`, `url`, and maybe `protocol` and `bytes`, between those others in a log."""
        authorities, is_asset = _split(records)
        hosts, numbers = self._hosts.of(authorities)
        places = numbers.astype(np.intp)
        site, never, third_party, front, fates = (
            hosts[name].to_numpy().take(places) for name in ("site", "never", "third_party", "front", "fate")
        )
        milliseconds = records["start"].cast(pl.Int64).to_numpy() // 1000
        traces = Traces(
            records["subscriber"].hash().to_numpy(), milliseconds, site, never | is_asset, third_party, front
        )
        background = traces.fires_itself | are_embedded(traces, before, after)
        if "bytes" in records.columns and records["bytes"].count():
            background |= (records["bytes"] < MIN_VISIT_BYTES).fill_null(False).to_numpy()
        np.putmask(fates, background & (fates != SENSITIVE), BACKGROUND)
        return Judged(fates, traces, hosts, places)

    def _resolved(self, authorities: pl.Series) -> pl.DataFrame:
        hosts = hosts_of(pl.Series(authorities.to_list(), dtype=pl.String)).fill_null("")  # a copy outlasts the batch
        known = self._directory.resolve(hosts).with_columns(host=hosts)
        known = known.hstack(host_names().roles(hosts, known["domain"]))
        is_service = pl.col("third_party") | pl.col("domain").str.contains("cdn|static")
        is_no_site = (is_service & pl.col("category").is_null()) | pl.col("category").eq_missing(NONE)
        fate = pl.when("sensitive").then(SENSITIVE).when(pl.col("label_id").is_null()).then(UNKNOWN).otherwise(VISIT)
        return known.select(
            *(*_DESCRIPTION, "third_party", "front"),
            never=is_no_site | pl.col("machinery") | pl.col("host").str.contains(_ADDRESS),
            fate=fate.cast(pl.UInt8),
            site=pl.col("domain").hash(),
        )


def _split(records: pl.DataFrame) -> tuple[pl.Series, Mask]:
    """What stands before each path, and whether the path is that of a script, an image or the like."""
    urls = records["url"]
    if "protocol" in records.columns and not (records["protocol"] == "http").any():
        return urls, np.zeros(len(urls), bool)
    return urls.str.split_exact("/", 0).struct[0], urls.str.contains(_ASSET).to_numpy()
