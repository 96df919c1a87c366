"""Keeps the named sets of records, and matches them with subscribers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime

import numpy as np
import polars as pl

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.arguments import Table, as_table, many
from aislemap.ports.recommender import (
    CATALOG,
    MIN_SCORE,
    Answer,
    Digest,
    MatchedAudience,
    MatchOptions,
    Score,
    Stored,
)
from aislemap.storage.database import open_database
from aislemap.storage.locks import Locks
from recommender_svc import first_release, seen
from recommender_svc.matching import importing
from recommender_svc.matching.evaluation import evaluate
from recommender_svc.matching.interests import lessons, subscribers_for, wishes_of
from recommender_svc.matching.records import Records
from recommender_svc.matching.similarity import best_records
from recommender_svc.model_files import Model
from recommender_svc.models import Models
from recommender_svc.offers import Offers, key_of, needs_offers
from recommender_svc.ragged import Array
from recommender_svc.sources import Sources, check_top

FEEDBACK_STRENGTH = 0.5
_KEY = key_of(pl.col("store"), pl.col("item_id"))
_NO_PROFILE = "nothing is known of that subscriber's interests"


class Matching:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._models = Models(sources.settings, "records", Records)
        self._seen = seen.Seen(open_database(sources.settings, seen.SCHEMA, first_release.SCHEMA))

    def import_records(self, name: str, records: Table, replace: bool = False) -> Stored:
        if name == CATALOG:
            raise BadInputError(f"the records {name} follow the catalogue: choose another name")
        given = importing.with_ids(as_table(records, "records"))
        table = harmless = self._sources.harmless(given)
        with self._models.changing():
            old = self._models.get(name)
            before = importing.as_table(old) if old else given.clear()
            if not replace:
                table = pl.concat([before.join(given, on="id", how="anti"), harmless], how="diagonal")
            self._models.put(name, importing.build(table, old))
        added = harmless.join(before, on="id", how="anti").height
        removed = before.height + added - table.height
        return Stored(table.height, added, harmless.height - added, removed, given.height - harmless.height)

    def match(self, subscriber: str, options: MatchOptions, query: Sequence[str] = ()) -> list[Answer]:
        check_top(options.top)
        records = self._records(options.records)
        profile = self._sources.profile(subscriber) if subscriber else None
        if profile is None and not query:
            raise NotFoundError(f"{_NO_PROFILE}: give a query") if subscriber else BadInputError("give a query")
        allowed = self._allowed(options, records)
        if profile:
            viewed = self._viewed(options.records, [profile.subscriber]).get(profile.subscriber, [])
            viewed += self._acted_on(options.records, subscriber)
            allowed = _without(records, allowed, viewed + self._seen.ids(profile.subscriber, options.records))
        wishes = wishes_of(profile, records)
        return best_records(records, wishes, many(query, "query"), allowed, options.top, options.method)

    def digest(self, subscribers: Sequence[str], options: MatchOptions, peek: bool = False) -> list[Digest]:
        check_top(options.top)
        sources, name, records = self._sources, options.records, self._records(options.records)
        pseudonyms = {subscriber: sources.pseudonyms.of(subscriber) for subscriber in many(subscribers, "subscribers")}
        # Read before the lock is taken: a purge holds the profiles' locks while it waits for this one.
        wishes = {subscriber: wishes_of(sources.profile(subscriber), records) for subscriber in pseudonyms}
        viewed = self._viewed(name, list(pseudonyms.values()))
        for subscriber, pseudonym in pseudonyms.items():
            viewed[pseudonym] = viewed.get(pseudonym, []) + self._acted_on(name, subscriber)
        offered, newest = self._allowed(options, records), int(records.added.max(initial=0))
        with self._marking():
            found = {}
            for subscriber, pseudonym in pseudonyms.items():
                if wishes[subscriber] and not sources.ledger.suppresses(pseudonym):
                    allowed = _without(records, offered, viewed[pseudonym] + self._seen.ids(pseudonym, name))
                    allowed &= records.added > self._seen.digested(pseudonym, name)
                    found[pseudonym] = best_records(
                        records, wishes[subscriber], (), allowed, options.top, options.method
                    )
            with self._seen.database.transaction():
                for pseudonym, answers in () if peek else found.items():
                    self._seen.add(pseudonym, name, (answer.id for answer in answers))
                    self._seen.set_digested(pseudonym, name, newest)
        return [Digest(subscriber, found.get(pseudonym, [])) for subscriber, pseudonym in pseudonyms.items()]

    def match_audience(
        self, record: str, name: str, options: MatchOptions, min_score: float = MIN_SCORE
    ) -> MatchedAudience:
        sources, records = self._sources, self._records(options.records)
        if not min_score > 0:
            raise BadInputError("the least score must be above 0")
        number = _number_of(records, record)
        matched = subscribers_for(records, number, sources.profiles.interests(), options.method, min_score)
        viewers = [pl.Series("subscriber", self._seen.viewers(options.records, record), pl.String)]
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
        with self._marking():
            if not sources.ledger.suppresses(pseudonym):
                self._seen.add(pseudonym, records, [record])

    def evaluate_match(self, options: MatchOptions, views: Table | None = None) -> list[Score]:
        check_top(options.top)
        history = self._sources.history("items") if views is None else self._sources.table_history(views)[0]
        return evaluate(self._records(options.records), history, options.top)

    def seen_by(self, pseudonym: str) -> list[Answer]:
        return [
            Answer(record, 0, f"seen among the records {name}") for name, record in self._seen.everything(pseudonym)
        ]

    def purge(self, before: datetime | None) -> int:
        with self._marking():
            return self._seen.purge(self._sources.ledger.suppressed(), before)

    def _marking(self) -> AbstractContextManager[None]:
        """Held from asking the ledger to marking records as seen, so that nothing slips in behind a purge."""
        return Locks(self._sources.settings).held("recommender seen", "a digest or feedback")

    def _records(self, name: str) -> Records:
        if name == CATALOG:
            return self._models.following(name, self._sources.catalog.stamp, self._of_catalog)
        if (records := self._models.get(name)) is None:
            raise NotFoundError(f"there are no records named {name}: run `aislemap match import FILE --records {name}`")
        return records

    def _of_catalog(self, before: Records | None) -> Model:
        items = self._sources.catalog.items()
        facts, arrays = importing.build(importing.catalog_table(items), before, of_catalog=True)
        return Model(facts, {**arrays, **Offers.packed(items)})

    def _allowed(self, options: MatchOptions, records: Records) -> Array:
        only = options.only
        if options.records == CATALOG:
            self._sources.catalog.check_keys([key for key in only.exclude if records.ids.number_of(key) < 0])
            return records.offers.allowed(only)
        if needs_offers(only):
            raise BadInputError("imported records are filtered by a query, such as price=10..20 or category=tea")
        return _without(records, np.ones(records.size, bool), only.exclude)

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


def _without(records: Records, allowed: Array, ids: Sequence[str]) -> Array:
    allowed = allowed.copy()
    allowed[[number for number in map(records.ids.number_of, ids) if number >= 0]] = False
    return allowed


def _number_of(records: Records, record: str) -> int:
    if (number := records.ids.number_of(record)) < 0:
        raise NotFoundError(f"there is no record {record}; an item of the catalogue is written store:item_id")
    return number
