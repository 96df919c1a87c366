"""Everyone who has a profile, as of now: it catches up with the log, and hides who withdrew or was erased."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.taxonomy import Label
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from profile_svc.cohort import Cohort, Declared, side_by_side
from profile_svc.database import Counters, Database
from profile_svc.evidence import ProfileSettings, fading
from profile_svc.facts import NO_FACTS, Column, Facts, day_number
from profile_svc.fold import Folder, Folding, OpenEngine
from profile_svc.notes import Notes
from profile_svc.store import enrolled, member_count, members_of
from profile_svc.tree import Labels, Tree

T = TypeVar("T")

MAX_ID_CHARACTERS = 1024


class Moment(NamedTuple):
    """The state that one read sees."""

    folding: Folding
    counters: Counters
    consents: object
    tree: Tree
    as_of: int
    fading: Column

    @property
    def history(self) -> tuple[object, ...]:
        """Changes with anything but live actions and declared interests."""
        return self.folding.stamp, self.counters.labels, self.counters.purges, self.consents, self.as_of

    @property
    def revision(self) -> tuple[object, ...]:
        return *self.history, self.counters.changes


class Population:
    def __init__(self, settings: Settings, standard_labels: Callable[[], list[Label]], open_engine: OpenEngine) -> None:
        self.settings = settings
        self.options = settings.section("profile", ProfileSettings)
        self.pseudonyms = load_pseudonyms(settings)
        self.ledger = ConsentLedger(settings)
        self.audit = AuditLog(settings)
        self.database = Database(settings.folder("profile") / "notes.sqlite")
        self.labels = Labels(settings, self.database, self._more_labels)
        self.notes = Notes(self.database, self.ledger.suppresses)
        self.folder = Folder(settings, self.database, self.labels, open_engine)
        self._standard_labels = standard_labels
        self._kept: dict[str, tuple[object, Any]] = {}

    def pseudonym(self, subscriber: str) -> str:
        return self.pseudonyms.of_many([_id_bytes(subscriber)])[0]

    def pseudonyms_of(self, subscribers: Sequence[str]) -> pl.Series:
        """Each one once."""
        return self.pseudonyms.of_column(pl.Series(map(_id_bytes, subscribers), dtype=pl.Binary)).unique()

    def read(self, work: Callable[[Moment], T]) -> T:
        def at(folding: Folding) -> T:
            counters = self.database.counters()
            today = day_number(datetime.now(UTC).date())
            as_of = min(max(folding.manifest.newest_day, counters.newest_day) or today, today)
            tree = self.labels.tree(counters)
            return work(Moment(folding, counters, self.ledger.version(), tree, as_of, self.fading(as_of)))

        return self.folder.read(at)

    def fading(self, as_of: int, slower: float = 1) -> Column:
        return fading(as_of, self.options.fade_days * slower)

    def kept(self, name: str, version: object, make: Callable[[], T]) -> T:
        """Remembers one result for each name, for as long as the version stays the same."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != version:
            kept = self._kept[name] = version, make()
        result: T = kept[1]
        return result

    def one(self, moment: Moment, pseudonym: str) -> Cohort | None:
        """None for a subscriber who is unknown or suppressed."""
        if self.ledger.suppresses(pseudonym):
            return None
        history = self.folder.store.read_one(self.folder.partitions.of(pseudonym), moment.folding.segments, pseudonym)
        live, declared = NO_FACTS, np.zeros((0, 2))
        if self.notes.knows(pseudonym):
            if rows := self.notes.evidence_of(pseudonym):
                live = Facts.of(np.zeros(len(rows)), *list(zip(*rows, strict=True))[2:])
            declared = np.array(self.notes.declared_by(pseudonym)).reshape(-1, 2)
        elif not history.rows:
            return None
        roster = partial(pl.DataFrame, {"subscriber": [pseudonym], "member": [0]})
        said = Declared(np.zeros(len(declared), np.uint32), declared[:, 0].astype(np.uint32), declared[:, 1])
        return Cohort(moment.tree, np.ones(1, bool), [history], *_known(moment.tree, live, said), roster)

    def everyone(self, moment: Moment) -> list[Cohort]:
        """A cohort for each partition."""
        return self.kept("everyone", moment.revision, lambda: self._cohorts(moment))

    def _more_labels(self) -> list[Label]:
        self.folder.fold()
        return self._standard_labels()

    def _cohorts(self, moment: Moment) -> list[Cohort]:
        all_live, all_declared = self.notes.evidence(moment.counters), self.notes.declared()
        all_suppressed = self.ledger.suppressed().to_frame()
        partitions = self.folder.partitions

        def cohort(partition: int) -> Cohort:
            first, end = (pl.lit(partitions.start(number)) for number in (partition, partition + 1))
            live, declared, suppressed = (
                frame.filter(pl.col("subscriber").is_between(first, end, closed="left"))
                for frame in (all_live, all_declared, all_suppressed)
            )
            roster, history = self.folder.store.read(partition, moment.folding.segments)
            roster, _ = enrolled(roster, pl.concat([live["subscriber"], declared["subscriber"]]).unique().sort())
            present = np.zeros(member_count(roster), bool)
            present[roster["member"].to_numpy()] = True
            hidden = members_of(roster, suppressed["subscriber"])
            present[hidden[hidden >= 0]] = False
            noted = Facts.of(members_of(roster, live["subscriber"]), *(live[name] for name in Facts._fields[1:]))
            members = members_of(roster, declared["subscriber"])
            said = Declared(members, declared["label"].to_numpy(), declared["weight"].to_numpy())
            return Cohort(moment.tree, present, history, *_known(moment.tree, noted, said), roster.clone)

        return side_by_side(cohort, range(partitions.count))


def _id_bytes(subscriber: str) -> bytes:
    if not 0 < len(subscriber := subscriber.strip()) <= MAX_ID_CHARACTERS:
        raise BadInputError(f"a subscriber's ID has from 1 to {MAX_ID_CHARACTERS} characters")
    try:
        return subscriber.encode()
    except UnicodeEncodeError:
        raise BadInputError("a subscriber's ID must be UTF-8 text") from None


def _known(tree: Tree, live: Facts, declared: Declared) -> tuple[Facts, Declared]:
    """Without the notes that have no label, or one that is newer than the tree."""
    return live.take(live.label < tree.size), declared.take(declared.label < tree.size)
