"""Which steps mean something to a model, and which of them may be offered now."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import CATALOG, ItemFilter
from recommender_svc.model_files import Model
from recommender_svc.models import Models
from recommender_svc.nextstep.model import Predictor
from recommender_svc.offers import Offers, lies_under, needs_offers
from recommender_svc.ragged import Array
from recommender_svc.sources import Sources


class Choices:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._models = Models(sources.settings, "offers", Offers)
        self._on_offer = lru_cache(maxsize=4)(_OnOffer)

    def _offers(self) -> Offers:
        catalog = self._sources.catalog
        return self._models.following(
            CATALOG, catalog.stamp, lambda _: Model({}, dict(Offers.packed(catalog.items(with_attributes=False))))
        )

    def check_steps(self, source: str, predictor: Predictor, steps: Sequence[str]) -> None:
        """A name that means nothing would get the bestsellers. A file's items and a site's pages may be any."""
        strangers = [step for step in dict.fromkeys(steps) if predictor.number_of(step) < 0]
        if strangers and source == "items":
            places = self._offers().places(strangers)
            self._sources.catalog.check_keys([key for key, place in zip(strangers, places, strict=True) if place < 0])
        elif strangers and source == "categories":
            for label in set(strangers) - self._offers().labels:
                if not self._sources.sensitivity.is_sensitive(label):
                    raise NotFoundError(f"no item or view has the label {label[:100]!r}: give its whole path")

    def allowed(self, source: str, predictor: Predictor, only: ItemFilter) -> Array | None:
        """For each of the model's items, or None if all are."""
        if source == "categories":
            if only.stores or only.min_price is not None or only.max_price is not None:
                raise BadInputError("a category has no store or price to filter by")
            allowed = lies_under(predictor.names.all(), only.categories) if only.categories else None
        elif predictor.has_keys:
            allowed = self._on_offer(predictor, self._offers()).allowed(only)
        elif needs_offers(only) and len(predictor.names):
            raise BadInputError("only items that are written store:item_id have a store, a category and a price")
        else:
            allowed = None
        if excluded := [number for number in map(predictor.number_of, only.exclude) if number >= 0]:
            allowed = np.ones(len(predictor.names), bool) if allowed is None else allowed.copy()
            allowed[excluded] = False
        return allowed


class _OnOffer:
    """A model's items in the catalogue. One that it lacks was removed, if its store is or was catalogued."""

    def __init__(self, predictor: Predictor, offers: Offers) -> None:
        self._offers, names = offers, predictor.names.all()
        stores = offers.stores.union(predictor.facts.get("catalogued", ()))
        self._places = offers.places(names)
        self._is_foreign = np.array([":" not in name or name.partition(":")[0] not in stores for name in names], bool)

    def allowed(self, only: ItemFilter) -> Array | None:
        return self._meeting(only) if needs_offers(only) else self._unfiltered

    @cached_property
    def _unfiltered(self) -> Array | None:
        allowed = self._meeting(ItemFilter()) | self._is_foreign
        return None if allowed.all() else allowed

    def _meeting(self, only: ItemFilter) -> Array:
        return np.asarray(np.append(self._offers.allowed(only), False)[self._places])
