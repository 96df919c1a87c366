"""Shows how a log's first records are read. It stores nothing, and so needs no consent."""

from typing import TYPE_CHECKING

import polars as pl

from aislemap.ports.extractor import UrlExtractor
from aislemap.privacy.identifiers import canonical_ids
from extractor_svc.hosts import HostTable
from extractor_svc.layouts import Layout
from extractor_svc.reading.preview import preview
from extractor_svc.stages.requests import why_no_view

if TYPE_CHECKING:
    from extractor_svc.leases.holders import Holders

RECORDS_A_FILE = 20


def first_records(path: str, layout: Layout, extractor: UrlExtractor, holders: "Holders | None") -> pl.DataFrame:
    """`note` says why a record can be no event, whoever consented."""
    records = preview(path, layout, HostTable(), RECORDS_A_FILE)
    subscribers = canonical_ids(records["subscriber"].fill_null(""))
    is_leased = records["is_address"].fill_null(False) & bool(holders)
    if holders and len(rows := is_leased.arg_true()):
        subscribers = subscribers.scatter(rows, holders.at(subscribers.gather(rows), records["start"].gather(rows)))
    reasons = why_no_view(records.with_columns(pl.col("agent").fill_null("")))
    note = pl.coalesce(
        pl.col("problem").replace("", None),
        *(pl.when(which).then(pl.lit(outcome.name.lower())) for outcome, which in reasons.items()),
        pl.when(subscribers.is_null()).then(pl.lit("no_holder")).when(subscribers == "").then(pl.lit("no subscriber")),
    )
    found = extractor.extract(records["url"].fill_null("").to_list())
    return records.select(
        pl.lit(path).alias("file"),
        "line",
        subscribers.alias("subscriber"),
        pl.col("start").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"),
        *("method", "status", "url"),
        store=found["store"],
        item_ids=found["item_ids"].list.join(","),
        note=note,
    )
