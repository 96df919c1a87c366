"""A subscriber's rights: consent, access and erasure; and the operator's duties: retention and the audit log."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.ports.privacy import Consents, Purged, Receipt
from aislemap.privacy.audit import AuditEntry
from aislemap.privacy.consent import Entry
from aislemap.privacy.consent_lists import dated
from aislemap.privacy.instants import from_microseconds
from aislemap.privacy.purges import PurgeHistory
from aislemap.privacy.receipts import receipt_number
from aislemap.progress import Progress, unwatched
from aislemap.settings import Section
from aislemap.storage import filesystem
from aislemap.storage.events import Area, EventLog
from profile_svc.audiences import EmbeddedAudiences
from profile_svc.live import LookUp
from profile_svc.population import Population
from profile_svc.profiles import EmbeddedProfiles
from profile_svc.purge import purge_log, purge_notes

Days = Annotated[float, msgspec.Meta(ge=0, le=36_500)]


class PrivacySettings(Section, frozen=True):
    """`[privacy]`"""

    retention_days: Days = 90
    audit_days: Days = 730


class Models(NamedTuple):
    """The recommender's share of the duties."""

    purge: Callable[[datetime], int]
    held_about: Callable[[str], object]


class EmbeddedPrivacy:
    def __init__(self, population: Population, profiles: EmbeddedProfiles, look_up: LookUp, models: Models) -> None:
        self._population = population
        self._profiles = profiles
        self._audiences = EmbeddedAudiences(population)
        self._look_up = look_up
        self._models = models
        self._ledger = population.ledger
        self._audit = population.audit
        self._purges = PurgeHistory(population.settings)

    def grant(self, subscribers: Sequence[str], renew: bool = False) -> Consents:
        if renew and len(subscribers) != 1:
            raise BadInputError("a withdrawal outlasts any list: renew consent for one subscriber at a time")
        pseudonyms = self._population.pseudonyms_of(subscribers)
        if renew and self._ledger.state(pseudonyms[0]) == "erased":
            raise RefusedError("this subscriber was erased, which is final")
        changed = self._ledger.grant(dated(pseudonyms.to_frame("subscriber"), None), renew)
        self._record("consent renew" if renew else "consent grant", pseudonyms)
        refused = int(pseudonyms.is_in(self._ledger.suppressed().implode()).sum())
        return Consents(changed, len(pseudonyms) - changed - refused, refused)

    def withdraw(self, subscribers: Sequence[str]) -> Consents:
        pseudonyms = self._population.pseudonyms_of(subscribers)
        changed = self._ledger.record(pseudonyms, "withdrawn")
        self._record("consent withdraw", pseudonyms)
        return Consents(changed, len(pseudonyms) - changed)

    def export_subscriber(self, subscriber: str) -> dict[str, Any]:
        pseudonym = self._population.pseudonym(subscriber)
        self._audit.record("privacy export", pseudonym)
        entry = self._ledger.entry(pseudonym)
        held: dict[str, Any] = {
            "subscriber": pseudonym,
            "consent": entry and {"state": entry.state, "since": from_microseconds(entry.changed)},
        }
        if not self._ledger.suppresses(pseudonym):
            held |= {
                "profile": self._profiles.find(pseudonym),
                "events": self._records("events", pseudonym),
                "waiting": self._records("waiting", pseudonym),
                **self._notes(pseudonym),
                **self._audiences.held_about(pseudonym),
                "recommender": self._models.held_about(subscriber),
                "audit": list(self._audit.entries(subscriber=pseudonym)),
            }
        exported: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(held))
        return exported

    def erase(self, subscriber: str) -> Receipt:
        pseudonym = self._population.pseudonym(subscriber)
        self._ledger.record([pseudonym], "erased")
        receipt = self._receipt(self._ledger.entry(pseudonym))
        self._audit.record("privacy erase", receipt=receipt.receipt)
        return receipt

    def receipt(self, receipt: str) -> Receipt:
        return self._receipt(self._ledger.erasure(receipt.strip()))

    def _receipt(self, entry: Entry | None) -> Receipt:
        if entry is None:
            raise NotFoundError("no erasure has this receipt")
        erased_at = from_microseconds(entry.changed)
        return Receipt(
            receipt_number(entry.subscriber, erased_at), erased_at, self._purges.first_to_cover(entry.revision)
        )

    def purge(self, progress: Progress = unwatched) -> Purged:
        options = self._population.settings.section("privacy", PrivacySettings)
        with filesystem.locked(self._population.settings.folder("locks") / "purge"):
            started, version = datetime.now(UTC), self._ledger.version()
            before = started - timedelta(days=options.retention_days)
            removed = purge_log(self._population, self._look_up, before, progress)
            removed |= purge_notes(self._population, self._look_up, before)
            suppressed = self._ledger.suppressed()
            removed["audience members"] = self._audiences.purge(suppressed, before)
            removed["recommender"] = self._models.purge(before)
            removed["audit entries"] = self._audit.purge(started - timedelta(days=options.audit_days))
            self._audit.record("privacy purge", cut_off=before.isoformat())
            self._purges.add(version)
        return Purged(before, removed)

    def audit(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]:
        pseudonym = self._population.pseudonym(subscriber) if subscriber else ""
        self._audit.record("privacy audit", pseudonym)
        if since and not since.tzinfo:
            since = since.replace(tzinfo=UTC)
        return iter(()) if self._ledger.suppresses(pseudonym) else self._audit.entries(since, pseudonym)

    def _record(self, action: str, pseudonyms: pl.Series) -> None:
        self._audit.record(action, pseudonyms[0] if len(pseudonyms) == 1 else "", subscribers=len(pseudonyms))

    def _records(self, area: Area, pseudonym: str) -> list[dict[str, Any]]:
        rows = EventLog(self._population.settings).scan(area).filter(subscriber=pseudonym)
        return rows.drop("subscriber").sort("start", "store", "item_id").collect().to_dicts()

    def _notes(self, pseudonym: str) -> dict[str, list[dict[str, Any]]]:
        noted = [note for page in self._population.notes.pages(pseudonym) for _, note in page]
        declarations, tree = self._population.notes.declarations(pseudonym), self._population.labels.tree()
        return {
            "live_actions": [
                {name: value for name, value in note._asdict().items() if name != "subscriber"}
                | {"time": datetime.fromtimestamp(note.time / 1e6, UTC)}
                | {"label": None if note.label is None else tree.names[note.label]}
                for note in noted
            ],
            "declared": [
                {"attribute": attribute, "value": value if label is None else tree.names[label], "weight": weight}
                for _, attribute, value, label, weight in declarations
            ],
        }
