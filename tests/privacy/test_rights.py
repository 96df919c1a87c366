"""Consent and erasure as an operator meets them, embedded and over gRPC."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.privacy import Consents, Grant
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from aislemap_app.wiring.profile import open_profiles
from tests.profile.world import Event, commit, files_holding

ANN, BOB, CAT, DAN, EVE = (f"10.0.0.{number}" for number in range(1, 6))


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def test_consent_counts_only_in_its_time(settings, privacy, label):
    privacy.grant([ANN])
    privacy.grant([BOB, Grant(CAT, until=ago(3))], since=ago(5))
    table = f"subscriber,since\n{DAN},{ago(3).isoformat()}\n"
    assert label(*((who, ago(days)) for who in (ANN, BOB, CAT, DAN, EVE) for days in (6, 4, 2, 0)), consent=table) == 7
    stored, of = EventLog(settings).scan().collect()["subscriber"].to_list(), load_pseudonyms(settings).of
    assert [stored.count(of(who)) for who in (ANN, BOB, CAT, DAN)] == [1, 3, 1, 2]

    assert label((EVE, ago(1)), consent=EVE) == 1, "a wider list reaches only into new records"
    assert label((ANN, ago(0)), (EVE, ago(0)), consent=f"subscriber,consent\n{ANN},no\n{EVE},yes\n") == 1
    assert label((ANN, ago(0)), consent=ANN) == 0, "the no outlasts that list"

    while_withdrawn = ago(0)
    privacy.purge()
    assert privacy.grant([ANN], renew=True) == Consents(changed=1)
    assert label((ANN, while_withdrawn), (ANN, ago(9)), (ANN, ago(0))) == 1


def test_erasure_finds_people_and_outlasts_an_unpacked_backup(settings, caller, privacy, label, tmp_path):
    label(("2001:0db8:0000:0000:0000:0000:0000:0007", ago(1)), ("张三", ago(1)), ("CORP\\ann", ago(1)), (BOB, ago(1)))
    for call in (privacy.grant, privacy.withdraw, privacy.erase_many):
        with pytest.raises(BadInputError, match="is a list"):
            call(BOB)
    privacy.purge()  # makes every table, as no process is restarted below
    shutil.copytree(settings.home, tmp_path / "backup")
    assert privacy.withdraw(["CORP\\ann", "nobody"]) == Consents(changed=2, with_data=1)
    erased = privacy.erase_many(["2001:db8::7", "张三", "no one"])
    assert (len(erased.receipts), erased.with_data) == (3, 2)
    assert privacy.purge().removed["events"] == 1

    shutil.copytree(tmp_path / "backup", settings.home, dirs_exist_ok=True)
    with pytest.raises(NotFoundError):
        open_profiles(caller).profile("张三")
    assert privacy.receipt(erased.receipts[0].receipt) == erased.receipts[0], "open again, as the bytes are back"
    privacy.purge()
    assert privacy.receipt(erased.receipts[0].receipt).purged_at
    of = load_pseudonyms(settings).of
    assert not any(files_holding(settings.home / "events", of(who)) for who in ("2001:db8::7", "张三", "CORP\\ann"))


def test_the_commands_take_files(settings, cli, tmp_path):
    commit(settings, [Event(ANN), Event(BOB)])
    (table := tmp_path / "list.csv").write_text(f"id,ip\n1017,{ANN}\n1018,{CAT}\n")
    assert "--consent-column subscriber=" in cli("privacy", "withdraw", "--file", table, status=2).stderr
    done = cli("privacy", "erase", "--file", table, "--consent-column", "subscriber=ip", "--consent-ignore", "id")
    assert (len(json.loads(done.stdout)["receipts"]), "1 of 2 had any data" in done.stderr) == (2, True)
    table.write_text(f"subscriber,consent,since\n{BOB},no,\n{DAN},yes,2026-01-02\n{EVE},yes,\n")
    cli("privacy", "grant", "--file", table, "--since", "2026-01-05")
    ledger, of = ConsentLedger(settings), load_pseudonyms(settings).of
    assert [ledger.state(of(who)) for who in (ANN, BOB, DAN, "1017")] == ["erased", "withdrawn", "granted", None]
    times = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 3, 6)]
    assert [sum(ledger.allows(of(who), time) for time in times) for who in (DAN, EVE)] == [2, 1]
