"""The stage that gives visits their site's label."""

import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.privacy.withholding import VERDICT
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment


def sites(batch: Batch, environment: Environment) -> None:
    if not environment.visits:
        return
    from extractor_svc.unknown_hosts import tally

    rows = batch["kind"].is_null().arg_true()
    records = batch.rows.select("subscriber", "start", "url", "protocol", "bytes")[rows]
    judged = environment.visits.judge(records)
    batch.counts.unknown_hosts = tally(records, judged)
    fates = judged["fate"].clear(batch.rows.height).scatter(rows, judged["fate"])
    found = judged.select(*LABEL_SCHEMA, pl.lit("").alias(VERDICT), row=rows, store="domain", kind=pl.lit("site"))
    batch.fill(found.filter(judged["fate"] == "visit"))
    is_sensitive = fates.eq_missing("sensitive")
    batch.end(Outcome.SENSITIVE, is_sensitive)
    batch.end(Outcome.BACKGROUND, fates.filter(~is_sensitive).eq_missing("background"))
