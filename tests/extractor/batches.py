"""Records as the reader gives them, put through a run's real stages."""

import os
from datetime import UTC, datetime, timedelta

import polars as pl

from aislemap.ports.extractor import LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap_app.wiring.labelling import started_labelling
from extractor_svc.layouts import load_layout
from extractor_svc.reading.batch import RECORD_SCHEMA
from extractor_svc.reading.urls import read_urls

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
PHONE_URL = "item.jd.com/100001.html"
_USUAL = {
    "url": PHONE_URL, "piece": 0, "unfinished": False, "subscriber": "ann", "is_address": False, "start": NOON,
    "end": None, "status": 200, "method": "GET", "agent": "", "bytes": None, "denied": False,
    "redirected": False,
}  # fmt: skip


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def stages(settings, consent="all", since=None, layout="squid", **options):
    options = LabelOptions(ConsentSource(str(consent), since), **options)
    with started_labelling(settings, options, load_layout(layout), os.urandom(4).hex()) as started:
        started.await_consent()
        return started.stages


def batch_of(labelling, *records):
    """Each record is the fields in which it differs from a plain view of a phone."""
    rows = [_USUAL | record | {"line": line, "code": 0} for line, record in enumerate(records, 1)]
    batch = pl.DataFrame(rows, RECORD_SCHEMA)
    read = read_urls(batch["url"], labelling.hosts, keep_all=True)
    protocols = ["http" if "/" in url else "tls" for url in read["url"]]
    return batch.with_columns(read["url"], read["code"], protocol=pl.Series(protocols, dtype=RECORD_SCHEMA["protocol"]))


def through(labelling, *records):
    return in_batches(labelling, [batch_of(labelling, *records)])


def in_batches(labelling, batches):
    first, *others = labelling.label(batches)
    for labelled in others:
        first.counts.add(labelled.counts)
    assert sum(first.counts.outcomes.values()) == sum(map(len, batches))
    return first._replace(rows=pl.concat(each.rows for each in (first, *others)))


def outcomes(labelled):
    return {name: count for name, count in labelled.counts.outcomes.items() if count}
