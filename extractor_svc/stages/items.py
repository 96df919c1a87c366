"""Stages that find what a record is about, and its label."""

import numpy as np
import polars as pl

from aislemap.privacy.withholding import withheld
from extractor_svc import item_labels
from extractor_svc.extractor import NO_STORE
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import FOUND, Batch
from extractor_svc.stages.environment import Environment

_NOTHING_FOUND = pl.DataFrame(schema={"row": pl.UInt32(), "store": pl.String(), **FOUND})


def sensitive_hosts(batch: Batch, environment: Environment) -> None:
    batch.count_by_store("records", environment.extractor.store_names)
    batch.end(Outcome.SENSITIVE, environment.extractor.sensitive_code[batch["code"].to_numpy()])
    batch.drop("code")


def items(batch: Batch, environment: Environment) -> None:
    """Items by their store's rules or links, each with what the catalogue knows of it."""
    numbers, found = batch["store_number"].to_numpy(), [_NOTHING_FOUND]
    for number in np.flatnonzero(np.bincount(numbers + 1)[1:]).tolist():
        rows = pl.Series(np.flatnonzero(numbers == number), dtype=pl.UInt32)
        store, urls = environment.extractor.stores[number], batch["url"].gather(rows)
        if store.by_link:
            named = item_labels.linked_items(environment.labeler, store, urls)
        else:
            named = environment.extractor.items(number, urls)
            named = named.hstack(environment.labeler.look_up(store.name, named["item_id"]))
        found.append(named.with_columns(row=rows.gather(named["row"]), store=pl.lit(store.name)))
    batch.fill(pl.concat(found, how="diagonal"))


def pages(batch: Batch, environment: Environment) -> None:
    """Ends the records for which neither an item nor a site was found."""
    is_unnamed, names = batch["kind"].is_null(), environment.extractor.store_names
    is_elsewhere = is_unnamed & (batch["store_number"] == NO_STORE)
    is_host_only = is_unnamed & ~is_elsewhere & ~batch["url"].str.contains("/", literal=True)
    batch.count_by_store("host_only", names, is_host_only)
    batch.count_by_store("query_stripped", names, is_unnamed & batch["url"].str.ends_with("?"))
    batch.drop("url", "protocol", "bytes")
    batch.end(Outcome.OTHER_SITE, is_elsewhere)
    batch.end(Outcome.STORE_HOST_ONLY, is_host_only.filter(~is_elsewhere))
    batch.end(Outcome.STORE_PAGE, batch["kind"].is_null())


def sensitive_items(batch: Batch, environment: Environment) -> None:
    """By the verdicts that were stored with the labels: nothing is judged here."""
    batch.count_by_store("items", environment.extractor.store_names, batch["item_id"].is_not_null())
    batch.end(Outcome.SENSITIVE, withheld(batch.rows, environment.sensitivity))
    batch.count_by_store("missing", environment.extractor.store_names, batch["label_id"].is_null())
