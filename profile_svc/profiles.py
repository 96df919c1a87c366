"""Interest profiles: reading them, editing them by hand, and feeding them live behaviour."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import polars as pl

from aislemap.errors import BadInputError, LimitError, NotFoundError, RefusedError
from aislemap.formats.arguments import many, text_column
from aislemap.ports.profile import (
    ACTION_SCHEMA,
    CATEGORY,
    INTEREST_SCHEMA,
    MAX_BATCH_PROFILES,
    PREDICTIONS,
    TREND_DAYS,
    TREND_PERIODS,
    Collected,
    Feature,
    Feedback,
    Folded,
    Interest,
    LiveAction,
    Overview,
    Prediction,
    Profile,
    UnknownCategory,
)
from aislemap.privacy.instants import microseconds
from aislemap.progress import Progress, unwatched
from profile_svc import evidence, predictions
from profile_svc.cohort import Cohort
from profile_svc.facts import day_of
from profile_svc.live import MAX_TERMS_CHARACTERS, Collector, is_private
from profile_svc.notes import FEEDBACK, FeatureNotes, Note, without_sensitive
from profile_svc.population import Moment, Population
from profile_svc.trends import Trends

MAX_PREDICTIONS = 10_000
MAX_AUDITED_CHARACTERS = 16_384
MAX_FEEDBACK = 1000
_BATCH_MEMBERS = 50_000
_UNKNOWN = "there is no profile of this subscriber"


class EmbeddedProfiles:
    def __init__(self, population: Population, collector: Collector) -> None:
        self._population = population
        self._collector = collector
        self._trends = Trends(population)

    def profile(self, subscriber: str) -> Profile:
        pseudonym = self._audited("profile show", subscriber)
        if found := self.find(pseudonym, self._population.earlier(subscriber)):
            return found
        raise NotFoundError(_UNKNOWN)

    def profiles(self, subscribers: Sequence[str] | pl.Series) -> list[Profile | None]:
        asked = text_column(subscribers, "subscribers").fill_null("")
        if len(asked) > MAX_BATCH_PROFILES:
            raise LimitError(f"one call reads at most {MAX_BATCH_PROFILES:,} profiles")
        with self._population.database.transaction():
            pseudonyms = [self._audited("profile show", subscriber) for subscriber in asked]
        earlier = self._population.earlier
        people = {pseudonym: [pseudonym, *earlier(one)] for pseudonym, one in zip(pseudonyms, asked, strict=True)}
        found = self._population.read(lambda moment: self._profiles_at(moment, [*people.values()])) if people else {}
        return list(map(found.get, pseudonyms))

    def find(self, pseudonym: str, earlier: Sequence[str] = ()) -> Profile | None:
        return self._population.read(lambda moment: self.profile_at(moment, pseudonym, earlier))

    def profile_at(self, moment: Moment, pseudonym: str, earlier: Sequence[str]) -> Profile | None:
        """For callers that audit the read themselves."""
        return self._profiles_at(moment, [[pseudonym, *earlier]]).get(pseudonym)

    def _profiles_at(self, moment: Moment, people: list[list[str]]) -> dict[str, Profile]:
        cohort, authors = self._population.several(moment, people)
        found = cohort.interests(moment.fading, self._population.options.max_interests, range(cohort.size))
        interests = defaultdict(list)
        for member, label, weight, views, dwell, day, declared in zip(*map(np.ndarray.tolist, found), strict=True):
            names, last_seen = (moment.tree.ids[label], moment.tree.names[label]), day_of(day) if day else None
            interests[member].append(
                Interest(*names, weight, views, dwell, last_seen, "declared" if declared else "observed")
            )
        return {
            own[0]: Profile(own[0], day_of(moment.as_of), interests[member], self._features_of(moment, own, authors))
            for member, own in enumerate(people)
            if cohort.present[member]
        }

    def _features_of(self, moment: Moment, pseudonyms: list[str], authors: set[str]) -> list[Feature]:
        noted = FeatureNotes(defaultdict(list), {})
        for one in filter(authors.__contains__, reversed(pseudonyms)):
            for _, notes in self._population.notes.features(one, one):
                noted.declared.update(notes.declared)
                for feature, seen in notes.evidence.items():
                    noted.evidence[feature] += seen
        return self._features(moment, noted) if any(noted) else []

    def predict(self, subscriber: str, top: int = PREDICTIONS) -> list[Prediction]:
        if not 0 < top <= MAX_PREDICTIONS:
            raise BadInputError(f"the number of predictions is from 1 to {MAX_PREDICTIONS:,}")
        pseudonym = self._audited("profile predict", subscriber)

        def read(moment: Moment) -> list[Prediction] | None:
            own = self._population.one(moment, pseudonym, self._population.earlier(subscriber))
            return predictions.predict(self._population, moment, own, top) if own else None

        if (predicted := self._population.read(read)) is None:
            raise NotFoundError(_UNKNOWN)
        return predicted

    def interests(self) -> Iterator[pl.DataFrame]:
        self._population.audit.record("profile export")
        moment, cohorts = self._population.read(lambda moment: (moment, self._population.everyone(moment)))
        partitions = self._population.facts.partitions
        for partition, cohort in enumerate(cohorts):
            noted = self._population.notes.features(partitions.start(partition), partitions.start(partition + 1))
            rows = [
                (subscriber, feature.attribute, feature.value, None, feature.weight)
                for subscriber, notes in noted
                for feature in self._features(moment, notes)
            ]
            features = pl.DataFrame(rows, INTEREST_SCHEMA, orient="row")
            for first in range(0, cohort.size, _BATCH_MEMBERS):
                members = range(first, min(first + _BATCH_MEMBERS, cohort.size))
                own = features.filter(pl.col("subscriber").is_in(cohort.subscribers[first : members.stop].implode()))
                batch = self._interest_rows(moment, cohort, members)
                if own.height:
                    batch = pl.concat([batch, own]).sort("subscriber", maintain_order=True)
                yield self._unsuppressed(batch, "subscriber")

    def declare(self, subscriber: str, value: str, weight: float | None, attribute: str = CATEGORY) -> None:
        if weight is not None and not 0 <= weight <= 1:
            raise BadInputError("a weight is from 0 to 1")
        pseudonym = self._editable("profile declare", subscriber)
        attribute, value, label = self._subject(attribute, value)
        self._population.notes.declare(
            pseudonym, attribute, value, label, weight, self._population.options.max_interests
        )

    def feedback(self, subscriber: str, changes: Sequence[Feedback]) -> None:
        if len(changes := many(changes, "changes")) > MAX_FEEDBACK:
            raise LimitError(f"feedback has at most {MAX_FEEDBACK:,} changes")
        if not all(-1 <= change.strength <= 1 for change in changes):
            raise BadInputError("the strength of feedback is from -1 to 1")
        pseudonym = self._editable("profile feedback", subscriber)
        now = microseconds(datetime.now(UTC))
        notes = []
        for change in changes:
            with suppress(RefusedError):
                attribute, value, label = self._subject(change.attribute, change.value)
                note = Note(pseudonym, None, now, FEEDBACK, label=label, score=evidence.FEEDBACK * change.strength)
                notes.append(note._replace(attribute=attribute, value=value) if label is None else note)
        if changes and not notes:
            raise RefusedError("this feedback is all about sensitive subjects, so none of it is stored")
        self._population.notes.add(notes)

    def revision(self) -> str:
        return hashlib.sha256(repr(self._population.read(lambda moment: moment.revision)).encode()).hexdigest()[:16]

    def collect(self, actions: Iterable[LiveAction]) -> Collected:
        return self._collector.collect(actions)

    def actions(self, subscriber: str = "") -> Iterator[pl.DataFrame]:
        pseudonym = self._population.pseudonym(subscriber) if subscriber else ""
        self._population.audit.record("profile actions", pseudonym)
        rules = self._population.labels.sensitivity()
        pseudonyms = [pseudonym, *(self._population.earlier(subscriber) if subscriber else ())]
        for page in chain.from_iterable(map(self._population.notes.pages, pseudonyms)):
            tree = self._population.labels.tree()
            rows = [
                (*note[:7], *((None, None) if note.label is None else (tree.ids[note.label], tree.names[note.label])),
                 note.dwell, note.value)
                for _, note in without_sensitive(page, tree, rules)
                if note.action != FEEDBACK
            ]  # fmt: skip
            frame = pl.DataFrame(rows, {**ACTION_SCHEMA, "time": pl.Int64}, orient="row").cast(ACTION_SCHEMA)
            yield self._unsuppressed(self._unsuppressed(frame, "subscriber"), "session")

    def unknown_categories(self) -> list[UnknownCategory]:
        return self._collector.tags.unknown()

    def overview(self) -> Overview:
        return self._trends.overview()

    def trends(self, days: int = TREND_DAYS, periods: int = TREND_PERIODS) -> pl.DataFrame:
        return self._trends.by_period(days, periods)

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = "local") -> Folded:
        return self._population.facts.fold(rebuild, progress, engine)

    def collector_secret(self) -> str:
        self._population.audit.record("collector secret")
        # It comes from the pseudonym key, so all replicas agree on it, and it reveals nothing of that key.
        return self._population.pseudonyms.derive("collector").of("secret")

    def audit_console(self, action: str, analyst: str, details: Mapping[str, str]) -> None:
        if len(repr((action, analyst, details))) > MAX_AUDITED_CHARACTERS or {"action", "subscriber", "self"} & set(
            details
        ):
            raise BadInputError(
                f"a console's audit entry has at most {MAX_AUDITED_CHARACTERS:,} characters, and no subscriber"
            )
        self._population.audit.record(f"console {action}", "", **{**details, "analyst": analyst})

    def _audited(self, action: str, subscriber: str) -> str:
        pseudonym = self._population.pseudonym(subscriber)
        self._population.audit.record(action, pseudonym)
        return pseudonym

    def _editable(self, action: str, subscriber: str) -> str:
        pseudonym = self._audited(action, subscriber)
        granted = self._population.ledger.state(pseudonym) == "granted"
        if not granted and not self.find(pseudonym, self._population.earlier(subscriber)):
            raise RefusedError("this subscriber has no profile and no consent on record: grant consent first")
        return pseudonym

    def _subject(self, attribute: str, value: str) -> tuple[str, str, int | None]:
        """The attribute and value as they are stored, and for a category its code."""
        attribute, value = attribute.strip(), " ".join(value.split())
        if attribute == CATEGORY:
            code = self._population.labels.code(value)
            return attribute, self._population.labels.tree().ids[code], code
        if not value or max(len(attribute), len(value)) > MAX_TERMS_CHARACTERS:
            raise BadInputError(f"a feature has a value, and at most {MAX_TERMS_CHARACTERS} characters in each part")
        if is_private(self._population.labels.sensitivity(), f"{attribute}, {value}"):
            raise RefusedError("this feature names a sensitive subject or a person, so it is not stored")
        return attribute, value, None

    def _features(self, moment: Moment, notes: FeatureNotes) -> list[Feature]:
        rules = self._population.labels.sensitivity()
        features = {
            key: Feature(
                *key, float(evidence.weight_of(sum(moment.fading[day] * score for day, score in seen))), "observed"
            )
            for key, seen in notes.evidence.items()
        }
        features |= {key: Feature(*key, weight, "declared") for key, weight in notes.declared.items()}
        shown = (one for one in features.values() if one.weight and not rules.mentions(f"{one.attribute}, {one.value}"))
        strongest = sorted(shown, key=lambda feature: (-feature.weight, feature.attribute, feature.value))
        return strongest[: self._population.options.max_interests]

    def _interest_rows(self, moment: Moment, cohort: Cohort, members: range) -> pl.DataFrame:
        found = cohort.interests(moment.fading, self._population.options.max_interests, members)
        names, ids = (pl.Series(texts, dtype=pl.String) for texts in (moment.tree.names, moment.tree.ids))
        return pl.select(
            subscriber=cohort.subscribers.gather(found.member),
            attribute=pl.repeat(CATEGORY, len(found.member)),
            value=names.gather(found.label),
            label_id=ids.gather(found.label),
            weight=pl.Series(found.weight),
        )

    def _unsuppressed(self, frame: pl.DataFrame, column: str) -> pl.DataFrame:
        return frame.filter(~pl.col(column).is_in(self._population.ledger.suppressed().implode()).fill_null(False))
