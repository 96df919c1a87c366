"""The stage that gives visits their site's label."""

import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.privacy.withholding import VERDICT
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment

JUDGED_BY = ("line", "subscriber", "start", "url", "protocol", "bytes")


def sites(batch: Batch, environment: Environment) -> None:
    if not (browsing := environment.browsing):
        return
    batch.resume(browsing.waiting)
    # An item's page is not the site's event, but it tells what its neighbours in time are.
    judged, waits = browsing.judge(batch.select(*JUDGED_BY))
    is_open = ~waits & batch.is_null("kind").to_numpy()
    is_visit, is_sensitive, is_background, is_unknown = (is_open & mask for mask in judged.masks())
    hosts = judged.hosts["host"].gather(judged.places.compress(is_unknown))
    browsing.unknown_hosts.add(hosts.to_frame().with_columns(who=judged.traces.who.compress(is_unknown)))
    if browsing.has_ended:
        batch.counts.unknown_hosts = browsing.unknown_hosts.tallies()
    labels = judged.hosts.select(*LABEL_SCHEMA, pl.lit("").alias(VERDICT), store="domain", kind=pl.lit("site"))
    batch.pick(labels, (judged.places + 1) * is_visit - 1)
    browsing.waiting = batch.postpone(waits)
    batch.end_each({Outcome.SENSITIVE: is_sensitive[~waits], Outcome.BACKGROUND: is_background[~waits]})
