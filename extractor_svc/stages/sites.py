"""The stage that gives visits their site's label."""

import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.privacy.withholding import VERDICT
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment
from extractor_svc.unknown_hosts import tally


def sites(batch: Batch, environment: Environment) -> None:
    if not environment.visits:
        return
    # An item's page is not the site's event, but it tells what its neighbours in time are.
    records, is_unnamed = batch.select("subscriber", "start", "url", "bytes"), batch.is_null("kind")
    judged = environment.visits.judge(records)
    judged = judged.with_columns(fate=pl.when(is_unnamed).then("fate"))
    batch.counts.unknown_hosts = tally(records, judged)
    is_sensitive, is_background = (judged["fate"].eq_missing(fate) for fate in ("sensitive", "background"))
    batch.end_each({Outcome.SENSITIVE: is_sensitive, Outcome.BACKGROUND: is_background})
    rows = (~is_sensitive & ~is_background).cum_sum() - 1
    visits = judged.with_columns(row=rows).filter(fate="visit")
    batch.fill(visits.select("row", *LABEL_SCHEMA, pl.lit("").alias(VERDICT), store="domain", kind=pl.lit("site")))
