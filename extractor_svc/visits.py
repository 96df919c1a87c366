"""Tells a visit to a site from the requests that a page or an app fires by itself, and counts each visit once."""

import hashlib
from collections.abc import Mapping
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aislemap.formats.hosts import hosts_of
from aislemap.ports.sites import NONE, SiteLabels
from aislemap.privacy.sensitive import Sensitivity
from aislemap.sites.directory import Directory
from aislemap.sites.names import host_names

FATE = pl.Enum(["visit", "sensitive", "background", "unknown"])
VISIT_GAP = timedelta(minutes=30)
"""A longer silence between two records of a site starts a new visit."""

MIN_VISIT_BYTES = 1_000  # under any page; what is smaller is a keep-alive or a beacon
_FRONT_WINDOW_MS, _LOAD_WINDOW_MS = 1_000, 5_000
_MIN_BEATS, _MIN_BEATING, _BEAT_JITTER = 6, timedelta(hours=1), 0.1
_ASSET_SUFFIX = "m?js|css|json|xml|txt|ico|png|jpe?g|gif|webp|avif|svg|woff2?|ttf|mp[34]|m3u8|ts|cr[lt]"
_ASSET = rf"(?i)^[^?]*/[^?]*\.(?:{_ASSET_SUFFIX})(?:\?|$)"
_REMEMBERED_HOSTS = 500_000
_ADDRESS = r"^[^.]*$|^[\d.]+$|^\[|\.(?:arpa|local|lan|internal)$"

_Mask = NDArray[np.bool_]


class Visits:
    def __init__(self, sites: SiteLabels, sensitivity: Sensitivity) -> None:
        own, starter_labels = sites.site_labels(), sites.starter_labels()
        self._directory = Directory(own, starter_labels, sensitivity)
        self._known = self._resolved(pl.Series("host", [""]))
        self.fingerprint = hashlib.sha256(own.select("domain", "category").write_csv().encode()).hexdigest()[:16]

    def judge(self, records: pl.DataFrame) -> pl.DataFrame:
        """`fate`, `host`, `domain` and the label of each row of `subscriber`, `start`, `url` and maybe `bytes`."""
        urls = records["url"].to_frame("url")
        distinct = urls.unique()
        places = urls.join(distinct.with_row_index(), "url", "left", maintain_order="left")["index"]
        known = self._described(distinct["url"])
        found = known.select("fires_itself", "third_party", "front", site=pl.col("domain").hash())[places]
        fires_itself = found["fires_itself"].to_numpy()
        background = fires_itself | _is_embedded(records, found)
        if "bytes" in records.columns:
            background |= (records["bytes"] < MIN_VISIT_BYTES).fill_null(False).to_numpy()
        fate = (
            pl.when("sensitive")
            .then(pl.lit("sensitive", FATE))
            .when(pl.Series(background))
            .then(pl.lit("background", FATE))
            .when(pl.col("label_id").is_null())
            .then(pl.lit("unknown", FATE))
            .otherwise(pl.lit("visit", FATE))
        )
        kept = ("host", "domain", "category", "label_id", "label", "taxonomy_version")
        return known.select("sensitive", *kept)[places].select(fate.alias("fate"), *kept)

    def _described(self, urls: pl.Series) -> pl.DataFrame:
        hosts = hosts_of(urls.str.split_exact("/", 0).struct[0])  # several times as fast as from whole URLs
        of_url = hosts.fill_null("").to_frame("host").with_columns(asset=urls.str.contains(_ASSET))
        known = self._known if self._known.height < _REMEMBERED_HOSTS else self._known.clear()
        if len(new := of_url.select("host").unique().join(known, "host", "anti")["host"]):
            self._known = known = pl.concat([known, self._resolved(new)], rechunk=True)
        described = of_url.join(known, "host", "left", maintain_order="left")
        return described.with_columns(fires_itself=pl.col("never") | pl.col("asset"))

    def _resolved(self, hosts: pl.Series) -> pl.DataFrame:
        known = self._directory.resolve(hosts).with_columns(host=hosts)
        known = known.hstack(host_names().roles(hosts, known["domain"]))
        is_service = pl.col("third_party") | pl.col("domain").str.contains("cdn|static")
        is_no_site = (is_service & pl.col("category").is_null()) | pl.col("category").eq_missing(NONE)
        return known.with_columns(never=is_no_site | pl.col("machinery") | pl.col("host").str.contains(_ADDRESS))


def _is_embedded(records: pl.DataFrame, found: pl.DataFrame) -> _Mask:
    """Marks the records that follow another site's so closely that its page must have loaded them.

    Pages seldom load from a shop's front door, and apps chatter all day, so that takes the strongest signs.
    """
    rows = found.with_columns(who=records["subscriber"].hash(), time=records["start"].dt.epoch("ms").fill_null(0))
    rows = rows.with_row_index("row").sort("who", "time", maintain_order=True)
    fires_itself, third_party, front = (rows[name].to_numpy() for name in ("fires_itself", "third_party", "front"))
    who, site, at = rows["who"].to_numpy(), rows["site"].to_numpy(), np.arange(rows.height)

    # One clock for all subscribers, with a gap between them that no window spans.
    steps = np.diff(rows["time"].to_numpy(), prepend=0)
    steps[who != np.roll(who, 1)] = 2 * _LOAD_WINDOW_MS
    clock = steps.cumsum()
    is_strict = front & ~third_party
    window = np.where(is_strict, _FRONT_WINDOW_MS, _LOAD_WINDOW_MS)
    opens, closes = clock.searchsorted(clock - window, "right"), clock.searchsorted(clock + window)
    own_run = np.maximum(opens, np.maximum.accumulate(np.where(site != np.roll(site, 1), at, 0)))

    fired = np.concatenate([[0], fires_itself.cumsum()])
    others_before, fired_before = own_run - opens, fired[own_run] - fired[opens]
    amid_load = third_party | (fired[closes] > fired[opens])
    embedded = np.empty(rows.height, bool)
    embedded[rows["row"].to_numpy()] = amid_load & (others_before > (is_strict & (fired_before > 0)))
    return embedded


def repeats(events: pl.DataFrame, earlier: pl.DataFrame, store_of_domain: Mapping[str, str]) -> pl.Series:
    """Marks the site events that open no visit of their own. `events` holds all new rows of its subscribers.

    A visit that an `earlier` event or an item's event already shows needs no other, and a steady beat is an app's.
    """
    is_site = pl.col("kind") == "site"
    site = pl.when(is_site).then(pl.col("store").replace(store_of_domain)).otherwise("store")
    columns = pl.col("subscriber"), site.alias("site"), pl.col("start")
    rows = pl.concat(
        [
            events.select(*columns, row=pl.int_range(pl.len(), dtype=pl.UInt32), shown=~is_site),
            earlier.select(*columns, row=pl.lit(None, pl.UInt32), shown=True),
        ]
    ).sort(pl.struct("subscriber", "site").hash(), "start", "row")
    gap = pl.col("start").diff()
    is_other = (pl.col("subscriber") != pl.col("subscriber").shift()) | (pl.col("site") != pl.col("site").shift())
    opens = (is_other | (gap > VISIT_GAP)).fill_null(True)
    seconds = gap.dt.total_seconds()
    rows = rows.with_columns(
        visit=opens.cum_sum(), beat=pl.when(~opens & (seconds * 1000 > _LOAD_WINDOW_MS)).then(seconds)
    )
    beat = pl.col("beat")
    visits = rows.group_by("visit").agg(
        pl.col("row").first(), pl.col("shown").any(), beats=beat.count(), pace=beat.mean(), jitter=beat.std()
    )
    is_steady = (
        (pl.col("beats") >= _MIN_BEATS)
        & (pl.col("beats") * pl.col("pace") >= _MIN_BEATING.total_seconds())
        & (pl.col("jitter") <= _BEAT_JITTER * pl.col("pace"))
    )
    firsts = visits.filter(~pl.col("shown") & ~is_steady)["row"]
    return events.select(is_site).to_series().scatter(firsts, False)
