"""Stages that find what a record is about, and its label."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from aislemap.privacy.withholding import VERDICT, withheld
from extractor_svc import item_labels
from extractor_svc.extractor import NO_STORE
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import FOUND, Batch
from extractor_svc.stages.environment import Environment

Finder = Callable[[Environment, int, pl.Series], pl.DataFrame]
"""Takes a store's number and the positions of its rows; gives `row`, counted among those, and columns of FOUND."""

_NOTHING_FOUND = pl.DataFrame(schema={"row": pl.UInt32(), "store": pl.String(), **FOUND})


def sensitive_hosts(batch: Batch, environment: Environment) -> None:
    batch.count_by_store("records", environment.extractor.store_names)
    batch.end(Outcome.SENSITIVE, environment.extractor.sensitive_code[batch["code"].to_numpy()])
    batch.drop("code")


def items(batch: Batch, environment: Environment) -> None:
    """Items by their store's rules or links, each with what the catalogue knows of it."""
    batch.fill(by_store(batch, environment, partial(in_urls, batch["url"])))


def by_store(batch: Batch, environment: Environment, find: Finder, which: pl.Series | None = None) -> pl.DataFrame:
    """All that `find` finds in each store's rows, for `Batch.fill`."""
    numbers = (batch["store_number"] if which is None else batch["store_number"].set(~which, NO_STORE)).to_numpy()
    found = [_NOTHING_FOUND]
    for number in np.flatnonzero(np.bincount(numbers + 1)[1:]).tolist():
        rows = pl.Series(np.flatnonzero(numbers == number), dtype=pl.UInt32)
        named, store = find(environment, number, rows), environment.extractor.store_names[number]
        found.append(named.with_columns(row=rows.gather(named["row"]), store=pl.lit(store)))
    return pl.concat(found, how="diagonal").select(_NOTHING_FOUND.columns)


def in_urls(urls: pl.Series, environment: Environment, number: int, rows: pl.Series) -> pl.DataFrame:
    store = environment.extractor.stores[number]
    if store.by_link:
        linked = item_labels.linked_items(environment.labeler, store, urls.gather(rows))
        return item_labels.with_slugs_judged(linked, environment.sensitivity)
    named = environment.extractor.items(number, urls.gather(rows))
    return named.hstack(environment.labeler.look_up(store.name, named["item_id"]))


def pages(batch: Batch, environment: Environment) -> None:
    """Ends the records for which neither an item nor a site was found."""
    is_unnamed, names = batch.is_null("kind"), environment.extractor.store_names
    is_elsewhere = is_unnamed & (batch["store_number"] == NO_STORE)
    is_host_only = is_unnamed & ~is_elsewhere & (batch["protocol"] != "http")
    batch.count_by_store("host_only", names, is_host_only)
    if (is_page := is_unnamed & ~is_elsewhere & ~is_host_only).any():
        batch.count_by_store("query_stripped", names, is_page & batch["url"].str.ends_with("?"))
    batch.drop("url", "protocol", "bytes")
    batch.end_each(
        {Outcome.OTHER_SITE: is_elsewhere, Outcome.STORE_HOST_ONLY: is_host_only, Outcome.STORE_PAGE: is_page}
    )


def sensitive_items(batch: Batch, environment: Environment) -> None:
    """By the verdicts that were stored with the labels: nothing is judged here."""
    batch.count_by_store("items", environment.extractor.store_names, batch["item_id"].is_not_null())
    batch.end(Outcome.SENSITIVE, withheld(batch.select(VERDICT, "label", "category"), environment.sensitivity))
    batch.count_by_store("missing", environment.extractor.store_names, batch["label_id"].is_null())
