"""Callers of the audit log share commits, and none returns before its own entry is stored."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from aislemap.errors import StateError
from aislemap.privacy.audit import AuditLog
from aislemap.storage.database import open_database


def test_each_entry_is_stored_once_unless_its_call_fails(settings, monkeypatch):
    audit, failures = AuditLog(settings), iter([True, False, True])
    insert = audit._insert

    def flaky(rows):
        if next(failures, False):
            raise StateError("the disk is full")
        insert(rows)

    def is_stored(number):
        try:
            audit.record("read", str(number))
        except StateError:
            return False
        assert len(list(audit.entries(subscriber=str(number)))) == 1
        return True

    monkeypatch.setattr(audit, "_insert", flaky)
    with ThreadPoolExecutor(8) as pool:
        stored = [number for number, is_in in enumerate(pool.map(is_stored, range(40))) if is_in]
    assert len(stored) == 38
    assert sorted(int(entry.subscriber) for entry in audit.entries()) == stored


def test_an_entry_shares_the_fate_of_its_transaction(settings):
    audit = AuditLog(settings)
    with pytest.raises(ZeroDivisionError), open_database(settings).transaction():
        audit.record("rename")
        raise ZeroDivisionError
    assert not list(audit.entries())
