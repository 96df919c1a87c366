"""The ledger and its copy, when databases are lost and restored."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from aislemap.errors import BadInputError, StateError
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.ledger_copy import FOLDER, keeping_suppressions, open_ledger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.wiring.profile import open_privacy
from tests.profile.world import Event, commit


def test_events_without_their_ledger_are_an_error(settings, tmp_path):
    commit(settings, [Event("ann")])
    open_privacy(settings).erase("ann")
    elsewhere = {"AISLEMAP_DATA_ROOT": str(settings.home), "AISLEMAP_KEY_FILE": str(settings.home / "pseudonym.key")}
    for opening in (EventLog, open_privacy):
        with pytest.raises(StateError, match="consent ledger"):
            opening(Settings(tmp_path / "second", elsewhere))


@pytest.mark.parametrize("lost", [FOLDER, "state.sqlite"])
def test_a_restore_keeps_the_suppressions_of_which_any_record_is_left(settings, tmp_path, lost):
    privacy, of = open_privacy(settings), load_pseudonyms(settings).of
    privacy.grant(["ann", "bob", "cat"])
    shutil.copy(settings.home / "state.sqlite", tmp_path / "backup")
    receipt = privacy.erase("ann")
    privacy.withdraw(["bob"])
    shutil.rmtree(settings.home / lost) if lost == FOLDER else (settings.home / lost).write_bytes(b"junk" * 99)
    with keeping_suppressions(settings):
        shutil.copy(tmp_path / "backup", settings.home / "state.sqlite")
    assert [ConsentLedger(settings).state(of(who)) for who in ("ann", "bob", "cat")] == [
        "erased",
        "withdrawn",
        "granted",
    ]
    assert open_privacy(settings).receipt(receipt.receipt) == receipt


def test_an_old_copy_does_not_undo_a_renewal(either_database, settings):
    privacy, ann = open_privacy(settings), load_pseudonyms(settings).of("ann")
    privacy.withdraw(["ann"])
    (copy,) = (settings.home / FOLDER).iterdir()
    privacy.grant(["ann"], renew=True)
    shutil.copy(copy, copy.with_name("unknown.parquet"))
    privacy.erase("bob")
    privacy.purge()
    assert (open_ledger(settings).state(ann), len(list((settings.home / FOLDER).iterdir()))) == ("granted", 1)


def test_a_renewal_reaches_no_further_back_than_the_withdrawal(settings):
    privacy, ann = open_privacy(settings), load_pseudonyms(settings).of("ann")
    before = datetime.now(UTC)
    privacy.withdraw(["ann"])
    privacy.grant(["ann"], renew=True, since=before - timedelta(days=9))
    privacy.grant(["ann"], since=before - timedelta(days=9))
    assert [ConsentLedger(settings).allows(ann, time) for time in (before, datetime.now(UTC))] == [False, True]


def test_a_grant_that_has_ended_is_no_grant(settings):
    privacy, ann, now = open_privacy(settings), load_pseudonyms(settings).of("ann"), datetime.now(UTC)
    with pytest.raises(BadInputError, match="ends before"):
        privacy.grant(["ann"], since=now, until=now - timedelta(days=1))
    privacy.grant(["ann"], since=now - timedelta(days=2), until=now - timedelta(days=1))
    assert ConsentLedger(settings).state(ann) is None
    assert [privacy.grant(["ann"]).changed for _ in range(2)] == [1, 0]
    assert (ConsentLedger(settings).state(ann), ConsentLedger(settings).allows(ann, now)) == ("granted", False)


def test_the_ledger_and_the_audit_log_need_no_key_and_no_file_store(either_database, home):
    settings = Settings()
    settings.environment |= {"AISLEMAP_DATA_ROOT": "unknown://store", "AISLEMAP_KEY_FILE": str(home / "absent")}
    audit = AuditLog(settings)
    audit.record("read", "a" * 64, why=1)
    assert [(entry.subscriber, entry.details) for entry in audit.entries()] == [("a" * 64, {"why": "1"})]
    ConsentLedger(settings).record(["a" * 64], "erased")
    assert [entry.subscriber for entry in audit.entries()] == ["(removed)"]
