"""What the recommender reads of the rest of aislemap. Each loads when first used: a user's file needs none of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.formats.arguments import Table, as_table
from aislemap.ports.recommender import ANSWERS_A_CALL, Level
from aislemap.settings import Section, Settings

if TYPE_CHECKING:
    import polars as pl

    from aislemap.ports.labeler import Labeler
    from aislemap.ports.profile import Audiences, Profile, Profiles
    from aislemap.privacy.audit import AuditLog
    from aislemap.privacy.consent import ConsentLedger
    from aislemap.privacy.pseudonyms import Pseudonyms
    from aislemap.privacy.sensitive import Sensitivity
    from aislemap.storage.events import EventLog, Part
    from recommender_svc.catalog import Catalog


class RecommenderSettings(Section, frozen=True):
    """`[recommender]`: how many of the latest events the rules and models read, which bounds their memory."""

    max_events: Annotated[int, msgspec.Meta(ge=1)] = 3_000_000


class Neighbours(NamedTuple):
    labeler: Callable[[], Labeler]
    profiles: Callable[[], Profiles]
    audiences: Callable[[], Audiences]
    events: Callable[[], EventLog]
    ledger: Callable[[], ConsentLedger]
    audit: Callable[[], AuditLog]
    pseudonyms: Callable[[], Pseudonyms]
    sensitivity: Callable[[], Sensitivity]


def check_top(top: int) -> None:
    if top < 1:
        raise BadInputError("the number of answers must be 1 or more")
    if top > ANSWERS_A_CALL:
        raise LimitError(f"the number of answers may be {ANSWERS_A_CALL:,} at most")


class Sources:
    def __init__(self, settings: Settings, neighbours: Neighbours) -> None:
        self.settings, self._neighbours = settings, neighbours

    @cached_property
    def catalog(self) -> Catalog:
        from recommender_svc.catalog import Catalog

        return Catalog(self._neighbours.labeler(), lambda: self.sensitivity)

    @cached_property
    def profiles(self) -> Profiles:
        return self._neighbours.profiles()

    @cached_property
    def audiences(self) -> Audiences:
        return self._neighbours.audiences()

    @cached_property
    def events(self) -> EventLog:
        return self._neighbours.events()

    @cached_property
    def ledger(self) -> ConsentLedger:
        return self._neighbours.ledger()

    @cached_property
    def audit(self) -> AuditLog:
        return self._neighbours.audit()

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        return self._neighbours.pseudonyms()

    @property
    def sensitivity(self) -> Sensitivity:
        return self._neighbours.sensitivity()

    @property
    def crowd(self) -> int:
        from aislemap.ports.profile import MIN_SHOWN

        return MIN_SHOWN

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

        paths = [name for name in ("category", "label") if name in rows.columns]
        return rows.filter(~withheld(rows.select(paths), self.sensitivity)) if paths else rows

    def history(self, level: Level, depth: int = 0) -> pl.DataFrame:
        """Everyone's views."""
        from recommender_svc.history import own_history

        return own_history(*self._harmless_records(), level, depth)

    def orders(self, level: Level, depth: int = 0) -> pl.DataFrame:
        """Everyone's purchases, as a history whose sessions are orders."""
        from recommender_svc.history import own_orders

        return own_orders(*self._harmless_records(), level, depth)

    def catalogued_stores(self) -> list[str]:
        """Those whose items the catalogue has labelled in logs."""
        import polars as pl

        items = self._latest_events().filter(pl.col("item_id").is_not_null())
        return items.select(pl.col("store").unique()).collect().to_series().to_list()

    def _harmless_records(self) -> tuple[pl.LazyFrame, list[pl.DataFrame]]:
        """The events and the live actions. Labels are judged again, as a rule may have come after the event."""
        import polars as pl

        events = self._latest_events()
        labels = self.harmless(events.select(pl.col("label").unique()).collect())["label"]
        actions = [self.harmless(batch) for batch in self.profiles.actions()]
        return events.filter(pl.col("label").is_in(labels.implode())), actions

    def _latest_events(self) -> pl.LazyFrame:
        import polars as pl

        most = self.settings.section("recommender", RecommenderSettings).max_events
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

    def table_history(self, views: Table) -> tuple[pl.DataFrame, int]:
        """The views in a user's table, and how many were withheld as sensitive or as of suppressed subscribers."""
        import polars as pl

        from aislemap.formats.views import sent_views
        from recommender_svc.table_history import table_history

        table = sent_views(as_table(views, "views"))
        kept = table_history(self.harmless(table), lambda: self.pseudonyms)
        kept = kept.filter(~pl.col("subscriber").is_in(self.ledger.suppressed().implode()).fill_null(False))
        return kept, table.height - kept.height
