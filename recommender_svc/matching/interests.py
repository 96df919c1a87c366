"""Between a profile's interests and records' attributes, in both directions."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from aislemap.formats import text
from aislemap.formats.categories import LEVEL_SEPARATOR
from aislemap.formats.headers import column_name
from aislemap.ports.profile import CATEGORY, KEYWORD, Feedback, Profile
from aislemap.ports.recommender import MatchMethod
from recommender_svc.matching.records import RANGE, Records
from recommender_svc.matching.similarity import Wish, fits, heaviest_matchings
from recommender_svc.ragged import Array, chunks, offsets, run_ranks

RECORD_CATEGORY = "record_category"
"""In a profile, the attribute of interests in imported records' own `category`, which is no part of the tree."""

NEAR = 0.15  # a liked number stands for those within this share of it
MAX_LEARNED_CHARACTERS = 100
_BATCH_CELLS = 1 << 22


def wish_of(attribute: str, value: str, weight: float, records: Records) -> Wish:
    """Where records have no label, an interest in the tree is sought by its own name, as a keyword."""
    if attribute == CATEGORY and not (CATEGORY in records.attributes and records.attributes[CATEGORY].kind == "path"):
        return Wish("", value.rpartition(LEVEL_SEPARATOR)[2], weight)
    return Wish({KEYWORD: "", RECORD_CATEGORY: CATEGORY}.get(attribute, column_name(attribute)), value, weight)


def wishes_of(profile: Profile | None, records: Records) -> list[Wish]:
    if profile is None:
        return []
    labels = [wish_of(CATEGORY, interest.label, interest.weight, records) for interest in profile.interests]
    return labels + [wish_of(feature.attribute, feature.value, feature.weight, records) for feature in profile.features]


def lessons(records: Records, record: int, strength: float) -> list[Feedback]:
    """What liking a record says of the interests. Dates, links, long texts and what all records share say nothing."""
    learned = []
    for name, attribute in records.attributes.items():
        number = attribute.value_of[record]
        value = attribute.values[number]
        if not value or attribute.kind == "date" or attribute.holders[number] == records.size > 1 or "://" in value:
            continue
        if attribute.kind == "number":
            if np.isnan(middle := attribute.numbers[number]):
                continue
            value = f"{middle - NEAR * abs(middle):.6g}{RANGE}{middle + NEAR * abs(middle):.6g}"
        if attribute.kind == "path" or len(value) <= MAX_LEARNED_CHARACTERS:
            outside_the_tree = name == CATEGORY and attribute.kind != "path"
            learned.append(Feedback(value, strength, RECORD_CATEGORY if outside_the_tree else name))
    return learned


def subscribers_for(
    records: Records, record: int, profiles: Iterable[pl.DataFrame], method: MatchMethod, min_score: float
) -> pl.DataFrame:
    """The subscribers whose similarity to the record is high enough: a row for each attribute that was matched."""
    attributes = list(records.attributes.values())
    words = {term for name in records.attributes for term in text.terms(records.value(record, name), for_search=True)}
    known: dict[tuple[str, str], Array] = {}

    def gains_of(attribute: str, value: str) -> Array:
        wish, gains = wish_of(attribute, value, 1, records), np.zeros(len(attributes))
        if wish.attribute or not words.isdisjoint(text.terms(wish.value, for_search=True)):
            for place, likeness in fits(wish, records, method).items():
                gains[place] = likeness.at(attributes[place].value_of[record : record + 1])[0]
        return gains

    found = [pl.DataFrame(schema={"subscriber": pl.String, "attribute": pl.String})]
    for interests in profiles:
        distinct = interests.select("attribute", "value").unique()
        known.update((key, gains_of(*key)) for key in distinct.iter_rows() if key not in known)
        table = np.array([known[key] for key in distinct.iter_rows()]).reshape(distinct.height, len(attributes))
        fitting = distinct.with_row_index("wish").filter(pl.Series(table.sum(axis=1) > 0))
        rows = interests.join(fitting, on=["attribute", "value"]).filter(pl.col("weight") > 0).sort("subscriber")
        owners = rows["subscriber"].rle_id().to_numpy().astype(np.int64)
        lengths, weighted = np.bincount(owners), table[rows["wish"].to_numpy()] * rows["weight"].to_numpy()[:, None]
        starts, most = offsets(lengths), int(lengths.max(initial=0))
        for first, last in chunks(np.full(len(lengths), most * len(attributes)), _BATCH_CELLS):
            span, gains = slice(starts[first], starts[last]), np.zeros((last - first, most, len(attributes)))
            gains[owners[span] - first, run_ranks(owners[span])] = weighted[span]
            scores, paired = heaviest_matchings(gains)
            members, places = np.nonzero((scores >= min_score)[:, None] & (paired >= 0))
            names = pl.Series(list(records.attributes), dtype=pl.String).gather(places)
            found.append(
                pl.DataFrame({"subscriber": rows["subscriber"].gather(starts[first + members]), "attribute": names})
            )
    return pl.concat(found)
