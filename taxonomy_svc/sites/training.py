"""Selects features by GiniText, weights them by TF-RF, and fits and calibrates an SVM for each category."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from aislemap.errors import BadInputError, LimitError
from aislemap.parallel import Mapper, overlapped
from aislemap.ports.sites import Method
from aislemap.progress import Progress, unwatched
from taxonomy_svc.sites.features import Features, Place, places_of
from taxonomy_svc.sites.model import SCHEMES, About, Floats, Margins, Model, probabilities
from taxonomy_svc.sites.svm import Trainer

MAX_CATEGORIES = 2_000
MAX_FEATURES = 500_000
MAX_WEIGHTS = 30_000_000  # features times categories, which bounds the model's size
_SMALL_FIT = 50_000_000  # features times categories; several such fits have room in memory at once
_CALIBRATION_FOLDS = 5
_CALIBRATION_PAGES = 300  # held out; with these the sharpness is known well enough
_MAX_USUAL_FAMILIARITY = 0.6  # pages from one template know all of each other's words, and others should not have to

Indexes = NDArray[np.intp]


class Examples(NamedTuple):
    features: Features
    labels: NDArray[np.str_]

    def only(self, wanted: NDArray[np.bool_]) -> "Examples":
        _, keys, page, count = self.features
        kept, number = wanted[page], np.cumsum(wanted, dtype=np.int32) - 1
        return Examples(Features(int(wanted.sum()), keys[kept], number[page[kept]], count[kept]), self.labels[wanted])


def gathered(batches: Sequence[Features], labels: Sequence[str]) -> Examples:
    _check_categories(len(set(labels)))
    starts = np.cumsum([0, *(batch.pages for batch in batches)], dtype=np.int32)
    keys = np.concatenate([batch.keys for batch in batches])
    order = np.argsort(keys, kind="stable")
    page = np.concatenate([batch.page + start for batch, start in zip(batches, starts, strict=False)])
    count = np.concatenate([batch.occurrences for batch in batches])
    return Examples(Features(len(labels), keys[order], page[order], count[order]), np.array(labels))


def _check_categories(categories: int) -> None:
    if categories < 2:
        raise BadInputError(f"training needs readable pages of at least two labels, and would have {categories}")
    if categories > MAX_CATEGORIES:
        raise LimitError(f"the pages have {categories:,} labels; the limit is {MAX_CATEGORIES:,}")


def stratified_folds(labels: Sequence[str], folds: int) -> Indexes:
    """Deals each label's pages round the folds, in a fixed random order."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    fold = np.empty(len(labels), np.intp)
    fold[shuffled[np.argsort(np.array(labels)[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    return fold


def train(examples: Examples, method: Method, progress: Progress = unwatched) -> tuple[Model, float | None]:
    """The model, calibrated on pages held out from trial models, and the accuracy on those pages."""
    labels = examples.labels.tolist()
    sizes = Counter(labels)
    fold = np.where([sizes[label] > 1 for label in labels], stratified_folds(labels, _CALIBRATION_FOLDS), -1)
    trials = [fold == number for number in np.unique(fold[fold >= 0])]
    trials = trials[: 1 + _CALIBRATION_PAGES * _CALIBRATION_FOLDS // len(labels)]
    done, total = 0, (len(trials) + 1) * len(sizes)

    def step(_done: int, _total: int) -> None:
        nonlocal done
        progress(done := done + 1, total)

    def fit_without(out: NDArray[np.bool_] | None) -> Model:
        return fit(examples if out is None else examples.only(~out), method, step)

    mapper: Mapper = overlapped if len(examples.features.keys) * len(sizes) <= _SMALL_FIT else map
    model = next(models := mapper(fit_without, [None, *trials]))
    if not trials:
        return model, None
    held = [trial.margins(examples.only(out).features) for trial, out in zip(models, trials, strict=True)]
    truth = np.searchsorted(model.about.categories, np.concatenate([examples.labels[out] for out in trials]))
    margins = Margins(*map(np.concatenate, zip(*held, strict=True)))
    usual = float(np.clip(np.quantile(margins.familiarity, 0.05), 0.05, _MAX_USUAL_FAMILIARITY))
    about = msgspec.structs.replace(model.about, sharpness=_sharpness(margins.scores, truth), usual_familiarity=usual)
    return model._replace(about=about), float((margins.scores.argmax(axis=1) == truth).mean())


def _sharpness(scores: Floats, truth: Indexes) -> float:
    """The likeliest one, with targets softened as in Platt's method, so that a few easy pages give no certainty."""
    pages, categories = scores.shape
    targets = np.full(scores.shape, 1 / (pages + 2) / (categories - 1))
    targets[np.arange(pages), truth] = (pages + 1) / (pages + 2)
    candidates = np.geomspace(0.5, 30, 60).tolist()
    return float(max(candidates, key=lambda each: (targets * np.log(probabilities(scores, each) + 1e-12)).sum()))


def gini_text(pages_with: sparse.csr_array, sizes: Indexes) -> Floats:
    """Σ P(w|c)² P(c|w)², from the number of pages of each category (rows) that hold each feature (columns)."""
    given_category = pages_with.multiply(1 / sizes[:, None])
    given_feature = pages_with.multiply(1 / np.maximum(pages_with.sum(axis=0), 1))
    return np.asarray(given_category.multiply(given_feature).power(2).sum(axis=0))


def relevance_frequency(positive: Floats, negative: Floats) -> Floats:
    return np.asarray(np.log2(2 + positive / np.maximum(1, negative)), np.float32)


def fit(examples: Examples, method: Method, progress: Progress = unwatched) -> Model:
    scheme, features = SCHEMES[method], examples.features
    categories, category, sizes = np.unique(examples.labels, return_inverse=True, return_counts=True)
    _check_categories(len(categories))
    if not len(features.keys):
        raise BadInputError("the pages hold no words to learn from")
    frequency, cell, group_weights = scheme.frequencies(features), scheme.cells(features), scheme.weights()
    starts = np.flatnonzero(np.r_[True, features.keys[1:] != features.keys[:-1]])
    keys, seen = features.keys[starts], np.diff(starts, append=len(features.keys))
    kept = (frequency[starts] > 0) & ((seen > 1) | (places_of(keys) < Place.PAIRS))  # most phrases occur only once
    entries = (np.ones(len(cell), np.float32), category[features.page], np.r_[starts, len(cell)])
    pages_with = sparse.csc_array(entries, shape=(len(sizes), len(keys)))[:, kept].tocsr()
    pages_with.sum_duplicates()
    chosen, room = np.flatnonzero(kept), min(MAX_FEATURES, MAX_WEIGHTS // len(sizes))
    if len(chosen) > room:
        best = np.sort(np.argsort(-gini_text(pages_with, sizes), kind="stable")[:room])
        pages_with, chosen = pages_with[:, best], chosen[best]

    column = np.full(len(keys), -1, np.int32)
    column[chosen] = np.arange(len(chosen))
    column = np.repeat(column, seen)
    known, cells = column >= 0, features.pages * len(group_weights)
    unknown_squares = np.bincount(cell[~known], frequency[~known] ** 2, cells).astype(np.float32)
    by_cell = sparse.csr_array((frequency[known], (cell[known], column[known])), shape=(cells, len(chosen)))
    trainer, pages_holding = Trainer(by_cell, unknown_squares, group_weights), seen[chosen].astype(np.float32)
    weights, squared_relevance = np.empty((2, len(chosen), len(sizes)), np.float32)

    def fit_category(at: int) -> float:
        positive = pages_with[[at]].toarray()[0]
        squared = relevance_frequency(positive, pages_holding - positive) ** (2 * scheme.power)
        hyperplane = trainer.fit(squared, category == at)
        weights[:, at], squared_relevance[:, at] = hyperplane.weights, squared
        return hyperplane.intercept

    intercepts = []
    for intercept in overlapped(fit_category, range(len(sizes))):
        intercepts.append(intercept)
        progress(len(intercepts), len(sizes))
    return Model(About(method, categories.tolist(), intercepts), keys[chosen], weights, squared_relevance)
