"""Decides whose records may be stored, from a run's consent source and the ledger. A no outweighs any yes."""

import copy
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import StateError
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.consent import IS_SUPPRESSED
from aislemap.privacy.consent_index import (
    EARLIEST,
    LATEST,
    NOBODY,
    ROSTER,
    Column,
    Indexed,
    ListHasher,
    ListIndex,
    StoredLists,
)
from aislemap.privacy.instants import microseconds
from aislemap.privacy.ledger_copy import LedgerCopy, open_ledger
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from aislemap.sorted_search import positions
from aislemap.storage.events import EventLog
from aislemap.storage.events.left_out import LeftOut, Unconsented
from aislemap.storage.events.spans import Limit


class ConsentTerms(msgspec.Struct, frozen=True):
    """All that a worker needs of a run's consent source."""

    listing: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]  # names the list's index; empty for `all`
    since: int = EARLIEST

    @property
    def is_everyone(self) -> bool:
        return not self.listing

    @property
    def limits(self) -> tuple[Limit, ...]:
        """What reading under these terms means for any later reading of the same records."""
        return () if self == ConsentTerms("") else (Limit(self.listing, self.since),)


class Consent:
    def __init__(
        self, settings: Settings, terms: ConsentTerms, pseudonyms: Pseudonyms, index: Callable[[], ListIndex]
    ) -> None:
        """`index` may wait for the list to be read. It is not called for `all`."""
        self.terms = terms
        self._settings, self._pseudonyms, self._hasher = settings, pseudonyms, ListHasher(pseudonyms)
        self._index = index
        self._earlier: dict[Limit, ListIndex | None] = {}
        self._earlier_indexes: dict[str, ListIndex] = {}
        log = EventLog(settings)
        self._ledger, self._left_out = log.ledger, LeftOut(log.listed, log.spans)
        self._has_other_spellings = self._ledger.has_first_release_entries()
        granted, entries = ~IS_SUPPRESSED, self._ledger.entries()
        self._entries = entries.select(
            prefix=_prefixes(entries["subscriber"]),
            since=pl.when(granted).then("since").otherwise(LATEST),
            until=pl.col("until").fill_null(LATEST),
            floor=pl.when(granted).then(pl.col("renewed").fill_null(EARLIEST)).otherwise(LATEST),
        ).sort("prefix")
        self._has_grants = bool((entries["state"] == "granted").any())

    @property
    def needs_pseudonyms(self) -> bool:
        return bool(self._entries.height)

    def allows(self, ids: pl.Series, pseudonyms: pl.Series | None, times: pl.Series) -> Column:
        """For each record, given by its subscriber's canonical ID and pseudonym, and its time."""
        at = times.dt.epoch("us").to_numpy()
        yes, no = self._listed(ids, at)
        if self.needs_pseudonyms:
            pseudonyms = self._pseudonyms.of_column(ids) if pseudonyms is None else pseudonyms
            self._apply_ledger(yes, no, np.arange(len(at)), pseudonyms, at)
        if self._has_other_spellings:
            distinct = ids.unique()
            earlier = self._pseudonyms.earlier(distinct)
            earlier = earlier.select("pseudonym", id=distinct.gather(earlier["row"])).filter(
                positions(self._entries["prefix"].to_numpy(), _prefixes(earlier["pseudonym"])) >= 0
            )
            rows = ids.to_frame("id").with_row_index("row").join(earlier, on="id")
            self._apply_ledger(yes, no, rows["row"].to_numpy(), rows["pseudonym"], at)
        return np.asarray(yes & ~no)

    def unconsented(self, records: pl.DataFrame, admitted: Column) -> Unconsented:
        """For rows of `subscriber`, `start` and perhaps `piece`, and what `allows` said of them."""
        piece = pl.col("piece") if "piece" in records.columns else pl.lit(0, pl.UInt32)
        rows = records.select("subscriber", "start", piece=piece, admitted=pl.Series(admitted))
        own = (*self.terms.limits, *self._earlier)

        # Under `all`, only those who withdrew are left out, and no list is wider.
        counted = rows.select("start", "piece").filter(~admitted) if own else rows.clear()
        return Unconsented(counted, list(self._left_out.coincidences(rows, own, self._excludes)) if len(rows) else [])

    def narrowed(self, limits: Iterable[Limit]) -> "Consent":
        """For records that were read under other terms, which wider ones must not reach."""
        narrowed = copy.copy(self)
        narrowed._earlier = self._earlier | {
            limit: self._earlier_index(limit.listing) if limit.listing else None
            for limit in limits
            if limit.listing != self.terms.listing or limit.since > self.terms.since
        }
        return narrowed

    def _excludes(self, limits: Iterable[Limit], records: pl.DataFrame) -> Column:
        """By these limits alone, and not by a withdrawal, which may have come after the run that set them."""
        everyone = copy.copy(self)
        everyone.terms, everyone._earlier = ConsentTerms(""), {}
        asked = records["subscriber"], None, records["start"]
        return np.asarray(everyone.allows(*asked) & ~everyone.narrowed(limits).allows(*asked))

    def _earlier_index(self, listing: str) -> ListIndex:
        if listing not in self._earlier_indexes:
            self._earlier_indexes[listing] = StoredLists(self._settings).earlier(listing)
        return self._earlier_indexes[listing]

    def _listed(self, ids: pl.Series, times: Column) -> tuple[Column, Column]:
        yes, no = times >= self.terms.since, np.zeros(len(times), bool)
        if not self.terms.is_everyone:
            yes, no = self._index().answers(self._hasher.hashes(ids), times, self.terms.since)
        for (listing, since, period), index in self._earlier.items():
            rows = np.flatnonzero(yes & (times >= period.earliest) & (times <= period.latest))
            if index is None:
                yes[rows] = times[rows] >= since
            else:
                names = self._pseudonyms.of_column(ids.gather(rows)) if listing == ROSTER else ids.gather(rows)
                covered, refuses = index.answers(self._hasher.hashes(names), times[rows], since)
                yes[rows] = covered & ~refuses
        return yes, no

    def _apply_ledger(self, yes: Column, no: Column, rows: Column, pseudonyms: pl.Series, times: Column) -> None:
        found = positions(self._entries["prefix"].to_numpy(), _prefixes(pseudonyms))
        rows, entries = rows[found >= 0], self._entries[found[found >= 0]]
        since, until, floor = (entries[name].to_numpy() for name in ("since", "until", "floor"))
        yes[rows[(since <= times[rows]) & (times[rows] < until)]] = True
        no[rows[times[rows] < floor]] = True


class DriverConsent(Consent):
    """The consent of the process that reads the list itself. A new list is indexed on a thread of its own."""

    def __init__(self, settings: Settings, source: ConsentSource, pseudonyms: Pseudonyms) -> None:
        hasher, self._lists = ListHasher(pseudonyms), StoredLists(settings)
        listing = "" if source.path == ALL else hasher.listing(source)
        stored = self._lists.get(listing) if listing else NOBODY
        self._is_new, indexer = stored is None, ThreadPoolExecutor(1, "consent")
        self._indexed = indexer.submit(lambda: hasher.indexed(source) if stored is None else Indexed(stored))
        indexer.shutdown(wait=False)
        since = microseconds(source.since) if source.since else EARLIEST
        super().__init__(settings, ConsentTerms(listing, since), pseudonyms, lambda: self._indexed.result().listed)

    def publish(self) -> None:
        """Stores the list's index, and ends the grants of those for whom it says no."""
        listed, refusing = self._indexed.result()
        if not self.terms.is_everyone:
            self._lists.note_use(self.terms.listing)
        if self._is_new:
            if self._has_grants and refusing is not None:
                self._withdraw_granted(self._pseudonyms.of_column(refusing))
            self._lists.put(self.terms.listing, listed)

    def _withdraw_granted(self, pseudonyms: pl.Series) -> None:
        entries = self._ledger.entries().filter(~IS_SUPPRESSED, pl.col("subscriber").is_in(pseudonyms.implode()))
        withdraw(self._settings, entries["subscriber"], "a consent list")


def withdraw(settings: Settings, pseudonyms: pl.Series, by: str) -> None:
    """Records the refusals that came with some input, which `by` names for the audit log."""
    ledger = open_ledger(settings)
    if changed := ledger.record(pseudonyms, "withdrawn"):
        LedgerCopy(settings, ledger).reconcile()
        AuditLog(settings).record("consent withdraw", subscribers=changed, by=by)


def read_consent(settings: Settings, source: ConsentSource, pseudonyms: Pseudonyms) -> DriverConsent:
    """It stores nothing of the list until `publish`, which like `allows` raises if the list is unusable."""
    return DriverConsent(settings, source, pseudonyms)


def load_consent(settings: Settings, terms: ConsentTerms, pseudonyms: Pseudonyms) -> Consent:
    """For a worker, once the driver has published."""
    index = NOBODY if terms.is_everyone else StoredLists(settings).get(terms.listing)
    if index is None:
        raise StateError("this worker cannot find the run's consent list: it needs the driver's data root")
    return Consent(settings, terms, pseudonyms, lambda: index)


def _prefixes(pseudonyms: pl.Series) -> Column:
    return pseudonyms.str.head(16).str.decode("hex").bin.reinterpret(dtype=pl.UInt64, endianness="big").to_numpy()
