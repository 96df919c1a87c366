"""Scores matching: interests learned from a subscriber's earlier views should find the records that they saw later."""

from collections import Counter
from typing import get_args

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.recommender import MatchMethod, Score
from recommender_svc.matching.interests import lessons, wish_of
from recommender_svc.matching.records import Records
from recommender_svc.matching.similarity import best_records
from recommender_svc.measures import TRAINING_SHARE, set_scores

MAX_SUBSCRIBERS = 300
_LEARNED_VIEWS, _KEPT_INTERESTS = 100, 30


def evaluate(records: Records, history: pl.DataFrame, top: int) -> list[Score]:
    numbers = {item: number for item in history["item"].unique() if (number := records.ids.number_of(item)) >= 0}
    views = history.filter(pl.col("item").is_in(list(numbers)), pl.col("subscriber").is_not_null())
    views = views.sort("place")
    cut = int(views.height * TRAINING_SHARE)
    earlier, later = views.head(cut), views.slice(cut)
    fresh = later.join(earlier, on=["subscriber", "item"], how="anti").group_by("subscriber").agg(later="item")
    cases = (
        earlier.group_by("subscriber", maintain_order=True).agg("item").join(fresh, "subscriber", maintain_order="left")
    )
    if cases.is_empty():
        raise BadInputError("too few views to score: no user saw some of the records early, and others later")
    popular = [item for item, _ in Counter(earlier["item"]).most_common()]
    results: dict[str, list[tuple[list[str], dict[str, float]]]] = {}
    for _, seen, wanted in cases.sample(min(cases.height, MAX_SUBSCRIBERS), seed=0).iter_rows():
        counts = Counter(
            (lesson.attribute, lesson.value)
            for item in seen[-_LEARNED_VIEWS:]
            for lesson in lessons(records, numbers[item], 1)
        )
        wishes = [wish_of(*key, count / (count + 1), records) for key, count in counts.most_common(_KEPT_INTERESTS)]
        allowed = np.ones(records.size, bool)
        allowed[[numbers[item] for item in seen]] = False
        guesses: dict[str, list[str]] = {
            method: [answer.id for answer in best_records(records, wishes, (), allowed, top, method)]
            for method in get_args(MatchMethod)
        }
        guesses["popular"] = [item for item in popular[: top + len(seen)] if allowed[numbers[item]]]
        for method, guessed in guesses.items():
            results.setdefault(method, []).append((guessed, dict.fromkeys(wanted, 1.0)))
    return [score for method, found in results.items() for score in set_scores(method, found, top)]
