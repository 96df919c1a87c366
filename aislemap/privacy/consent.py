"""The ledger: what subscribers have said about their data, kept by pseudonym. It outlasts any consent list."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import polars as pl

from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.privacy.ledger_schema import SCHEMA, SUPPRESSED
from aislemap.privacy.receipts import receipt_number
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import open_database

State = Literal["granted", "withdrawn", "erased"]
IS_SUPPRESSED = pl.col("state") != "granted"
_PAGE_ROWS = 100_000
_LOOKED_UP_ROWS = 500


class Entry(NamedTuple):
    """Times are in microseconds."""

    subscriber: str
    state: State
    changed: int
    since: int | None  # with `until`, the period that a grant covers
    until: int | None
    renewed: int | None  # a withdrawal lasted until then, so no list reaches further back
    revision: int


ENTRY_SCHEMA = pl.Schema(dict(zip(Entry._fields, [pl.String()] * 2 + [pl.Int64()] * 5, strict=True)))
_COLUMNS = ", ".join(Entry._fields)


class _Snapshot(NamedTuple):
    version: int
    entries: pl.DataFrame


class ConsentLedger:
    """It needs only the database. Whoever also uses the file store gets it from `open_ledger`."""

    def __init__(self, settings: Settings) -> None:
        self.database = open_database(settings, SCHEMA)
        self._cache = settings.home / "cache" / "ledger"
        self._all = self._suppressed = _Snapshot(0, ENTRY_SCHEMA.to_frame())

    def identity(self) -> str:
        return str(self.database.value("SELECT identity FROM consent_ledger"))

    def has_first_release_entries(self) -> bool:
        return bool(self.database.value("SELECT first_release_until FROM consent_ledger"))

    def version(self) -> int:
        """Changes whenever the ledger does."""
        return int(self.database.value("SELECT max(revision) FROM consent_revisions") or 0)

    def has_been(self, version: int) -> bool:
        """False if the database was restored to a time before this version."""
        return not version or bool(self.database.value("SELECT 1 FROM consent_revisions WHERE revision = ?", version))

    def entries(self) -> pl.DataFrame:
        """Of ENTRY_SCHEMA. A large ledger is kept on this machine's disk, so that only its changes are read."""
        before = self._all if self._all.version else self._from_disk()
        self._all = self._caught_up(before, "1 = 1")
        if (self._all.entries["revision"] > before.version).sum() >= _PAGE_ROWS:
            filesystem.remove_tree(self._cache)
            with filesystem.writing(self._cache / f"{self._all.version}.arrow") as file:
                self._all.entries.write_ipc(file)
        return self._all.entries

    def suppressions(self) -> pl.DataFrame:
        """The entries of those who withdrew or were erased."""
        before = self._suppressed
        snapshot = self._caught_up(before, "1 = 1" if before.version else "state <> 'granted'")
        if snapshot is not before:
            self._suppressed = snapshot = _Snapshot(snapshot.version, snapshot.entries.filter(IS_SUPPRESSED))
        return snapshot.entries

    def suppressed(self) -> pl.Series:
        """The pseudonyms that nothing may be stored about, or shown of."""
        return self.suppressions()["subscriber"]

    def suppressed_among(self, pseudonyms: Collection[str]) -> set[str]:
        """For a few thousand."""
        query = f"{SUPPRESSED} AND subscriber IN ({', '.join('?' * len(pseudonyms))})"
        return {pseudonym for (pseudonym,) in self.database.rows(query, *pseudonyms)} if pseudonyms else set()

    def erased_since(self, version: int) -> list[str]:
        query = f"{SUPPRESSED} AND revision > ? AND state = 'erased'"
        return [pseudonym for (pseudonym,) in self.database.rows(query, version)]

    def without_suppressed(self, pseudonyms: pl.Series) -> pl.Series:
        return pseudonyms.filter(~pseudonyms.is_in(self.suppressed().implode()))

    def entry(self, pseudonym: str) -> Entry | None:
        return self._entry("subscriber", pseudonym)

    def erasure(self, receipt: str) -> Entry | None:
        return self._entry("receipt", receipt)

    def state(self, pseudonym: str) -> State | None:
        """A grant counts only within its period."""
        entry = self.entry(pseudonym)
        is_in_force = entry and (entry.state != "granted" or _covers(entry, datetime.now(UTC)))
        return entry.state if entry and is_in_force else None

    def suppresses(self, pseudonym: str) -> bool:
        return self.state(pseudonym) not in (None, "granted")

    def allows(self, pseudonym: str, time: datetime) -> bool:
        """Whether a grant covers what the subscriber did at this time."""
        entry = self.entry(pseudonym)
        return entry is not None and entry.state == "granted" and _covers(entry, time)

    def record(self, pseudonyms: Sequence[str] | pl.Series, state: State) -> int:
        """From now on. Counts the subscribers whose entry changed."""
        said = pl.DataFrame({"subscriber": pl.Series(pseudonyms, dtype=pl.String)})
        if state == "granted":
            return self.grant(said.with_columns(since=pl.lit(None, pl.Int64), until=pl.lit(None, pl.Int64)))
        return self.suppress(said.with_columns(state=pl.lit(state), changed=pl.lit(None, pl.Int64)))

    def grant(self, periods: pl.DataFrame, renew: bool = False) -> int:
        """Takes (subscriber, since, until). With no `since`, a grant counts from now, or as long as it has stood."""
        with self.database.transaction():
            now = pl.lit(microseconds(datetime.now(UTC)), pl.Int64)
            lifts = (pl.col("state") == "withdrawn").fill_null(False) & pl.lit(renew)
            stands = ((pl.col("state") == "granted") & (pl.col("until_old").fill_null(now) >= now)).fill_null(False)
            since = pl.coalesce("since", pl.when(stands).then("since_old"), now)
            # A renewal reaches back no further than the withdrawal that it lifts.
            renewed = pl.when(lifts).then(pl.max_horizontal(since, "changed")).otherwise("renewed")
            latest = periods.sort("since", nulls_last=True).unique("subscriber", keep="last")
            rows = (
                self._beside_entries(latest)
                .filter(~IS_SUPPRESSED.fill_null(False) | lifts)
                .with_columns(since=pl.max_horizontal(since, renewed), renewed=renewed)
                .filter(
                    pl.col("since").ne_missing(pl.col("since_old")) | pl.col("until").ne_missing(pl.col("until_old"))
                )
            )
            return self._store(rows.with_columns(state=pl.lit("granted"), changed=now))

    def suppress(self, said: pl.DataFrame) -> int:
        """Takes (subscriber, state, changed), where no time means now. Nothing replaces an erasure."""
        with self.database.transaction():
            is_news = (pl.col("state_old") == "granted") & (pl.col("changed") >= pl.col("changed_old")).fill_null(True)
            outranks = (pl.col("state") == "erased") & (pl.col("state_old") != "erased")
            strongest = said.sort("state", "changed", descending=[False, True]).unique("subscriber", keep="first")
            rows = self._beside_entries(strongest).filter(pl.col("state_old").is_null() | is_news | outranks)
            changed = pl.col("changed").fill_null(microseconds(datetime.now(UTC)))
            return self._store(rows.with_columns(changed, since=None, until=None))

    def reopen(self, pseudonyms: pl.Series) -> None:
        """More of their data has come to light, so no purge so far covers them."""
        with self.database.transaction():
            self._store(self._beside_entries(pseudonyms.to_frame("subscriber")))

    def _beside_entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        if rows.height > _LOOKED_UP_ROWS:
            entries = self.entries()
        else:
            entries = pl.DataFrame(list(filter(None, map(self.entry, rows["subscriber"]))), ENTRY_SCHEMA, orient="row")
        return rows.join(entries, on="subscriber", how="left", suffix="_old")

    def _store(self, rows: pl.DataFrame) -> int:
        if rows.height:
            # Following the clock, a ledger that was restored never repeats a revision that it has lost.
            revision = max(self.version() + 1, microseconds(datetime.now(UTC)))
            self.database.execute("INSERT INTO consent_revisions VALUES (?)", revision)
            entries = rows.with_columns(revision=revision).select(Entry._fields).sort("subscriber").iter_rows()
            self.database.execute_many(
                """INSERT INTO consents VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (subscriber) DO UPDATE SET
                state = excluded.state, changed = excluded.changed, since = excluded.since, until = excluded.until,
                renewed = excluded.renewed, revision = excluded.revision, receipt = excluded.receipt""",
                (
                    (*row, receipt_number(row[0], from_microseconds(row[2])) if row[1] == "erased" else None)
                    for row in entries
                ),
            )
        return rows.height

    def _entry(self, column: str, value: str) -> Entry | None:
        rows = self.database.rows(f"SELECT {_COLUMNS} FROM consents WHERE {column} = ?", value)
        return Entry(*rows[0]) if rows else None

    def _from_disk(self) -> _Snapshot:
        for path in self._cache.glob("[0-9]*.arrow"):
            with suppress(OSError, pl.exceptions.PolarsError):
                return _Snapshot(int(path.stem), pl.read_ipc(path))
        return self._all

    def _caught_up(self, snapshot: _Snapshot, wanted: str) -> _Snapshot:
        if (version := self.version()) == snapshot.version:
            return snapshot
        if not self.has_been(snapshot.version):
            snapshot = _Snapshot(0, ENTRY_SCHEMA.to_frame())
        query = f"""SELECT {_COLUMNS} FROM consents WHERE (revision, subscriber) > (?, ?) AND {wanted}
            ORDER BY revision, subscriber LIMIT {_PAGE_ROWS}"""
        pages, after = [snapshot.entries], (snapshot.version + 1, "")
        while rows := self.database.rows(query, *after):
            pages.append(pl.DataFrame(rows, ENTRY_SCHEMA, orient="row"))
            after = rows[-1][-1], rows[-1][0]
        return _Snapshot(version, pl.concat(pages).unique("subscriber", keep="last").rechunk())


def _covers(grant: Entry, time: datetime) -> bool:
    at = microseconds(time)
    return (grant.since or 0) <= at and (grant.until is None or at < grant.until)
