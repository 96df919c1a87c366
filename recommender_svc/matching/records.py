"""Records with typed attributes, and how like a wanted value each attribute's values are."""

import re
from datetime import date
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from aislemap.errors import BadInputError
from aislemap.formats import text
from aislemap.formats.categories import LEVEL_SEPARATOR
from recommender_svc.model_files import Model, Texts
from recommender_svc.offers import Offers
from recommender_svc.ragged import Array, find
from recommender_svc.search.index import Index
from recommender_svc.search.ranking import cosines, parsed

Kind = Literal["text", "number", "date", "path"]
RANGE = ".."
EPOCH = date(1970, 1, 1)


class Likeness(NamedTuple):
    """The values of an attribute that are at all like what is wanted, in rising order, and how like: up to 1."""

    values: Array
    scores: Array

    def at(self, values: Array) -> Array:
        places, found = find(self.values, values)
        scores = np.zeros(len(values))
        scores[found] = self.scores[places[found]]
        return scores


class Attribute:
    def __init__(self, name: str, kind: Kind, arrays: dict[str, Array]) -> None:
        self.name, self.kind = name, kind
        self.values = Texts(arrays, "values")  # distinct and sorted; the first is "", for records that have none
        self.value_of = arrays["value_of"]
        self.holders = arrays["holders"]
        self.numbers = arrays.get("numbers", np.zeros(0))
        self._index = Index(Model({}, arrays)) if kind == "text" else None
        self.like = lru_cache(maxsize=64)(self._like)

    def _like(self, wanted: str) -> Likeness:
        """The cosine for text; 1 or 0 for numbers and dates; for a path, more the more of it the wanted one covers."""
        if self._index:
            values, scores = cosines(self._index, parsed(self._index, wanted).counts)
            # Words that no record holds have no weight in the cosine, yet they are part of what was wanted.
            words = set(text.terms(wanted, for_search=True))
            scores = scores * (sum(self._index.term_number(word) >= 0 for word in words) / max(len(words), 1)) ** 0.5
            return Likeness(values, np.minimum(scores, 1)) if len(values) else self._equal(wanted)
        if self.kind == "path":
            below = wanted + LEVEL_SEPARATOR
            values = np.arange(self.values.place_of(below), self.values.place_of(below + "\U0010ffff"))
            if (same := self.values.number_of(wanted)) > 0:
                values = np.append(same, values)
            return Likeness(values, ((wanted.count(LEVEL_SEPARATOR) + 1) / self.numbers[values]) ** 2)
        if (bounds := self._bounds(wanted)) is None:
            return self._equal(wanted)
        values = np.flatnonzero((self.numbers >= bounds[0]) & (self.numbers <= bounds[1]))
        return Likeness(values, np.ones(len(values)))

    def _equal(self, wanted: str) -> Likeness:
        """For a value with nothing to compare it by, such as the grade "A", which is a stop word."""
        values = np.array([same] if (same := self.values.number_of(wanted)) > 0 else [], np.int64)
        return Likeness(values, np.ones(len(values)))

    def meeting(self, wanted: str) -> Likeness:
        """As a condition of a query, text must hold every word."""
        if self.kind in ("number", "date") and self._bounds(wanted) is None and not len(self._equal(wanted).values):
            example = "50000 or 50000..70000" if self.kind == "number" else "2027-01-31 or 2027-01-01.."
            raise BadInputError(f"{self.name} is a {self.kind}: write {self.name}={example}")
        if self._index and re.fullmatch(r"[\d.-]*\.\.[\d.-]*", wanted):
            raise BadInputError(f"{self.name} has no range: too many of its values are neither numbers nor dates")
        values, scores = self.like(wanted)
        for word in text.words(wanted) if self._index else ():
            if text.terms(word):
                holds = self.like(word).at(values) > 0
                values, scores = values[holds], scores[holds]
        return Likeness(values, scores)

    def _bounds(self, wanted: str) -> tuple[float, float] | None:
        def number(written: str) -> float:
            return float(written) if self.kind == "number" else (date.fromisoformat(written.strip()) - EPOCH).days

        low, ranged, high = wanted.partition(RANGE)
        try:
            if not ranged:
                return number(low), number(low)
            return number(low) if low.strip() else -np.inf, number(high) if high.strip() else np.inf
        except ValueError:
            return None


class Records:
    def __init__(self, model: Model) -> None:
        self.facts, self._model = model.facts, model
        self.ids = Texts(model.arrays, "ids")  # sorted
        self.added = model.arrays["added"]  # when each first came, in microseconds
        self.size = len(self.ids)
        self.attributes: dict[str, Attribute] = {}
        for name, kind in model.facts["kinds"].items():
            own = {
                key.removeprefix(f"{name}/"): array for key, array in model.arrays.items() if key.startswith(f"{name}/")
            }
            self.attributes[name] = Attribute(name, kind, own)

    @cached_property
    def offers(self) -> Offers:
        """Of the catalogue's records."""
        return Offers(self._model)

    def value(self, record: int, name: str) -> str:
        attribute = self.attributes.get(name)
        return attribute.values[attribute.value_of[record]] if attribute else ""

    def title(self, record: int) -> str:
        return self.value(record, "title") or self.value(record, "name") or self.value(record, "description")
