"""Everyone who has a profile, as of now: it catches up with the log, and hides who withdrew or was erased."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from aislemap.parallel import side_by_side
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.identifiers import canonical_ids, checked_id
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap.storage.events import EventLog
from profile_svc.cohort import Cohort, Declared
from profile_svc.database import SCHEMA, Counters, read_counters
from profile_svc.enrolment import Enrolment
from profile_svc.evidence import ProfileSettings, fading
from profile_svc.facts import NO_FACTS, Column, Facts, day_number
from profile_svc.fold import Fold, RunOnEngine
from profile_svc.fold_plans import Manifest
from profile_svc.fold_tasks import FoldPorts
from profile_svc.notes import Notes
from profile_svc.roster import DIGEST, NOBODY, Roster, digests_of, distinct
from profile_svc.tree import Tree
from profile_svc.visits import as_numbers, facts_of, label_code

T = TypeVar("T")


class Moment(NamedTuple):
    """The state that one read sees."""

    manifest: Manifest
    counters: Counters
    consents: int
    tree: Tree
    as_of: int
    fading: Column
    own_facts: Facts | None = None  # one subscriber's, in place of the manifest's

    @property
    def history(self) -> tuple[object, ...]:
        """Changes with anything but live actions and declared interests."""
        return self.manifest.stamp, self.counters.labels, self.counters.purges, self.consents, self.as_of

    @property
    def revision(self) -> tuple[object, ...]:
        return *self.history, self.counters.changes


class PopulationPorts(NamedTuple):
    fold: FoldPorts
    run_on_engine: RunOnEngine
    pseudonyms: Pseudonyms
    audit: AuditLog
    check_ledger: Callable[[], object]
    """Makes sure that the ledger is this data's, and lacks no suppression."""


class Population:
    def __init__(self, settings: Settings, ports: PopulationPorts) -> None:
        self.settings = settings
        self.options = settings.section("profile", ProfileSettings)
        self.pseudonyms, self.audit, self.labels = ports.pseudonyms, ports.audit, ports.fold.labels
        self.ledger = ports.fold.log.ledger
        self.database = open_database(settings, SCHEMA)
        self.notes = Notes(self.database, self.ledger)
        self.facts = Fold(settings, ports.fold, ports.run_on_engine)
        self._ports = ports
        self._kept: dict[str, tuple[object, Any]] = {}

    @property
    def log(self) -> EventLog:
        self._consents()
        return self._ports.fold.log

    def pseudonym(self, subscriber: str) -> str:
        return self.pseudonyms.of(checked_id(subscriber))

    def earlier(self, subscriber: str) -> list[str]:
        """The other pseudonyms under which the first release may have stored this subscriber."""
        if not self.pseudonyms.has_raw_ids:
            return []
        return self.pseudonyms.earlier(checked_ids([subscriber]))["pseudonym"].to_list()

    def read(self, work: Callable[[Moment], T]) -> T:
        consents = self._consents()
        return self.facts.read(lambda manifest: work(self._moment(manifest, chain(*manifest.days.values()), consents)))

    def moment_from(self, events: pl.DataFrame) -> Moment:
        """For `one`, from all of that subscriber's events. It spares a fold of everyone else's."""
        labels = events.select("label_id", "label", pl.col("taxonomy_version").fill_null(0)).unique()
        days = self.facts.day_revisions()
        code = label_code(self.labels.add(labels.iter_rows()).codes)
        _, facts = facts_of(as_numbers(events.lazy(), code), np.array(list(days), int))
        moment = self._moment(Manifest(), days, self.ledger.version())
        return moment._replace(own_facts=facts._replace(member=np.zeros_like(facts.member)))

    def _moment(self, manifest: Manifest, days: Iterable[int], consents: int) -> Moment:
        counters, today = read_counters(self.database), day_number(datetime.now(UTC).date())
        # A clock may be a day ahead; a later time is a mistake, which must not age everyone else.
        newest = max(counters.newest_day, *(day for day in days if day <= today + 1), 0)
        as_of = min(newest or today, today)
        return Moment(manifest, counters, consents, self.labels.tree(counters), as_of, self.fading(as_of))

    def fading(self, as_of: int, slower: float = 1) -> Column:
        return fading(as_of, self.options.fade_days * slower)

    def kept(self, name: str, version: object, make: Callable[[], T]) -> T:
        """Remembers one result for each name, for as long as the version stays the same."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != version:
            kept = self._kept[name] = version, make()
        result: T = kept[1]
        return result

    def one(self, moment: Moment, pseudonym: str, earlier: Sequence[str] = ()) -> Cohort | None:
        """None for a subscriber who is unknown or suppressed."""
        cohort, _ = self.several(moment, [[pseudonym, *earlier]])
        return cohort if cohort.present[0] else None

    def several(self, moment: Moment, people: Sequence[Sequence[str]]) -> tuple[Cohort, set[str]]:
        """A member for each one's pseudonyms, of which today's comes first; and the pseudonyms that have notes."""
        member_of = {pseudonym: member for member, own in enumerate(people) for pseudonym in own}
        history = moment.own_facts or self._history(moment, member_of)
        authors = self.notes.authors_among(member_of)
        noted = [(member, one) for one, member in member_of.items() if one in authors]
        present = np.bincount(history.member, minlength=len(people)) > 0
        present[[member for member, _ in noted]] = True
        present &= list(map(self.ledger.suppressed_among(member_of).isdisjoint, people))
        rows = [(member, *row) for member, one in noted for row in self.notes.evidence_of(one)]
        live = Facts.of(*zip(*rows, strict=True)) if rows else NO_FACTS
        weights = {
            (member, label): weight for member, one in reversed(noted) for label, weight in self.notes.declared_by(one)
        }
        members, labels = np.array(list(weights), np.uint32).reshape(-1, 2).T
        said = Declared(members, labels, np.array(list(weights.values())))

        def roster() -> Roster:
            pseudonyms, numbers = zip(*sorted((own[0], member) for member, own in enumerate(people)), strict=True)
            return Roster.of(_digests(pseudonyms))._replace(member=np.array(numbers, np.uint32))

        blocks = [history.summed() if len(member_of) > len(people) else history]
        return Cohort(moment.tree, present, blocks, *_known(moment.tree, live, said), roster), authors

    def _history(self, moment: Moment, member_of: Mapping[str, int]) -> Facts:
        edition, found = moment.manifest.edition, []
        for partition, alike in groupby(sorted(member_of) if edition.segments else (), self.facts.partitions.of):
            facts = self.facts.store.read_some(partition, edition, _digests(pseudonyms := list(alike)))
            members = np.array([member_of[one] for one in pseudonyms], np.uint32)
            found.append(facts._replace(member=members[facts.member]))
        return Facts.joined(found)

    def everyone(self, moment: Moment) -> list[Cohort]:
        """A cohort for each partition."""
        return self.kept("everyone", moment.revision, lambda: self._cohorts(moment))

    def _consents(self) -> int:
        version = self.ledger.version()
        self.kept("sound ledger", version, self._ports.check_ledger)  # it may have been restored
        return version

    def _cohorts(self, moment: Moment) -> list[Cohort]:
        all_live, all_declared = self.notes.evidence(moment.counters), self.notes.declared()
        all_suppressed = self.ledger.suppressed().to_frame()
        partitions = self.facts.partitions

        def cohort(partition: int) -> Cohort:
            first, end = (pl.lit(partitions.start(number)) for number in (partition, partition + 1))
            live, declared, suppressed = (
                frame.filter(pl.col("subscriber").is_between(first, end, closed="left"))
                for frame in (all_live, all_declared, all_suppressed)
            )
            edition = moment.manifest.edition
            shard = self.facts.store.read(partition, edition) if edition.segments else None
            in_live, in_declared = digests_of(live["subscriber"]), digests_of(declared["subscriber"])
            noted, _ = distinct(np.concatenate([in_live, in_declared]))

            def make_roster() -> Roster:
                roster = shard.roster() if shard else NOBODY
                if not len(noted):
                    return roster
                enrolment = Enrolment(roster, self.settings.folder("scratch"))
                enrolment.add(noted)
                return enrolment.roster()

            roster = make_roster()
            present, hidden = roster.present(), roster.members_of(digests_of(suppressed["subscriber"]))
            present[hidden[hidden >= 0]] = False
            facts = Facts.of(roster.members_of(in_live), *(live[name] for name in Facts._fields[1:]))
            said = Declared(roster.members_of(in_declared), declared["label"].to_numpy(), declared["weight"].to_numpy())
            return Cohort(moment.tree, present, shard or (), *_known(moment.tree, facts, said), make_roster)

        return side_by_side(cohort, range(partitions.count))


def checked_ids(subscribers: Sequence[str]) -> pl.Series:
    """The operator's IDs in their one form, in order."""
    return canonical_ids(pl.Series("id", map(checked_id, subscribers), pl.String))


def _digests(pseudonyms: Iterable[str]) -> Column:
    return np.frombuffer(bytes.fromhex("".join(pseudonyms)), DIGEST)


def _known(tree: Tree, live: Facts, declared: Declared) -> tuple[Facts, Declared]:
    """Without the notes that have no label, or one that is newer than the tree."""
    return live.take(live.label < tree.size), declared.take(declared.label < tree.size)
