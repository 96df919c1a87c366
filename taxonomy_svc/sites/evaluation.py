"""Cross-validation, and the scores of a set of answers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from aislemap.errors import BadInputError, LimitError
from aislemap.ports.sites import NONE, CategoryScore, Evaluation, Method
from aislemap.progress import Progress
from taxonomy_svc.sites.training import Examples, stratified_folds, train

MAX_FOLDS = 20


def cross_validate(
    examples: Examples, given_folds: Sequence[str], folds: int, method: Method, progress: Progress
) -> tuple[list[tuple[str, float]], int]:
    """Each page's best category and confidence, from a model that never saw its fold; and the number of folds."""
    if any(given_folds) and not all(given_folds):
        raise BadInputError("some pages have a fold and others have none")
    fold = np.array(given_folds) if all(given_folds) else stratified_folds(examples.labels.tolist(), max(folds, 1))
    if len(names := np.unique(fold)) < 2:
        raise BadInputError("cross-validation needs at least two folds")
    if len(names) > MAX_FOLDS:
        raise LimitError(f"the pages are in {len(names):,} folds; the limit is {MAX_FOLDS}")
    answers = [(NONE, 0.0)] * len(fold)
    for done, name in enumerate(names):
        model, _ = train(examples.only(fold != name), method, lambda *_: progress(done, len(names)))  # noqa: B023
        decided = model.decide(model.margins(examples.only(fold == name).features))
        for at, answer in zip(np.flatnonzero(fold == name), decided, strict=True):
            answers[at] = answer
    return answers, len(names)


def scored(truth: Sequence[str], answers: Sequence[str], folds: int, unread: int) -> Evaluation:
    if not truth:
        raise BadInputError("there is no readable page to score")
    labelled, answered = Counter(truth), Counter(answers)
    right = Counter(label for label, answer in zip(truth, answers, strict=True) if label == answer)
    categories = [
        CategoryScore(
            name,
            pages,
            right[name] / max(answered[name], 1),
            right[name] / pages,
            2 * right[name] / (pages + answered[name]),
        )
        for name, pages in sorted(labelled.items())
    ]
    macro_f1 = sum(category.f1 for category in categories) / len(categories)
    total = len(truth)
    return Evaluation(total, folds, right.total() / total, macro_f1, 1 - answered[NONE] / total, categories, unread)
