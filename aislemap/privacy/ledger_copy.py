"""Ties the ledger to the data that it guards, and keeps a copy of its withdrawals and erasures beside that data.

The copy's files never change, so they survive a backup that is unpacked over them, and a restore of the database.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from aislemap.errors import StateError
from aislemap.privacy.consent import ConsentLedger
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.locks import Locks
from aislemap.storage.parquet import scan_parquet, write_parquet

FOLDER = "consent/suppressed"
_FORMAT = 1
_COLUMNS = ("subscriber", "state", "changed")
_PLACES_REMEMBERED = 4
_GUARDED = ("events", "waiting", "published")


class _Checked(NamedTuple):
    ledger: ConsentLedger
    version: int


_checked: dict[tuple[Database, str, str], _Checked] = {}


def open_ledger(settings: Settings) -> ConsentLedger:
    """The ledger, once it is known to be this data's, and to hold each suppression of which a copy is left."""
    ledger = ConsentLedger(settings)
    copy = LedgerCopy(settings, ledger)
    place = (ledger.database, str(copy.root), ledger.identity())
    checked, version = _checked.get(place), ledger.version()
    if checked and ledger.has_been(checked.version):
        ledger = checked.ledger  # which has read its entries already
    else:
        copy.check_owner()
        copy.reconcile()
    _checked[place] = _Checked(ledger, version)
    for older in list(_checked)[:-_PLACES_REMEMBERED]:
        _checked.pop(older, None)
    return ledger


@contextmanager
def keeping_suppressions(settings: Settings) -> Iterator[None]:
    """Around a restore: whoever withdrew or was erased before it stays so, by the database or by the copy."""
    records = [_read(path) for path in _copies(filesystem.data_root(settings))]
    with suppress(StateError):  # a damaged database is a reason to restore
        records.append(ConsentLedger(settings).suppressions().select(_COLUMNS))
    yield
    ledger = ConsentLedger(settings)
    if records:
        ledger.suppress(pl.concat(records))
    copy = LedgerCopy(settings, ledger)
    copy.check_owner()
    copy.reconcile()


class LedgerCopy:
    def __init__(self, settings: Settings, ledger: ConsentLedger) -> None:
        self.root = filesystem.data_root(settings)
        self._settings, self._ledger, self._database = settings, ledger, ledger.database

    def check_owner(self) -> None:
        path, identity = self.root / "consent" / "ledger.json", self._ledger.identity()
        if path.exists():
            if filesystem.read_json(path, str, _FORMAT) == identity:
                return
            if any((self.root / name).exists() for name in _GUARDED):
                raise StateError(
                    f"the consent ledger of the data in {self.root} is not in {self._database.backend.name}:"
                    " restore that database, or those who were erased come back"
                )
        filesystem.write_json(path, identity, _FORMAT)

    def reconcile(self) -> None:
        """Takes in the copies that the ledger does not know, and copies what is new in it."""
        if not self._unknown() and not self._has_news():
            return
        with self._locked():
            self._take_in()
            if self._has_news():
                self._write(self._ledger.suppressions().filter(pl.col("revision") > self._copied_revision()))

    def compact(self) -> None:
        """Leaves one file."""
        with self._locked():
            self._take_in()
            older = _copies(self.root)
            if len(older) > 1 or (not older and len(self._ledger.suppressed())):
                name = self._write(self._ledger.suppressions())
                for path in older:
                    path.unlink()
                self._database.execute("DELETE FROM consent_copies WHERE name <> ?", name)

    def _take_in(self) -> None:
        for path in self._unknown():
            entries = _read(path)
            with self._database.transaction():
                self._ledger.suppress(entries)
                self._database.execute("INSERT INTO consent_copies VALUES (?, 0)", path.name)

    def _unknown(self) -> list[Path]:
        paths = _copies(self.root)
        known = {name for (name,) in self._database.rows("SELECT name FROM consent_copies")} if paths else set()
        return [path for path in paths if path.name not in known]

    def _copied_revision(self) -> int:
        return int(self._database.value("SELECT max(revision) FROM consent_copies") or 0)

    def _has_news(self) -> bool:
        query = "SELECT 1 FROM consents WHERE state <> 'granted' AND revision > ? LIMIT 1"
        return bool(self._database.value(query, self._copied_revision()))

    def _write(self, entries: pl.DataFrame) -> str:
        name = f"{os.urandom(8).hex()}.parquet"
        write_parquet(self.root / FOLDER / name, entries.select(_COLUMNS), _FORMAT)
        self._database.execute("INSERT INTO consent_copies VALUES (?, ?)", name, entries["revision"].max() or 0)
        return name

    def _locked(self) -> AbstractContextManager[None]:
        return Locks(self._settings).held("consent copy", "the copying of the consent ledger")


def _copies(root: Path) -> list[Path]:
    return list((root / FOLDER).glob("*.parquet"))


def _read(path: Path) -> pl.DataFrame:
    return scan_parquet(path, _FORMAT).collect()
