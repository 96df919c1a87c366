"""The trained classifier: a linear SVM for each category, over features weighted by their relevance to it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from scipy import sparse

from aislemap.errors import StateError
from aislemap.ports.sites import Method
from aislemap.storage import filesystem
from taxonomy_svc.sites.features import Features, Keys, Place, places_of

FORMAT = 1  # raise it when features change too: a model knows them only by their hashes
Floats = NDArray[np.float32]


class Scheme(NamedTuple):
    places: Mapping[Place, float]  # the weight of each place that is used
    by_place: bool  # scale each place of a page to unit length, so that a long body does not drown the title
    power: int  # of the relevance frequency

    def weights(self) -> Floats:
        """For each group of features that is scaled as one."""
        weights = np.array([self.places.get(place, 0) for place in Place] if self.by_place else [1], np.float32)
        return weights / np.float32(np.linalg.norm(weights))

    def frequencies(self, features: Features) -> Floats:
        used = np.array([place in self.places for place in Place], np.float32)[places_of(features.keys)]
        return np.asarray(used * (1 + np.log(features.occurrences, dtype=np.float32)))

    def cells(self, features: Features) -> NDArray[np.int32]:
        """For each entry, the number of its page's group."""
        return features.page * len(Place) + places_of(features.keys) if self.by_place else features.page


_PAPERS_PLACES = (Place.TITLE, Place.KEYWORDS, Place.DESCRIPTION, Place.BODY, Place.URL)
SCHEMES: dict[Method, Scheme] = {
    "published": Scheme(dict.fromkeys(_PAPERS_PLACES, 1.0), by_place=False, power=1),
    "phrases": Scheme(
        dict.fromkeys(Place, 0.4) | dict.fromkeys((Place.BODY, Place.PAIRS, Place.TRIPLES), 1.0),
        by_place=True,
        power=2,
    ),
}


class About(msgspec.Struct, frozen=True):
    method: Method
    categories: list[str]
    intercepts: list[float]
    sharpness: float = 4.0  # turns margins into probabilities
    usual_familiarity: float = 0.2  # nearly every page of these categories has this share of known words


class Margins(NamedTuple):
    scores: Floats  # pages by categories
    familiarity: Floats  # the share of each page's words that training saw


class Model(NamedTuple):
    about: About
    keys: Keys  # sorted
    weights: Floats  # keys by categories: the SVM's weight times the relevance
    squared_relevance: Floats

    def margins(self, features: Features) -> Margins:
        scheme, categories = SCHEMES[self.about.method], len(self.about.categories)
        frequency, cell, group_weights = scheme.frequencies(features), scheme.cells(features), scheme.weights()
        row = np.minimum(np.searchsorted(self.keys, features.keys), len(self.keys) - 1)
        known = self.keys[row] == features.keys
        cells = features.pages * len(group_weights)

        def summed(values: Floats, weights: Floats) -> Floats:
            matrix = sparse.coo_array((values[known], (cell[known], row[known])), shape=(cells, len(self.keys)))
            return np.asarray(matrix @ weights)

        sums, squares = summed(frequency, self.weights), summed(frequency**2, self.squared_relevance)
        # An unknown feature has a relevance of 1. It lengthens the vector, so a few known words cannot carry a page.
        lengths = squares + np.bincount(cell[~known], frequency[~known] ** 2, cells)[:, None]
        scaled = (sums / np.sqrt(np.maximum(lengths, 1e-9))).reshape(features.pages, -1, categories)
        scores = np.einsum("pgc,g->pc", scaled, group_weights) + self.about.intercepts
        return Margins(scores.astype(np.float32), _familiarity(features, known))

    def decide(self, margins: Margins) -> list[tuple[str, float]]:
        """Each page's best category and its probability, discounted if the page is unlike all the training pages."""
        chances = probabilities(margins.scores, self.about.sharpness).max(axis=1)
        confidences = chances * np.minimum(1, margins.familiarity / self.about.usual_familiarity) ** 2
        best = [self.about.categories[at] for at in margins.scores.argmax(axis=1)]
        return list(zip(best, confidences.tolist(), strict=True))


_ARRAYS = Model._fields[1:]


def probabilities(scores: Floats, sharpness: float) -> Floats:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _familiarity(features: Features, known: NDArray[np.bool_]) -> Floats:
    shares = []
    for place in (Place.BODY, Place.WORDS):
        entries = features.span(place)
        page = features.page[entries]
        words = np.bincount(page, minlength=features.pages)
        shares.append(np.bincount(page, known[entries], features.pages) / np.maximum(words, 1))
    return np.asarray(np.maximum(*shares), np.float32)


def save_model(model: Model, path: Path) -> None:
    metadata = {"format": str(FORMAT), "about": msgspec.json.encode(model.about).decode()}
    with filesystem.writing(path) as file:
        file.write(safetensors.numpy.save({name: getattr(model, name) for name in _ARRAYS}, metadata))


def load_model(path: Path) -> Model:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            filesystem.check_format(path, int(metadata["format"]), FORMAT)
            about = msgspec.json.decode(metadata["about"], type=About)
            return Model(about, *map(file.get_tensor, _ARRAYS))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise StateError(f"{path} is damaged ({error}): train again") from error
