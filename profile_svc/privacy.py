"""A subscriber's rights: consent, access and erasure; and the operator's duties: retention and the audit log."""

import heapq
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from aislemap.ports.privacy import Purged
from aislemap.privacy.audit import AuditEntry
from aislemap.privacy.consent import Entry
from aislemap.privacy.consent_index import StoredLists
from aislemap.privacy.instants import from_microseconds
from aislemap.privacy.ledger_copy import LedgerCopy
from aislemap.progress import Progress, unwatched
from aislemap.settings import Section
from aislemap.storage.events import Area
from aislemap.storage.locks import Locks
from profile_svc import first_release
from profile_svc.audiences import EmbeddedAudiences
from profile_svc.consents import ConsentDesk
from profile_svc.live import LookUp
from profile_svc.population import Population
from profile_svc.profiles import EmbeddedProfiles
from profile_svc.purge import purge_log, purge_notes

Days = Annotated[float, msgspec.Meta(ge=0, le=36_500)]


class PrivacySettings(Section, frozen=True):
    """`[privacy]`"""

    retention_days: Days = 90
    audit_days: Days = 730


class Others(NamedTuple):
    """The labeler's and the recommender's share of the duties."""

    look_up: LookUp
    rejudge: Callable[[], object]
    purge_models: Callable[[datetime], int]
    held_by_models: Callable[[str], object]


class EmbeddedPrivacy(ConsentDesk):
    def __init__(self, population: Population, profiles: EmbeddedProfiles, others: Others) -> None:
        super().__init__(population)
        self._profiles = profiles
        self._audiences = EmbeddedAudiences(population)
        self._others = others

    def export_subscriber(self, subscriber: str) -> dict[str, Any]:
        pseudonym, earlier = self._population.pseudonym(subscriber), self._population.earlier(subscriber)
        pseudonyms = [pseudonym, *earlier]
        self._audit.record("privacy export", pseudonym)
        suppressed = self._ledger.suppressed_among(pseudonyms)
        entry = next(filter(None, map(self._ledger.entry, suppressed or pseudonyms)), None)
        held: dict[str, Any] = {"subscriber": pseudonym, "consent": entry and _described(entry)}
        if not suppressed:
            events = self._records("events", pseudonyms)
            held |= {
                "profile": self._profiles.profile_at(self._population.moment_from(events), pseudonym, earlier),
                "events": events.drop("subscriber").to_dicts(),
                "waiting": self._records("waiting", pseudonyms).drop("subscriber").to_dicts(),
                "recommender": self._others.held_by_models(subscriber),
            }
            for one in pseudonyms:
                lists: dict[str, Any] = {**self._notes(one), **self._audiences.held_about(one)}
                for name, rows in (lists | {"audit": self._audit.entries(subscriber=one)}).items():
                    held.setdefault(name, []).extend(rows)
        exported: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(held))
        return exported

    def purge(self, progress: Progress = unwatched) -> Purged:
        settings, look_up = self._population.settings, self._others.look_up
        options, copy = settings.section("privacy", PrivacySettings), LedgerCopy(settings, self._ledger)
        with Locks(settings).held("purge", "a purge"):
            copy.compact()
            started, version = datetime.now(UTC), self._ledger.version()
            before = started - timedelta(days=options.retention_days)
            self._others.rejudge()
            removed = purge_log(self._population, look_up, before, progress)
            removed |= purge_notes(self._population, look_up, before)
            removed["audience members"] = self._audiences.purge(self._ledger.suppressed(), before)
            removed["recommender"] = self._others.purge_models(before)
            removed["audit entries"] = self._audit.purge(started - timedelta(days=options.audit_days))
            with self._population.log.writer():
                StoredLists(settings).purge(before)
            bytes_gone_by = first_release.remove_leftovers(settings)
            database = self._ledger.database
            # The ledger can be large, and no row ever leaves it.
            database.scrub(*(table for table in database.tables() if table != "consents"))
            self._audit.record("privacy purge", cut_off=before.isoformat())
            self._purges.add(version, bytes_gone_by)
        return Purged(before, removed)

    def audit(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]:
        if not subscriber:
            self._audit.record("privacy audit")
            return self._audit.entries(since)
        pseudonyms = [self._population.pseudonym(subscriber), *self._population.earlier(subscriber)]
        self._audit.record("privacy audit", pseudonyms[0])
        if self._ledger.suppressed_among(pseudonyms):
            return iter(())
        return heapq.merge(*(self._audit.entries(since, one) for one in pseudonyms), key=lambda entry: entry.time)

    def _records(self, area: Area, pseudonyms: list[str]) -> pl.DataFrame:
        rows = self._population.log.scan(area).filter(pl.col("subscriber").is_in(pseudonyms))
        return rows.collect(engine="streaming").sort("start", "store", "item_id")

    def _notes(self, pseudonym: str) -> dict[str, list[dict[str, Any]]]:
        noted = [note for page in self._population.notes.pages(pseudonym) for _, note in page]
        declarations, tree = self._population.notes.declarations(pseudonym), self._population.labels.tree()
        return {
            "live_actions": [
                {name: value for name, value in note._asdict().items() if name not in ("subscriber", "page_key")}
                | {"time": from_microseconds(note.time)}
                | {"label": None if note.label is None else tree.names[note.label]}
                for note in noted
            ],
            "declared": [
                {"attribute": attribute, "value": value if label is None else tree.names[label], "weight": weight}
                for _, attribute, value, label, weight in declarations
            ],
        }


def _described(entry: Entry) -> dict[str, object]:
    since = entry.changed if entry.since is None else entry.since
    until = {} if entry.until is None else {"until": from_microseconds(entry.until)}
    return {"state": entry.state, "since": from_microseconds(since), **until}
