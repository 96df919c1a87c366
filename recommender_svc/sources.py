"""What the recommender reads of the rest of aislemap. Each loads when first used: a user's file needs none of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.ports.recommender import ANSWERS_A_CALL, Level
from aislemap.settings import Section, Settings
from aislemap.storage import filesystem

if TYPE_CHECKING:
    import polars as pl

    from aislemap.ports.labeler import Labeler
    from aislemap.ports.profile import Audiences, Profile, Profiles
    from aislemap.privacy.audit import AuditLog
    from aislemap.privacy.consent import ConsentLedger
    from aislemap.privacy.pseudonyms import Pseudonyms
    from aislemap.privacy.sensitive import Sensitivity
    from aislemap.storage.events import EventLog, Part


class RecommenderSettings(Section, frozen=True):
    """`[recommender]`: how many of the latest events the rules and models read, which bounds their memory."""

    max_events: Annotated[int, msgspec.Meta(ge=1)] = 3_000_000


class Neighbours(NamedTuple):
    labeler: Callable[[], Labeler]
    profiles: Callable[[], Profiles]
    audiences: Callable[[], Audiences]


def check_top(top: int) -> None:
    if top < 1:
        raise BadInputError("the number of answers must be 1 or more")
    if top > ANSWERS_A_CALL:
        raise LimitError(f"the number of answers may be {ANSWERS_A_CALL:,} at most")


class Sources:
    def __init__(self, settings: Settings, neighbours: Neighbours) -> None:
        self._settings, self._neighbours = settings, neighbours
        self._home = settings.home / "recommender"

    def folder(self, part: str) -> Path:
        return self._home / part

    def changing(self, part: str) -> AbstractContextManager[None]:
        """Held from reading a model's sources to writing it, so that nothing slips in behind a purge."""
        return filesystem.locked(self._settings.folder("locks") / f"recommender-{part}")

    @cached_property
    def labeler(self) -> Labeler:
        return self._neighbours.labeler()

    @cached_property
    def profiles(self) -> Profiles:
        return self._neighbours.profiles()

    @cached_property
    def audiences(self) -> Audiences:
        return self._neighbours.audiences()

    @cached_property
    def events(self) -> EventLog:
        from aislemap.storage.events import EventLog

        return EventLog(self._settings)

    @cached_property
    def ledger(self) -> ConsentLedger:
        from aislemap.privacy.consent import ConsentLedger

        return ConsentLedger(self._settings)

    @cached_property
    def audit(self) -> AuditLog:
        from aislemap.privacy.audit import AuditLog

        return AuditLog(self._settings)

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        from aislemap.privacy.pseudonyms import load_pseudonyms

        return load_pseudonyms(self._settings)

    @cached_property
    def sensitivity(self) -> Sensitivity:
        from aislemap.privacy.sensitive import Sensitivity

        return Sensitivity(self._settings)

    @property
    def crowd(self) -> int:
        from aislemap.ports.profile import MIN_SHOWN

        return MIN_SHOWN

    def consent_version(self) -> str:
        # Looking for the ledger's folder first spares a home without one the import of Polars.
        return str(self.ledger.version() if (self._settings.home / "consent").exists() else None)

    def last_commit(self) -> int:
        commits = self.events.commits()
        return commits[-1].number if commits else 0

    def profile(self, subscriber: str) -> Profile | None:
        """None alike for a subscriber who is unknown, withdrew or was erased."""
        try:
            return self.profiles.profile(subscriber)
        except NotFoundError:
            return None

    def audience_size(self, name: str) -> int | None:
        """Blurred, as the profile service shows every size."""
        from aislemap.ports.profile import Rule

        return self.audiences.size(Rule(audience=name)).members

    def harmless(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows whose `category` and `label`, if they have them, are not sensitive."""
        from aislemap.privacy.withholding import withheld

        return rows.filter(~withheld(rows, self.sensitivity)) if {"category", "label"} & set(rows.columns) else rows

    def history(self, level: Level, depth: int = 0) -> pl.DataFrame:
        """Everyone's views. Labels are judged again, as a rule may have come after the event."""
        import polars as pl

        from recommender_svc.history import own_history

        events = self._latest_events()
        labels = self.harmless(events.select(pl.col("label").unique()).collect())["label"]
        actions = [self.harmless(batch) for batch in self.profiles.actions()]
        return own_history(events.filter(pl.col("label").is_in(labels.implode())), actions, level, depth)

    def _latest_events(self) -> pl.LazyFrame:
        import polars as pl

        most = self._settings.section("recommender", RecommenderSettings).max_events
        parts: list[Part] = []
        rows = 0
        for part in sorted(self.events.parts("events"), key=lambda part: part.day, reverse=True):
            if rows >= most and part.day != parts[-1].day:
                break
            parts.append(part)
            rows += part.rows
        events = self.events.scan(parts=parts)
        if rows <= most:
            return events
        earliest = events.select(pl.col("start").top_k(most).min()).collect().item()
        return events.filter(pl.col("start") >= earliest) if earliest else events

    def table_history(self, table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The views in a user's table, and how many were withheld as sensitive or as of suppressed subscribers."""
        import polars as pl

        from recommender_svc.history import table_history

        views = table_history(self.harmless(table), lambda: self.pseudonyms)
        views = views.filter(~pl.col("subscriber").is_in(self.ledger.suppressed().implode()).fill_null(False))
        return views, table.height - views.height

    def catalog_stamp(self) -> str:
        return f"{self.labeler.revision()} {self.sensitivity.fingerprint}"

    def catalog(self) -> Iterator[pl.DataFrame]:
        """The items that are not sensitive: `id` (store:item_id), `store`, `label`, `category` and `attributes`."""
        import polars as pl

        from recommender_svc.history import item_key

        for store in self.labeler.stores():
            for items in self.labeler.items(store):
                items = self.harmless(items).with_columns(store=pl.lit(store))
                key = item_key(pl.col("store"), pl.col("item_id"))
                yield items.select("store", "label", "category", "attributes", id=key)
