"""The similarity of interests and a record: the heaviest one-to-one matching of interests with its attributes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aislemap.errors import BadInputError
from aislemap.formats import text
from aislemap.ports.recommender import Answer, MatchMethod
from recommender_svc.matching.records import RANGE, Attribute, Likeness, Records
from recommender_svc.ragged import Array

_BATCH = 256


class Wish(NamedTuple):
    """An interest, in the records' own terms."""

    attribute: str  # empty: any text
    value: str
    weight: float


def fits(wish: Wish, records: Records, method: MatchMethod) -> dict[int, Likeness]:
    """By the attribute's place, what the wish adds for each value, at a weight of 1."""
    found = {}
    for place, attribute in enumerate(records.attributes.values()):
        if wish.attribute == attribute.name or (not wish.attribute and attribute.kind == "text"):
            values, scores = attribute.like(wish.value)
            if len(values):
                found[place] = Likeness(
                    values, scores * (_rarity(attribute, values, scores) if method == "rarity" else 1)
                )
    return found


def _rarity(attribute: Attribute, values: Array, scores: Array) -> float:
    """From 0 to 1: a wish that nearly every record meets tells little about any."""
    records = len(attribute.value_of)
    met = max(1.0, float(attribute.holders[values] @ scores / scores.max()))
    return math.log1p(records / met) / math.log1p(records)


def heaviest_matchings(gains: Array) -> tuple[Array, Array]:
    """For each case's matrix of wishes by attributes: the heaviest matching's weight, and each attribute's wish.

    An attribute with no wish has -1.
    """
    if not gains.shape[1]:
        return np.zeros(len(gains)), np.full((len(gains), gains.shape[2]), -1)
    best = gains.max(axis=1)
    wishes = np.where(best > 0, gains.argmax(axis=1), -1)
    ordered = np.sort(wishes, axis=1)
    # Where no two attributes want the same wish, each can simply have it.
    for case in np.flatnonzero(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)):
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(gains[case], maximize=True)
        best[case], wishes[case] = 0, -1
        best[case, columns] = gains[case, rows, columns]
        wishes[case, columns] = np.where(best[case, columns] > 0, rows, -1)
    return best.sum(axis=1), wishes


def best_records(
    records: Records, wishes: Sequence[Wish], query: Sequence[str], allowed: Array, top: int, method: MatchMethod
) -> list[Answer]:
    """Matchings are solved only for records whose upper bound could still reach the top. The newer of equals wins."""
    attributes = list(records.attributes.values())
    fitting = [(wish, found) for wish in wishes if wish.weight > 0 and (found := fits(wish, records, method))]
    asked = np.zeros(records.size)
    for scores in _conditions(records, query):
        allowed, asked = allowed & (scores > 0), asked + scores / len(query)
    bounds = asked.copy()
    for place, attribute in enumerate(attributes):
        if wanted := [(wish.weight, found[place]) for wish, found in fitting if place in found]:
            most = np.zeros(len(attribute.values))
            for weight, (values, scores) in wanted:
                most[values] = np.maximum(most[values], weight * scores)
            bounds += most[attribute.value_of]
    waiting = np.flatnonzero(allowed & (bounds > 0))
    waiting = waiting[np.lexsort((-records.added[waiting], -bounds[waiting]))]
    chosen, totals, pairs = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, len(attributes)), np.int64)
    for start in range(0, len(waiting), _BATCH):
        batch = waiting[start : start + _BATCH]
        if len(chosen) == top and totals[-1] >= bounds[batch[0]] - 1e-9:
            break
        gains = np.zeros((len(batch), len(fitting), len(attributes)))
        for row, (wish, found) in enumerate(fitting):
            for place, likeness in found.items():
                gains[:, row, place] = wish.weight * likeness.at(attributes[place].value_of[batch])
        weights, paired = heaviest_matchings(gains)
        chosen, totals = np.append(chosen, batch), np.append(totals, weights + asked[batch])
        order = np.lexsort((-records.added[chosen], -totals))[:top]
        chosen, totals, pairs = chosen[order], totals[order], np.concatenate([pairs, paired])[order]
    answers = []
    for record, total, rows in zip(chosen.tolist(), totals.tolist(), pairs.tolist(), strict=True):
        reasons = [f"meets the query {' '.join(query)}"] if query else []
        for attribute, row in zip(attributes, rows, strict=True):
            if row >= 0:
                reasons.append(f"{attribute.name} fits the interest in {fitting[row][0].value}")
        answers.append(Answer(records.ids[record], total, "; ".join(reasons), records.title(record)))
    return answers


def _conditions(records: Records, query: Sequence[str]) -> Iterator[Array]:
    """How well each record meets each condition; 0 if it does not."""

    def spread(attribute: Attribute, wanted: str) -> Array:
        values, scores = attribute.meeting(wanted)
        of_values = np.zeros(len(attribute.values))
        of_values[values] = scores
        of_records: Array = of_values[attribute.value_of]
        return of_records

    for condition in query:
        name, named, wanted = (part.strip() for part in condition.partition("="))
        if named and name not in records.attributes:
            raise BadInputError(f"the records have no attribute {name}; they have {', '.join(records.attributes)}")
        if named:
            yield spread(records.attributes[name], wanted)
            continue
        if RANGE in condition and not any(map(str.isalpha, condition)):
            raise BadInputError(f"say which attribute lies in {condition}, as in salary={condition}")
        texts = [attribute for attribute in records.attributes.values() if attribute.kind == "text"]
        nothing = np.zeros(records.size)
        words = [word for word in text.words(condition) if text.terms(word)]
        found = [np.max([nothing, *(spread(attribute, word) for attribute in texts)], axis=0) for word in words]
        yield np.mean(found, axis=0) * np.all(found, axis=0) if found else nothing
