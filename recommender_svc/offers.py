"""What filters ask of the catalogue's items: their store, categories, price and stock. They are part of a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.categories import split_path
from aislemap.ports.recommender import ItemFilter
from recommender_svc.model_files import Model, Texts
from recommender_svc.ragged import Array, find

if TYPE_CHECKING:
    import polars as pl

_NAMED = ("store", "label", "category")


def key_of(store: pl.Expr, item_id: pl.Expr) -> pl.Expr:
    return store + ":" + item_id


def needs_offers(only: ItemFilter) -> bool:
    return msgspec.structs.replace(only, exclude=()) != ItemFilter()


def lies_under(paths: Iterable[str], categories: Sequence[str]) -> Array:
    wanted = [split_path(category.casefold()) for category in categories]
    levels = (split_path(path.casefold()) for path in paths)
    return np.array([any(path[: len(top)] == top for top in wanted) for path in levels], bool)


class Offers:
    def __init__(self, model: Model) -> None:
        self.facts, arrays = model
        self._keys, self._prices = arrays["offers.keys"], arrays["offers.prices"]
        self._in_stock = arrays["offers.in_stock"]
        self._names = {name: Texts(arrays, f"offers.{name}").all() for name in _NAMED}
        self._codes = {name: arrays[f"offers.{name}.codes"] for name in _NAMED}
        self.stores, self.labels = frozenset(self._names["store"]), frozenset(self._names["label"])
        self.is_all_in_stock = bool(self._in_stock.all())
        self.allowed = lru_cache(maxsize=16)(self._allowed)

    @staticmethod
    def packed(items: pl.DataFrame) -> Mapping[str, Array]:
        """From `id`, in order, and store, label, category, price and in_stock."""
        import polars as pl

        arrays = {
            "offers.keys": np.array(items["id"].cast(pl.Binary).to_list(), "S"),
            "offers.prices": items["price"].to_numpy(),
            "offers.in_stock": items["in_stock"].to_numpy(),
        }
        for name in _NAMED:
            names = items[name].unique().sort()
            arrays[f"offers.{name}.codes"] = items[name].cast(pl.Enum(names)).to_physical().to_numpy()
            arrays |= Texts.packed(f"offers.{name}", names)
        return arrays

    def places(self, keys: Iterable[str]) -> Array:
        """-1 for an item that the catalogue lacks."""
        places, found = find(self._keys, np.array([key[:200].encode() for key in keys], "S"))
        return np.where(found, places, -1)

    def _allowed(self, only: ItemFilter) -> Array:
        """The items in stock that meet the filter. An item with no price meets no bound on it."""
        allowed = self._in_stock.copy()
        if only.stores:
            stores = {store.lower().removeprefix("www.") for store in only.stores}
            if unknown := stores - self.stores:
                raise NotFoundError(
                    f"the catalogue has no store {min(unknown)}, but {', '.join(sorted(self.stores)[:20])}"
                )
            allowed &= np.isin(self._names["store"], list(stores))[self._codes["store"]]
        if only.categories:
            allowed &= np.logical_or.reduce([self._in_category(category) for category in only.categories])
        if only.min_price is not None:
            allowed &= self._prices >= only.min_price
        if only.max_price is not None:
            if only.max_price < (only.min_price or 0):
                raise BadInputError("the highest price is below the lowest")
            allowed &= self._prices <= only.max_price
        excluded = self.places(only.exclude)
        allowed[excluded[excluded >= 0]] = False
        return allowed

    def _in_category(self, category: str) -> Array:
        """By the standard label, or by the store's own path."""
        found = [lies_under(self._names[name], [category])[self._codes[name]] for name in ("label", "category")]
        if not (either := found[0] | found[1]).any():
            raise NotFoundError(f"no item lies under {category!r}: give a path from the top, as in `Home > Kitchen`")
        return np.asarray(either)
