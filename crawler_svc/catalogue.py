"""What the crawler needs of the other services, and how its finds become their rows."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import urlsplit

from aislemap.formats.hosts import covering_domain
from crawler_svc.ledger import Item

if TYPE_CHECKING:
    import polars as pl

COLUMNS = ("store", "item_id", "category", "title", "brand", "price", "currency", "url")


class StoreRule(NamedTuple):
    domains: Sequence[str]
    item_url: str  # with {id}; it may be empty
    id_pattern: str = ""  # empty where items are found by their links, and not by rules


class Catalogue(Protocol):
    def rules(self) -> Mapping[str, StoreRule]:
        """The stores whose URLs the logs are read for."""

    def item_ids(self, store: str, urls: Sequence[str]) -> list[str]:
        """The ID in each URL as events spell it, or nothing."""

    def labelled(self, store: str, item_ids: Sequence[str]) -> list[bool]: ...

    def wanted(self, store: str) -> list[str]:
        """The IDs that records wait for, the most wanted first."""

    def ingest(self, items: "pl.DataFrame") -> None:
        """Takes rows of COLUMNS through the taxonomy into the labeler."""


def item_rows(catalogue: Catalogue, store: str, items: Sequence[Item]) -> "pl.DataFrame":
    """COLUMNS and `sure`. A page of a known store that names no item of it is left out."""
    import polars as pl

    from aislemap.ports.labeler import ITEM_ID

    rule = catalogue.rules().get(store)
    rule = rule if rule and rule.id_pattern else None
    unnamed = [item.url for item in items if not item.item_id]
    in_url = dict(zip(unnamed, catalogue.item_ids(store, unnamed), strict=True)) if rule and unnamed else {}
    fits = re.compile(rule.id_pattern if rule else ITEM_ID, re.IGNORECASE).fullmatch

    def item_id(item: Item) -> str:
        url = urlsplit(item.url)
        if item.item_id or in_url.get(item.url) or (rule and covering_domain(url.hostname or "", rule.domains)):
            return item.item_id or in_url[item.url]
        place = url._replace(scheme="", netloc="").geturl().strip("/")
        return next(filter(fits, (item.sku, place)), hashlib.sha256(place.encode()).hexdigest()[:24])

    rows = [
        (store, found, item.category, item.title, item.brand, item.price, item.currency, item.url, bool(item.sure))
        for item in items
        if fits(found := item_id(item))
    ]
    frame = pl.DataFrame(rows, {**dict.fromkeys(COLUMNS, pl.String), "sure": pl.Boolean}, orient="row")
    surest = frame.sort("sure", maintain_order=True).unique("item_id", keep="last", maintain_order=True)
    return surest.with_columns(pl.col(pl.String).replace("", None))


def deliver(catalogue: Catalogue, store: str, items: Sequence[Item]) -> None:
    """A category that only a list gave is often shallower than the item's own, so it replaces no label."""
    rows = item_rows(catalogue, store, items)
    if unsure := rows.filter(~rows["sure"])["item_id"].to_list():
        kept = [item_id for item_id, known in zip(unsure, catalogue.labelled(store, unsure), strict=True) if known]
        rows = rows.filter(~rows["item_id"].is_in(kept))
    if rows.height:
        catalogue.ingest(rows.drop("sure"))
