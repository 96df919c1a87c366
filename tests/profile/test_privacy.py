import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import msgspec
import polars as pl
import pytest

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.ports.privacy import Consents
from aislemap.ports.profile import Feedback, LiveAction, Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.wiring.profile import embedded_profile
from tests.infra.fixtures import hbase_environment  # noqa: F401
from tests.profile.world import KITES, NOON, PHONES, TEA, Event, commit, crowd, files_holding, rows_of, stock, weights

GONE = "460001234567890"

KILLED_PURGE = """
import os, signal, sys
from aislemap.settings import Settings
from aislemap_app.wiring.profile import open_privacy
privacy, left = open_privacy(Settings()), int(sys.argv[1])
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(os.environ["AISLEMAP_HOME"]):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
privacy.purge()
"""


def populate(settings):
    """Leaves GONE, beside others, in every place that holds a subscriber."""
    profiles, audiences, privacy = embedded_profile(settings)
    pseudonyms = load_pseudonyms(settings)
    commit(settings, [*crowd("s", 100, Event("")), Event(GONE), Event(GONE, TEA, -5), Event("s1", TEA, -1)])
    commit(settings, [Event(GONE, item="404"), Event("s1", item="404")], "waiting")
    (settings.home / "staging").mkdir(exist_ok=True)
    rows_of(settings, [Event(GONE, KITES)]).write_parquet(settings.home / "staging" / "left.staged")
    privacy.grant([GONE, "s1"], since=NOON)
    for user, terms in ((GONE, "xylophone stand"), ("s1", "teapot")):
        profiles.collect([LiveAction("search", NOON, user=user, session=f"of-{user}", terms=terms, category=TEA)])
        profiles.declare(user, terms.upper(), 1, "brand")
        profiles.feedback(user, [Feedback(PHONES, 1)])
        profiles.profile(user)
    audiences.save("phones", Rule(category=PHONES))
    audiences.save_members("fixed", pl.Series([pseudonyms.of(GONE), pseudonyms.of("s1")]))
    list(audiences.export("phones", "dsp"))
    return pseudonyms.of(GONE)


def of_others(settings):
    profiles, audiences, _ = embedded_profile(settings)
    log = EventLog(settings)
    frames = (pl.concat(profiles.interests()), pl.concat(profiles.actions()), log.scan().collect())
    return [sorted(frame.rows(), key=str) for frame in (*frames, log.scan("waiting").collect())], audiences.check(
        "fixed", "s1"
    )


def assert_gone(settings, pseudonym):
    assert {path.split("/")[0] for path in files_holding(settings.home, pseudonym)} <= {"state.sqlite", "consent"}
    with closing(sqlite3.connect(settings.home / "state.sqlite")) as database:
        assert all('"consents"' in line for line in database.iterdump() if pseudonym in line)
    session = load_pseudonyms(settings).of(f"session:of-{GONE}")
    assert not any(files_holding(settings.home, text) for text in (GONE, session, "xylophone", "XYLOPHONE"))


def test_erasure_hides_at_once(settings, profiles, audiences, privacy):
    pseudonym = populate(settings)
    assert audiences.check("phones", GONE).member
    assert pseudonym in pl.concat(profiles.interests())["subscriber"]
    privacy.erase(GONE)
    for read in (profiles.profile, profiles.predict):
        with pytest.raises(NotFoundError):
            read(GONE)
    with pytest.raises(RefusedError):
        profiles.declare(GONE, PHONES, 1)
    assert not audiences.check("phones", GONE).member
    assert not audiences.check("fixed", GONE).member
    assert b"".join(audiences.export("phones", "dsp")).count(b"\n") == 1 + 100
    assert pseudonym not in str((of_others(settings), list(privacy.audit())))
    assert list(privacy.audit(subscriber=GONE)) == []
    assert privacy.export_subscriber(GONE).keys() == {"subscriber", "consent"}


@pytest.mark.parametrize("store", ["files", pytest.param("hbase", marks=pytest.mark.hbase)])
def test_purge_leaves_only_the_suppression_entry(request, store):
    if store == "hbase":
        request.getfixturevalue("hbase_environment")
    settings = Settings()
    pseudonym = populate(settings)
    places = {path.split("/")[0] for path in files_holding(settings.home, pseudonym)}
    assert places >= {"events", "waiting", "staging", "state.sqlite"}
    profiles, _, privacy = embedded_profile(settings)
    untouched = profiles.profile("s1")
    receipt = privacy.erase(GONE)
    assert not {"events", "waiting"} & {path.split("/")[0] for path in files_holding(settings.home, pseudonym)}
    before = of_others(settings)
    removed = privacy.purge().removed
    assert (removed["events"], removed["waiting"], removed["live actions"]) == (0, 0, 2)
    with pytest.raises(NotFoundError):
        profiles.profile(GONE)
    assert_gone(settings, pseudonym)
    assert (of_others(settings), profiles.profile("s1")) == (before, untouched)
    assert duckdb.sql(f"SELECT count(*) FROM '{settings.home}/events/**/*.parquet'").fetchall() == [(101,)]
    assert receipt.purged_at is None
    assert privacy.receipt(receipt.receipt).purged_at > receipt.erased_at
    assert privacy.erase(GONE) == privacy.receipt(receipt.receipt)


def test_a_killed_purge_loses_nothing_and_the_next_finishes(settings, tmp_path):
    pseudonym = populate(settings)
    embedded_profile(settings).privacy.erase(GONE)
    before = of_others(settings)
    for steps in (1, 5, 8, 15, 26):
        copy = Settings(shutil.copytree(settings.home, tmp_path / f"killed-{steps}"))
        environment = {**copy.environment, "AISLEMAP_HOME": str(copy.home)}
        assert (
            subprocess.run([sys.executable, "-c", KILLED_PURGE, str(steps)], env=environment).returncode
            == -signal.SIGKILL
        )
        assert of_others(copy) == before
        embedded_profile(copy).privacy.purge()
        assert of_others(copy) == before
        assert_gone(copy, pseudonym)


def test_new_and_replayed_logs_do_not_bring_a_subscriber_back(settings, cli, tmp_path):
    stock(settings, n100001=PHONES)
    layout = tmp_path / "layout.toml"
    layout.write_text(
        'separator = "|"\nfields = 3\ntime_format = "unix_s"\n[columns]\nsubscriber = 1\nstart = 2\nurl = 3'
    )

    def label(name, time):
        (tmp_path / name).write_text("".join(f"{who}|{time}|http://item.jd.com/100001.html\n" for who in ("ann", GONE)))
        cli("label", tmp_path / name, "--layout", layout, "--consent", "all")

    label("first.log", 1_780_000_000)
    assert json.loads(cli("profile", "show", GONE, "--json").stdout)["interests"][0]["views"] == 1
    cli("next", "paths")
    assert GONE not in cli("privacy", "erase", GONE).stdout
    cli("privacy", "purge")
    label("replayed.log", 1_780_000_000)
    label("new.log", 1_780_001_000)
    assert GONE not in cli("profile", "show", GONE, status=2).stderr
    assert_gone(settings, load_pseudonyms(settings).of(GONE))
    assert embedded_profile(settings).profiles.profile("ann").interests[0].views == 2


def test_retention_counts_from_labelling(settings, profiles, privacy):
    long_ago = datetime.now(UTC) - timedelta(days=91)
    commit(settings, [Event("old"), Event("both", TEA)], labelled_at=long_ago)
    commit(settings, [Event("old")], "waiting", long_ago)
    commit(settings, [Event("both", days=-3000)])
    profiles.fold()
    assert privacy.purge().removed["events"] == 2
    assert set(weights(profiles, "both")) == {"001", PHONES}
    assert not files_holding(settings.home, load_pseudonyms(settings).of("old"))


def test_nothing_outlasts_a_retention_of_zero(settings, monkeypatch):
    pseudonym = populate(settings)
    monkeypatch.setenv("AISLEMAP_PRIVACY_RETENTION_DAYS", "0")
    monkeypatch.setenv("AISLEMAP_PRIVACY_AUDIT_DAYS", "0")
    profiles, audiences, privacy = embedded_profile(Settings())
    privacy.purge()
    assert_gone(settings, pseudonym)
    assert (list(profiles.interests()), len(audiences.audiences())) == ([], 2)


def test_purge_applies_sensitive_rules_that_came_later(settings, profiles, privacy):
    stock(settings, n1=(TEA, "Drinks > Zzz blends"), n2=TEA)
    events = [
        Event("a", KITES),
        Event("a", TEA, item="1"),
        Event("a", kind="site", item=None, store="x.clinic.example"),
    ]
    commit(settings, [*events, Event("a", TEA, item="2")])
    privacy.grant(["a"], since=NOON)
    search = LiveAction("search", NOON, user="a", terms="box kites")
    profiles.collect([search, LiveAction("view", NOON, user="a", store="jd", item_id="1")])
    profiles.declare("a", KITES, 1)
    (settings.home / "sensitive.toml").write_text('[topics.own]\nwords = "kites, zzz"\nhosts = "clinic.example"')
    assert not profiles.profile("a").features
    removed = privacy.purge().removed
    assert (removed["events"], removed["live actions"], removed["declared interests"]) == (3, 2, 1)
    assert weights(profiles, "a") == {"002": 0.25, TEA: 0.25}


def test_a_withdrawal_outlasts_lists_and_an_erasure_is_final(settings, profiles, privacy):
    commit(settings, [Event("a")])
    assert privacy.withdraw(["a"]) == Consents(changed=1, with_data=1)
    assert privacy.grant(["a", "b", "b"]) == Consents(changed=1, refused=1)
    with pytest.raises(NotFoundError):
        profiles.profile("a")
    with pytest.raises(BadInputError):
        privacy.grant(["a", "b"], renew=True)
    assert privacy.grant(["a"], renew=True) == Consents(changed=1)
    assert PHONES in weights(profiles, "a")
    privacy.erase("a")
    assert privacy.withdraw(["a"]) == Consents(unchanged=1, with_data=0)
    with pytest.raises(RefusedError):
        privacy.grant(["a"], renew=True)


def test_a_subscribers_export_has_all_of_theirs_and_nothing_of_others(settings, privacy):
    populate(settings)
    held = privacy.export_subscriber(GONE)
    assert [event["label"] for event in held["events"]] == ["Drinks > Tea", "数码 > 手机"]
    assert [record["item_id"] for record in held["waiting"]] == ["404"]
    assert [action["action"] for action in held["live_actions"]] == ["search", "feedback"]
    assert held["declared"] == [{"attribute": "brand", "value": "XYLOPHONE STAND", "weight": 1}]
    assert (held["fixed_audiences"], held["exports"][0]["recipient"]) == (["fixed"], "dsp")
    assert (held["consent"]["state"], held["audit"][0]["action"]) == ("granted", "profile declare")
    assert load_pseudonyms(settings).of("s1") not in json.dumps(held)


def test_an_export_gives_the_profile_without_folding_everyone(settings, profiles, privacy):
    commit(settings, [Event("a", days=-40), Event("a", TEA, kind="cart"), Event("b", days=9)])
    exported = privacy.export_subscriber("a")["profile"]
    assert not (settings.home / "facts").exists()
    assert exported == json.loads(msgspec.json.encode(profiles.profile("a")))
    assert privacy.export_subscriber("stranger")["profile"] is None


def test_reads_and_exports_are_audited(settings, profiles, audiences, privacy):
    populate(settings)
    since = datetime.now(UTC)
    profiles.profile("s1")
    profiles.predict("s1")
    list(profiles.interests())
    list(profiles.actions("s1"))
    audiences.check("phones", "s1")
    audiences.export("phones", "dsp")
    privacy.export_subscriber("s1")
    pseudonym = load_pseudonyms(settings).of("s1")
    logged = [
        (entry.action, entry.subscriber == pseudonym) for entry in privacy.audit(since) if "recomm" not in entry.action
    ]
    about_one = ["profile show", "profile predict", "profile actions", "audience check", "privacy export"]
    assert [action for action, named in logged if named] == about_one
    assert [action for action, named in logged if not named] == ["profile export", "audience export", "privacy audit"]
