"""An imported event's path: the stages of a log's records that concern people, and some of its own."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from aislemap.ports.labeler import ITEM_ID
from aislemap.privacy.withholding import withheld
from extractor_svc.crawlers import are_crawlers
from extractor_svc.imports.actions import UNKNOWN
from extractor_svc.outcomes import Outcome
from extractor_svc.pipeline import Stage
from extractor_svc.stages import items, people
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment

_ORDER_ID_CHARACTERS = 32


def actions(batch: Batch, environment: Environment) -> None:
    batch.end(Outcome.NO_CONSENT, batch["declined"])
    batch.reject("unreadable time", (batch["start"] > datetime.now(UTC) + timedelta(days=1)).fill_null(True))
    batch.reject("unknown kind", batch["kind"].eq_missing(UNKNOWN))
    batch.end(Outcome.CRAWLER, are_crawlers(batch["agent"]))
    batch.end(Outcome.OTHER_SITE, batch["store"].is_null())
    batch.drop("declined", "agent")


def own_words(batch: Batch, environment: Environment) -> None:
    """The export's titles and categories count beside the catalogue's."""
    batch.end(Outcome.STORE_PAGE, batch["kind"].is_null())
    batch.end(Outcome.SENSITIVE, withheld(batch.select("category", "title"), environment.sensitivity))
    batch.drop("category", "title")


def catalogue(batch: Batch, environment: Environment) -> None:
    """By the item's ID; and by the page's URL where there is none, or a view's ID is not the catalogue's."""
    batch.reject("unusable item ID", ~batch["item_id"].str.contains(f"^{ITEM_ID}$").fill_null(True))
    by_id = items.by_store(batch, environment, partial(_by_id, batch["item_id"]), batch["item_id"].is_not_null())
    batch.fill(by_id.drop("kind"))
    has_no_id, is_unknown = batch["item_id"].is_null(), batch["label_id"].is_null()
    is_alone = batch["line"].is_unique()
    asks_url = (has_no_id & (batch["kind"] != "list")) | (is_unknown & is_alone & (batch["kind"] == "view"))
    by_url = items.by_store(batch, environment, partial(items.in_urls, batch["url"]), asks_url)
    batch.fill(by_url.filter(has_no_id.gather(by_url["row"]) | by_url["label_id"].is_not_null()).drop("kind"))
    batch.end(Outcome.STORE_PAGE, batch["item_id"].is_null())
    batch.drop("url")


def orders(batch: Batch, environment: Environment) -> None:
    """An order's number leads to its buyer, so it gets a pseudonym too."""
    rows = (batch["order_id"].is_not_null() & (batch["kind"] == "purchase")).arg_true()
    hashed = environment.pseudonyms.source.derive("orders").of_column(batch["order_id"].gather(rows))
    batch.set(order_id=batch["order_id"].clear(batch.height).scatter(rows, hashed.str.head(_ORDER_ID_CHARACTERS)))


def _by_id(item_ids: pl.Series, environment: Environment, number: int, rows: pl.Series) -> pl.DataFrame:
    store = environment.extractor.stores[number]
    normal = store.normal_ids(item_ids.gather(rows))
    return environment.labeler.look_up(store.name, normal).with_columns(item_id=normal).with_row_index("row")


IMPORT_STAGES: Sequence[Stage] = (
    actions,
    people.subscribers,
    people.leases,
    people.consent,
    items.sensitive_hosts,
    own_words,
    catalogue,
    items.sensitive_items,
    people.pseudonyms,
    orders,
)
