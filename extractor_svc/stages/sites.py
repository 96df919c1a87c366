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
    records, is_unnamed = batch.rows.select("subscriber", "start", "url", "bytes"), batch["kind"].is_null()
    judged = environment.visits.judge(records)
    judged = judged.with_columns(fate=pl.when(is_unnamed).then("fate"))
    batch.counts.unknown_hosts = tally(records, judged)
    visits = judged.with_row_index("row").filter(fate="visit")
    batch.fill(visits.select("row", *LABEL_SCHEMA, pl.lit("").alias(VERDICT), store="domain", kind=pl.lit("site")))
    fates = judged["fate"]
    batch.end_each(
        {Outcome.SENSITIVE: fates.eq_missing("sensitive"), Outcome.BACKGROUND: fates.eq_missing("background")}
    )
