"""Keeps the named sets of records, and matches them with subscribers."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import CATALOG, Answer, Digest, MatchedAudience, MatchOptions, Score, Stored
from recommender_svc.history import item_key
from recommender_svc.matching import importing
from recommender_svc.matching.evaluation import evaluate
from recommender_svc.matching.interests import lessons, subscribers_for, wishes_of
from recommender_svc.matching.records import Records
from recommender_svc.matching.seen import opened_seen
from recommender_svc.matching.similarity import best_records
from recommender_svc.model_files import Opened, checked_name, read_model, write_model
from recommender_svc.ragged import Array
from recommender_svc.sources import Sources, check_top

FEEDBACK_STRENGTH = 0.5
_PART, _SEEN = "records", "seen"
_KEY = item_key(pl.col("store"), pl.col("item_id"))
_NO_PROFILE = "nothing is known of that subscriber's interests"


class Matching:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._opened = Opened(lambda path: Records(read_model(path)))

    def import_records(self, name: str, records: pl.DataFrame, replace: bool = False) -> Stored:
        if name == CATALOG:
            raise BadInputError(f"the records {name} follow the catalogue: choose another name")
        path, given = self._path(name), importing.with_ids(records)
        table = harmless = self._sources.harmless(given)
        with self._sources.changing(_PART):
            old = self._opened.get(path)
            before = importing.as_table(old) if old else given.clear()
            if not replace:
                table = pl.concat([before.join(given, on="id", how="anti"), harmless], how="diagonal")
            write_model(path, importing.build(table, old, {}))
        added = harmless.join(before, on="id", how="anti").height
        removed = before.height + added - table.height
        return Stored(table.height, added, harmless.height - added, removed, given.height - harmless.height)

    def match(self, subscriber: str, options: MatchOptions, query: Sequence[str] = ()) -> list[Answer]:
        check_top(options.top)
        records = self._records(options.records)
        profile = self._sources.profile(subscriber) if subscriber else None
        if profile is None and not query:
            raise NotFoundError(f"{_NO_PROFILE}: give a query") if subscriber else BadInputError("give a query")
        allowed = np.ones(records.size, bool)
        if profile:
            viewed = self._viewed(options.records, [profile.subscriber]).get(profile.subscriber, [])
            viewed += self._acted_on(options.records, subscriber)
            with opened_seen(self._sources.folder(_SEEN)) as seen:
                allowed = _without(records, viewed + seen.ids(profile.subscriber, options.records))
        return best_records(records, wishes_of(profile, records), query, allowed, options.top, options.method)

    def digest(self, subscribers: Sequence[str], options: MatchOptions, peek: bool = False) -> list[Digest]:
        check_top(options.top)
        sources, name, records = self._sources, options.records, self._records(options.records)
        pseudonyms = {subscriber: sources.pseudonyms.of(subscriber) for subscriber in subscribers}
        # Read before the lock is taken: a purge holds the profiles' locks while it waits for this one.
        wishes = {subscriber: wishes_of(sources.profile(subscriber), records) for subscriber in pseudonyms}
        viewed, digests = self._viewed(name, list(pseudonyms.values())), []
        for subscriber, pseudonym in pseudonyms.items():
            viewed[pseudonym] = viewed.get(pseudonym, []) + self._acted_on(name, subscriber)
        with sources.changing(_SEEN), opened_seen(sources.folder(_SEEN)) as seen:
            for subscriber, pseudonym in pseudonyms.items():
                answers = []
                if wishes[subscriber] and not sources.ledger.suppresses(pseudonym):
                    allowed = _without(records, viewed[pseudonym] + seen.ids(pseudonym, name))
                    allowed &= records.added > seen.digested(pseudonym, name)
                    answers = best_records(records, wishes[subscriber], (), allowed, options.top, options.method)
                    if not peek:
                        seen.add(pseudonym, name, (answer.id for answer in answers))
                        seen.set_digested(pseudonym, name, int(records.added.max(initial=0)))
                digests.append(Digest(subscriber, answers))
        return digests

    def match_audience(self, record: str, name: str, options: MatchOptions, min_score: float = 0.1) -> MatchedAudience:
        sources, records = self._sources, self._records(options.records)
        if not min_score > 0:
            raise BadInputError("the least score must be above 0")
        number = _number_of(records, record)
        matched = subscribers_for(records, number, sources.profiles.interests(), options.method, min_score)
        with opened_seen(sources.folder(_SEEN)) as seen:
            viewers = [pl.Series("subscriber", seen.viewers(options.records, record), pl.String)]
        if options.records == CATALOG:
            for views in (self._item_views(), *(batch.lazy() for batch in sources.profiles.actions())):
                viewers.append(views.filter(record == _KEY).select("subscriber").collect().to_series())
        matched = matched.filter(~pl.col("subscriber").is_in(pl.concat(viewers).implode()))
        members = matched["subscriber"].unique()
        sources.audiences.save_members(name, members)
        counts = matched.group_by("attribute").len().filter(pl.col("len") >= sources.crowd)
        reasons = counts.sort("len", "attribute", descending=[True, False])["attribute"]
        why = [f"interests fit its {attribute}, {records.value(number, attribute)}" for attribute in reasons]
        return MatchedAudience(name, sources.audience_size(name), why)

    def feedback(self, subscriber: str, record: str, liked: bool | None, records: str = CATALOG) -> None:
        sources, held = self._sources, self._records(records)
        number, pseudonym = _number_of(held, record), sources.pseudonyms.of(subscriber)
        if sources.profile(subscriber) is None and sources.ledger.state(pseudonym) != "granted":
            raise NotFoundError(f"{_NO_PROFILE}, and they have not consented")
        if liked is not None:
            sources.profiles.feedback(subscriber, lessons(held, number, FEEDBACK_STRENGTH * (1 if liked else -1)))
        with sources.changing(_SEEN), opened_seen(sources.folder(_SEEN)) as seen:
            if not sources.ledger.suppresses(pseudonym):
                seen.add(pseudonym, records, [record])

    def evaluate_match(self, options: MatchOptions, views: pl.DataFrame | None = None) -> list[Score]:
        check_top(options.top)
        history = self._sources.history("items") if views is None else self._sources.table_history(views)[0]
        return evaluate(self._records(options.records), history, options.top)

    def seen_by(self, pseudonym: str) -> list[Answer]:
        with opened_seen(self._sources.folder(_SEEN)) as seen:
            return [Answer(record, 0, f"seen among the records {name}") for name, record in seen.everything(pseudonym)]

    def purge(self, before: datetime | None) -> int:
        with self._sources.changing(_SEEN), opened_seen(self._sources.folder(_SEEN)) as seen:
            return seen.purge(self._sources.ledger.suppressed().to_list(), before)

    def _path(self, name: str) -> Path:
        return self._sources.folder(_PART) / f"{checked_name(name)}.model"

    def _records(self, name: str) -> Records:
        path, sources = self._path(name), self._sources
        records = self._opened.get(path)
        if name == CATALOG and not (records and records.facts["stamp"] == sources.catalog_stamp()):
            with sources.changing(_PART):
                records, stamp = self._opened.get(path), sources.catalog_stamp()
                if not (records and records.facts["stamp"] == stamp):
                    table = importing.catalog_table(sources.catalog())
                    write_model(path, importing.build(table, records, {"stamp": stamp}, of_catalog=True))
                records = self._opened.get(path)
        if records is None:
            raise NotFoundError(f"there are no records named {name}: run `aislemap match import FILE --records {name}`")
        return records

    def _item_views(self) -> pl.LazyFrame:
        return self._sources.events.scan().filter(pl.col("kind") != "list")

    def _viewed(self, name: str, pseudonyms: list[str]) -> dict[str, list[str]]:
        """The items of the catalogue that the events show each to have seen."""
        if name != CATALOG:
            return {}
        views = self._item_views().filter(pl.col("subscriber").is_in(pseudonyms))
        return dict(views.group_by("subscriber").agg(_KEY.drop_nulls().unique()).collect().iter_rows())

    def _acted_on(self, name: str, subscriber: str) -> list[str]:
        batches = self._sources.profiles.actions(subscriber) if name == CATALOG else ()
        return [key for batch in batches for key in batch.select(_KEY.drop_nulls()).to_series()]


def _without(records: Records, ids: list[str]) -> Array:
    allowed = np.ones(records.size, bool)
    allowed[[number for number in map(records.ids.number_of, ids) if number >= 0]] = False
    return allowed


def _number_of(records: Records, record: str) -> int:
    if (number := records.ids.number_of(record)) < 0:
        raise NotFoundError(f"there is no record {record}; an item of the catalogue is written store:item_id")
    return number
