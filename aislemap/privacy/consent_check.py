"""Decides whose records may be stored, from a run's consent source and the ledger. A no outweighs any yes."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import StateError
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.consent import IS_SUPPRESSED
from aislemap.privacy.consent_index import EARLIEST, LATEST, NOBODY, Column, Indexed, ListHasher, ListIndex, StoredLists
from aislemap.privacy.instants import microseconds
from aislemap.privacy.ledger_copy import LedgerCopy, open_ledger
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from aislemap.sorted_search import positions


class ConsentTerms(msgspec.Struct, frozen=True):
    """All that a worker needs of a run's consent source."""

    listing: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]  # names the list's index; empty for `all`
    since: int = EARLIEST

    @property
    def is_everyone(self) -> bool:
        return not self.listing


class Consent:
    def __init__(
        self, settings: Settings, terms: ConsentTerms, pseudonyms: Pseudonyms, index: Callable[[], ListIndex]
    ) -> None:
        """`index` may wait for the list to be read. It is not called for `all`."""
        self.terms = terms
        self._settings, self._pseudonyms, self._hasher = settings, pseudonyms, ListHasher(pseudonyms)
        self._index = index
        self._first_lists: tuple[tuple[ListIndex, int, int], ...] = ()
        self._earlier_indexes: dict[str, ListIndex] = {}
        self._ledger = open_ledger(settings)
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
        if self.terms.is_everyone and not self._first_lists:
            yes, no = at >= self.terms.since, np.zeros(len(at), bool)
        else:
            yes, no = self._listed(self._hasher.hashes(ids), at)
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

    def narrowed(self, first_listing: str, since: int = EARLIEST, until: int = LATEST) -> "Consent":
        """For records from `since` to `until` that were read under another list, which a wider one must not reach."""
        if first_listing in ("", self.terms.listing):
            return self
        if first_listing not in self._earlier_indexes:
            index = StoredLists(self._settings).earlier(first_listing)
            self._earlier_indexes[first_listing] = index
        narrowed = copy.copy(self)
        narrowed._first_lists += ((self._earlier_indexes[first_listing], since, until),)
        return narrowed

    def _listed(self, hashes: Column, times: Column) -> tuple[Column, Column]:
        yes, no = times >= self.terms.since, np.zeros(len(times), bool)
        if not self.terms.is_everyone:
            own = self._index()
            yes, no = own.covers(hashes, times, self.terms.since), positions(own.no, hashes) >= 0
        for index, since, until in self._first_lists:
            rows = np.flatnonzero(yes & (times >= since) & (times <= until))
            yes[rows] = index.covers(hashes[rows], times[rows], EARLIEST) & (positions(index.no, hashes[rows]) < 0)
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
