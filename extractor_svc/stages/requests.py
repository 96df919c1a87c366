"""Stages that judge the request itself: where it went, and whether a person saw its answer."""

import polars as pl

from extractor_svc.crawlers import are_crawlers
from extractor_svc.extractor import NO_STORE
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment

_REFUSALS = [401, 403, 407, 451]
_REDIRECTS = [301, 302, 303, 307, 308]
_NO_ANSWER, _FIRST_ERROR = 0, 400


def hosts(batch: Batch, environment: Environment) -> None:
    codes, extractor = batch["code"].to_numpy(), environment.extractor
    stores = extractor.store_of_code[codes]
    batch.set(store_number=pl.Series(stores))
    if not environment.visits:
        batch.end(Outcome.OTHER_SITE, (stores == NO_STORE) & ~extractor.sensitive_code[codes])


def views(batch: Batch, environment: Environment) -> None:
    batch.end(Outcome.DENIED, batch["denied"] | _has_status(batch, _REFUSALS))
    batch.end(Outcome.FAILED, ((batch["status"] == _NO_ANSWER) | (batch["status"] >= _FIRST_ERROR)).fill_null(False))
    batch.end(Outcome.HEAD_OR_OPTIONS, (batch["method"] == "HEAD") | (batch["method"] == "OPTIONS"))
    batch.end(Outcome.CRAWLER, are_crawlers(batch["agent"]))
    batch.drop("denied", "method", "agent")


def redirects(batch: Batch, environment: Environment) -> None:
    """On a network the redirect to HTTPS is all that shows of a view; and a cart answers success with one."""
    if environment.own_site:
        batch.end(Outcome.REDIRECTED, _has_status(batch, _REDIRECTS) & (batch["kind"] != "cart").fill_null(False))
    batch.drop("status")


def _has_status(batch: Batch, statuses: list[int]) -> pl.Series:
    return batch["status"].is_in(statuses).fill_null(False)
