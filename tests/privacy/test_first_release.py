"""A home that the first release wrote."""

import json
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.errors import NotFoundError, StateError
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.privacy.consent_check import read_consent
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.wiring.profile import embedded_profile
from tests.profile.world import files_holding

LONG = "2001:0db8:0000:0000:0000:0000:0000:0007"
SCRIPT = """
import json, sys, time
from datetime import UTC, datetime
from aislemap_app.cli.main import main
def run(*arguments):
    sys.argv = ["aislemap", *arguments]
    try:
        main()
    except SystemExit as end:
        assert not end.code, arguments
folder, long = sys.argv[1:]
open(folder + "/items.csv", "w").write(
    "store,item_id,category,title\\njd,100001,Home > Pans,Wok\\njd,100002,Home > Deals,Pregnancy test\\n"
)
views = [(who, 100001) for who in (long, "张三", "ann", "gone")] + [("ann", 100002)]
open(folder + "/http.log", "w").write("".join(
    json.dumps({"ts": time.time() - 99, "id.orig_h": who, "host": "item.jd.com", "uri": f"/{item}.html"}) + "\\n"
    for who, item in views
))
open(folder + "/live.csv", "w").write(f"action,time,user,terms\\nsearch,{datetime.now(UTC)},ann,copper wok\\n")
run("catalog", "import", folder + "/items.csv")
run("label", folder + "/http.log", "--layout", "zeek", "--consent", "all")
run("privacy", "grant", "ann")
run("profile", "collect", folder + "/live.csv")
run("profile", "declare", "ann", "Home > Pans", "--weight", "0.9")
run("privacy", "withdraw", "2001:DB8::8")
run("privacy", "erase", "gone")
run("privacy", "purge")
run("privacy", "erase", "2001:db8::7")
run("privacy", "purge")
"""


@pytest.fixture(scope="module")
def written(first_release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    first_release(SCRIPT, folder, LONG, python=True, env={"AISLEMAP_HOME": str(folder / "home")})
    return folder / "home"


@pytest.fixture
def old_home(written, home):
    return shutil.copytree(written, home)


def test_consent_receipts_audit_and_notes_come_along(either_database, old_home, settings):
    lines = [
        json.loads(line)["entry"] for path in old_home.glob("audit/*") for line in path.read_text().split("\n")[1:]
    ]
    profiles, _, privacy = embedded_profile(settings)
    assert [entry.action for entry in privacy.audit()] == [*(line["action"] for line in lines), "privacy audit"]
    number = next(line["details"]["receipt"] for line in lines if line["action"] == "privacy erase")
    assert privacy.receipt(number).purged_at
    assert privacy.erase("gone").receipt == number
    profile = profiles.profile("ann")
    assert [(one.label, one.weight) for one in profile.interests if one.source == "declared"] == [("Home > Pans", 0.9)]
    assert [feature.value for feature in profile.features] == ["copper wok"]
    assert privacy.export_subscriber("ann")["consent"]["state"] == "granted"
    assert not any((old_home / name).exists() for name in ("audit", "profile", "consent/ledger.parquet"))


def test_data_under_an_old_spelling_is_reached_and_erased(old_home, settings):
    profiles, _, privacy = embedded_profile(settings)
    assert profiles.profile("张三").interests[0].views == 1
    held = privacy.export_subscriber("张三")
    assert (len(held["events"]), held["profile"]["interests"][0]["views"]) == (1, 1)
    erased = privacy.erase_many(["2001:db8::7", "张三"])
    assert (erased.with_data, erased.receipts[0].purged_at) == (2, None), "the first receipt had promised too much"
    with pytest.raises(NotFoundError):
        profiles.profile("张三")
    privacy.purge()
    assert set(EventLog(settings).scan(with_suppressed=True).collect()["subscriber"]) == {
        load_pseudonyms(settings).of("ann")
    }


def test_a_withdrawal_under_an_old_spelling_holds_until_it_is_renewed(old_home, settings):
    def allowed():
        consent = read_consent(settings, ConsentSource(ALL), load_pseudonyms(settings))
        return consent.allows(pl.Series(["2001:db8::8", "ann"]), None, pl.Series([datetime.now(UTC)] * 2)).tolist()

    privacy = embedded_profile(settings).privacy
    assert (allowed(), privacy.grant(["2001:db8::8"]).refused) == ([False, True], 1)
    privacy.grant(["2001:db8::8"], renew=True)
    assert allowed() == [True, True]


def test_the_next_purge_removes_what_a_title_gives_away_and_what_an_old_backup_put_back(written, old_home, settings):
    privacy = embedded_profile(settings).privacy
    assert privacy.purge().removed["events"] == 1
    assert set(EventLog(settings).scan().collect()["item_id"]) == {"100001"}
    privacy.erase("ann")
    for name in ("profile", "audit"):
        shutil.copytree(written / name, old_home / name)
    privacy.purge()
    assert not files_holding(old_home, "copper wok")
    assert {path.split("/")[0] for path in files_holding(old_home, load_pseudonyms(settings).of("ann"))} == {
        "consent",
        "state.sqlite",
    }


def test_a_lost_ledger_stops_the_move(old_home):
    (old_home / "consent" / "ledger.parquet").unlink()
    with pytest.raises(StateError, match="consent ledger"):
        embedded_profile(Settings())
