"""Trains, scores and applies the stored model; with none, pages are placed on the standard tree."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import polars as pl

from aislemap.errors import BadInputError, LimitError, StateError
from aislemap.parallel import Mapper
from aislemap.ports.sites import NONE, Evaluation, Judging, Method, Page, Trained, Verdict
from aislemap.ports.taxonomy import Label
from aislemap.privacy.sensitive import UNREADABLE_TOPIC
from aislemap.progress import Progress
from aislemap.storage.published import Published
from taxonomy_svc.sites.domains import domains_of
from taxonomy_svc.sites.model import load_model, save_model
from taxonomy_svc.sites.neighbours import SiteNeighbours
from taxonomy_svc.sites.pages import Batch, Read, batches_of, features_of, read_all
from taxonomy_svc.sites.placing import Placer
from taxonomy_svc.sites.subjects import sensitive_subject

if TYPE_CHECKING:
    from taxonomy_svc.sites.training import Examples

T = TypeVar("T")
MIN_MODEL_CONFIDENCE, MIN_TREE_CONFIDENCE = 0.25, 0.4
MAX_TRAINING_FEATURES = 100_000_000  # over all pages
_MODEL_FILE = "model.safetensors"


class _Judge(NamedTuple):
    answers: Callable[[list[Read]], list[tuple[str, float]]]
    least_confidence: float  # by default
    mapper: Mapper


class Classifier:
    def __init__(self, published: Published, neighbours: SiteNeighbours, mapper: Mapper) -> None:
        self._published, self._neighbours, self._mapper = published, neighbours, mapper
        # A server keeps these between calls, for as long as the model and the tree stay the same.
        self._model = lru_cache(maxsize=1)(load_model)
        self._placer = lru_cache(maxsize=1)(self._make_placer)

    def train(self, pages: Iterable[Page], method: Method, progress: Progress) -> Trained:
        from taxonomy_svc.sites.training import train

        examples, _, unread = self._examples(pages, progress)
        model, accuracy = train(examples, method, progress)
        with self._published.publishing() as folder:
            save_model(model, folder / _MODEL_FILE)
        sizes = dict(sorted(Counter(examples.labels.tolist()).items()))
        return Trained(len(examples.labels), sizes, len(model.keys), accuracy, unread)

    def evaluate(self, pages: Iterable[Page], folds: int, method: Method, progress: Progress) -> Evaluation:
        from taxonomy_svc.sites.evaluation import cross_validate, scored

        if folds:
            examples, given_folds, unread = self._examples(pages, progress)
            answers, folds = cross_validate(examples, given_folds, folds, method, progress)
            truth, least = examples.labels.tolist(), MIN_MODEL_CONFIDENCE
        else:
            (judge, least, mapper), answers, truth, unread = self._judge(tree=False), [], [], 0
            for batch, judged, skipped in mapper(partial(_of_readable, judge), self._labelled(pages, progress)):
                answers += judged
                truth += [read.page.label for read in batch]
                unread += skipped
        return scored(truth, [label if confidence >= least else NONE for label, confidence in answers], folds, unread)

    def classify(self, pages: Iterable[Page], judging: Judging, progress: Progress) -> Iterator[tuple[Verdict, str]]:
        """Each verdict, with the domain that it is to be saved for."""
        judge, least, mapper = self._judge(judging.tree)
        if not 0 <= (least := least if judging.min_confidence is None else judging.min_confidence) <= 1:
            raise BadInputError("the least confidence must be between 0 and 1")
        batches = batches_of(pages, self._neighbours.crawler, progress)
        for batch, answers in mapper(lambda unread: (reads := read_all(unread), judge(reads)), batches):
            names = pl.Series([read.page.url or read.page.id for read in batch])
            domains = domains_of(names) if judging.save else [""] * len(batch)
            for read, (label, confidence), domain in zip(batch, answers, domains, strict=True):
                if not read.has_words:
                    yield Verdict(read.page.id, NONE, 0.0, read.error), ""
                    continue
                label = label if confidence >= least else NONE
                error = "it has no url, and its id is no domain, so its label was not saved" if domain is None else ""
                yield (
                    Verdict(read.page.id, label, confidence, error, self._category(read, label) if domain else ""),
                    domain,
                )

    def _category(self, read: Read, label: str) -> str:
        sensitivity = self._neighbours.sensitivity()
        subject = "" if sensitivity.is_sensitive(label) else sensitive_subject(read.text, sensitivity)
        if subject == UNREADABLE_TOPIC:  # with no category, its visits give no events
            return ""
        return subject or ("" if label == NONE else label)

    def _judge(self, tree: bool) -> _Judge:
        if not tree and (folder := self._published.folder()):
            model = self._model(folder / _MODEL_FILE)
            return _Judge(
                lambda batch: model.decide(model.margins(features_of(batch))), MIN_MODEL_CONFIDENCE, self._mapper
            )
        if not (labels := tuple(self._neighbours.taxonomy.labels())):
            remedy = "import a catalogue or run `taxonomy adopt`" + ("" if tree else ", or run `sites train`")
            raise StateError(f"there are no categories to choose from yet: {remedy}")
        # The text encoder takes every core by itself.
        return _Judge(lambda batch: self._placer(labels).place([read.text for read in batch]), MIN_TREE_CONFIDENCE, map)

    def _make_placer(self, labels: tuple[Label, ...]) -> Placer:
        return Placer(labels, self._neighbours.vectors)

    def _examples(self, pages: Iterable[Page], progress: Progress) -> tuple["Examples", list[str], int]:
        """With each page's fold, and the number of pages that were left out."""
        from taxonomy_svc.sites.training import gathered

        batches, read_pages, unread, size = [], [], 0, 0
        labelled = self._labelled(pages, progress)
        for batch, features, skipped in self._mapper(partial(_of_readable, features_of), labelled):
            batches.append(features)
            read_pages += [read.page for read in batch]
            unread += skipped
            if (size := size + len(features.keys)) > MAX_TRAINING_FEATURES:
                raise LimitError(f"the first {len(read_pages):,} pages are all that training can hold: give it fewer")
        return gathered(batches, [page.label for page in read_pages]), [page.fold for page in read_pages], unread

    def _labelled(self, pages: Iterable[Page], progress: Progress) -> Iterator[Batch]:
        return batches_of(map(_with_label, pages), self._neighbours.crawler, progress)


def _of_readable(work: Callable[[list[Read]], T], batch: Batch) -> tuple[list[Read], T, int]:
    """The pages that have words, the work's result for them, and the number that have none."""
    readable = [read for read in read_all(batch) if read.has_words]
    return readable, work(readable), len(batch) - len(readable)


def _with_label(page: Page) -> Page:
    if not page.label.strip():
        raise BadInputError(f"the page {page.id!r} has no label")
    return page
