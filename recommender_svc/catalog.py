"""The catalogue as the recommender's models take it in."""

from collections.abc import Callable, Sequence

import polars as pl

from aislemap.errors import NotFoundError
from aislemap.formats.offers import STOCK_COLUMNS, amount, is_in_stock
from aislemap.ports.labeler import STORED_SCHEMA, Labeler
from aislemap.privacy.sensitive import Sensitivity
from recommender_svc.offers import key_of

_OFFER = pl.Struct(dict.fromkeys(("sale_price", "price", *STOCK_COLUMNS), pl.String))


class Catalog:
    def __init__(self, labeler: Labeler, sensitivity: Callable[[], Sensitivity]) -> None:
        self._labeler, self._sensitivity = labeler, sensitivity
        self._judged_by = ""

    def stamp(self) -> str:
        if (rules := self._sensitivity().fingerprint) != self._judged_by:
            self._labeler.rejudge()
            self._judged_by = rules
        return self._labeler.revision()

    def items(self, with_attributes: bool = True) -> pl.DataFrame:
        """Those that are not sensitive, by `id` (store:item_id), with store, label, category, price and in_stock."""
        stored = ((store, items) for store in self._labeler.stores() for items in self._labeler.items(store))
        batches = (_offered(*batch).drop([] if with_attributes else "attributes") for batch in stored)
        none = _offered("", STORED_SCHEMA.to_frame()).drop([] if with_attributes else "attributes")
        return pl.concat([none, *batches]).sort("id")

    def check_keys(self, keys: Sequence[str]) -> None:
        """Refuses what names no item."""
        for key in keys:
            store, _, item_id = key.partition(":")
            stores = self._labeler.stores()
            if store not in stores or self._labeler.look_up(store, [item_id])["label"].has_nulls():
                example = f"{store if store in stores else next(iter(stores), 'STORE')}:ITEM_ID"
                raise NotFoundError(
                    f"there is no item {key[:100]!r}; an item is written store:item_id, as in {example}"
                )


def _offered(store: str, items: pl.DataFrame) -> pl.DataFrame:
    items = items.filter(pl.col("sensitive") == "")
    return items.hstack(items["attributes"].str.json_decode(_OFFER).struct.unnest()).select(
        "label",
        "category",
        "attributes",
        id=key_of(pl.lit(store), pl.col("item_id")),
        store=pl.lit(store),
        price=amount(pl.coalesce("sale_price", "price")),
        in_stock=is_in_stock(pl.coalesce(STOCK_COLUMNS)),
    )
