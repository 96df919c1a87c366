"""Stages that judge the request itself: where it went, and whether a person saw its answer."""

import polars as pl

from extractor_svc.crawlers import are_crawlers
from extractor_svc.extractor import NO_STORE
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment

_REFUSALS = [401, 403, 407, 451]
_OF_THE_ANSWER = ("denied", "status", "method", "agent")
_NO_ANSWER, _FIRST_ERROR = 0, 400


def hosts(batch: Batch, environment: Environment) -> None:
    codes, extractor = batch["code"].to_numpy(), environment.extractor
    stores = extractor.store_of_code[codes]
    batch.set(store_number=pl.Series(stores))
    if not environment.visits:
        batch.end(Outcome.OTHER_SITE, (stores == NO_STORE) & ~extractor.sensitive_code[codes])


def views(batch: Batch, environment: Environment) -> None:
    reasons = why_no_view(batch.select(*_OF_THE_ANSWER))
    batch.drop(*_OF_THE_ANSWER)
    batch.end_each(reasons)


def why_no_view(records: pl.DataFrame) -> dict[Outcome, pl.Series]:
    """Of several that hold for a record, the first is its outcome."""
    reasons = {Outcome.DENIED: records["denied"]}
    if (status := records["status"]).count():
        reasons[Outcome.DENIED] |= status.is_in(_REFUSALS).fill_null(False)
        reasons[Outcome.FAILED] = ((status == _NO_ANSWER) | (status >= _FIRST_ERROR)).fill_null(False)
    if "method" in records:
        reasons[Outcome.HEAD_OR_OPTIONS] = (records["method"] == "HEAD") | (records["method"] == "OPTIONS")
    if "agent" in records:
        reasons[Outcome.CRAWLER] = are_crawlers(records["agent"])
    return reasons


def redirects(batch: Batch, environment: Environment) -> None:
    """On a network the redirect to HTTPS is all that shows of a view; and a cart answers success with one."""
    if batch["redirected"].any():
        batch.end(Outcome.REDIRECTED, (batch["redirected"] & (batch["kind"] != "cart")).fill_null(False))
    batch.drop("redirected")
