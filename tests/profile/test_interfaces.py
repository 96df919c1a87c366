"""The CLI and the gRPC clients give what the embedded service gives."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest
from msgspec.structs import replace

from aislemap.errors import BadInputError, ConflictError, LimitError, NotFoundError, RefusedError
from aislemap.ports.privacy import Consents
from aislemap.ports.profile import Collected, Feedback, Folded, LiveAction, Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.v1.profile_pb2 import ListTrendsRequest
from aislemap_app.wiring.profile import open_audiences, open_privacy, open_profiles
from tests.profile.world import FORMULA, NOON, PHONES, TEA, Event, commit, crowd, files_holding

RULE = Rule(all=(Rule(category=PHONES, min_weight=0.1, within_days=3), Rule(not_=Rule(category=TEA, min_views=1))))


@pytest.fixture(autouse=True)
def events(settings):
    commit(settings, [*crowd("s", 120, Event(""), Event("", FORMULA)), Event("s0", TEA)])


def test_profiles_over_grpc(settings, serve, profiles):
    remote = open_profiles(serve("profile").settings)
    assert remote.fold() == Folded(1, 241)
    remote.declare("s1", TEA, 0.75)
    remote.declare("s1", FORMULA, 0)
    remote.declare("s2", TEA, 1)
    remote.declare("s2", TEA, None)
    remote.feedback("s1", [Feedback(PHONES, 0.5), Feedback("Acme", 1, "brand")])
    view = LiveAction("view", NOON, session="x", consented=True, category=TEA, dwell_seconds=40)
    sent = [view, replace(view, time=NOON.replace(tzinfo=None)), replace(view, time=None), replace(view, action="?")]
    assert remote.collect(iter(sent)) == Collected(stored=1, duplicate=1, incomplete=2)
    assert [one.label_id for one in remote.profile("s1").interests] == ["002", TEA, "001", PHONES]
    for subscriber in ("s1", "s2", "session:x"):
        assert remote.profile(subscriber) == profiles.profile(subscriber)
    assert remote.predict("s1", 2) == profiles.predict("s1", 2)
    assert remote.profiles(["s2", "stranger", "s1"]) == [profiles.profile("s2"), None, profiles.profile("s1")]
    assert remote.overview() == profiles.overview()
    plain = [trend for response in remote._stub.ListTrends(ListTrendsRequest(days=3)) for trend in response.trends]
    assert [(one.label, one.subscribers) for one in plain] == profiles.trends(3)["label", "subscribers"].rows()
    for source in (remote, profiles):
        with pytest.raises(BadInputError, match="not one string"):
            source.profiles("s1")
    assert remote.revision() == profiles.revision()
    assert remote.trends(3, 1).equals(profiles.trends(3, 1))
    assert pl.concat(remote.interests()).equals(pl.concat(profiles.interests()))
    assert pl.concat(remote.actions()).equals(pl.concat(profiles.actions()))
    with pytest.raises(NotFoundError):
        remote.profile("stranger")
    with pytest.raises(BadInputError):
        remote.fold(rebuild=True, engine="steam")
    assert remote.profile("s1") == profiles.profile("s1")


@pytest.mark.parametrize("engine", ["grpc", pytest.param("spark", marks=pytest.mark.infra)])
def test_a_fold_on_another_engine_gives_the_same(settings, serve, profiles, engine):
    expected = pl.concat(profiles.interests())
    elsewhere = open_profiles(serve("extractor").settings if engine == "grpc" else settings)
    assert elsewhere.fold(rebuild=True, engine=engine) == Folded(1, 241)
    assert pl.concat(profiles.interests()).equals(expected)


def test_audiences_and_privacy_over_grpc(settings, serve, audiences, privacy):
    server = serve("profile")
    remote, rights = open_audiences(server.settings), open_privacy(server.settings)
    pseudonym = load_pseudonyms(settings).of("s3")
    assert remote.save("phones", RULE).rule == RULE
    remote.save_members("one", [pseudonym])
    assert remote.audiences() == audiences.audiences()
    for rule in (RULE, Rule(audience="one")):
        assert remote.size(rule) == audiences.size(rule)
    assert remote.check("phones", "s3", "dsp") == audiences.check("phones", "s3", "dsp")
    for file_format in ("csv", "parquet", "openrtb"):
        files = (b"".join(source.export("phones", "dsp", file_format)) for source in (remote, audiences))
        assert len(set(files)) == 1
    with pytest.raises(RefusedError):
        remote.export("one", "dsp")
    with pytest.raises(LimitError):
        remote.size(Rule(any=(RULE,) * 500))
    assert remote.memberships("s3") == ["one", "phones"]
    with pytest.raises(ConflictError):
        remote.save("one", RULE, replaces=0)
    remote.delete("two", remote.rename("one", "two").revision)

    assert rights.withdraw(["s4"]) == Consents(changed=1, with_data=1)
    assert rights.grant(["s3", "s4"]) == Consents(changed=1, refused=1)
    assert rights.grant(["s4"], renew=True) == Consents(changed=1)
    assert rights.export_subscriber("s3")["events"] == privacy.export_subscriber("s3")["events"]
    since = datetime.now(UTC)
    receipt = rights.erase("s3")
    assert rights.purge().removed["events"] == 0
    assert rights.receipt(receipt.receipt).purged_at
    assert [entry.action for entry in rights.audit(since)] == ["privacy erase", "privacy purge", "privacy audit"]
    assert not any("audience" in path for path in files_holding(settings.home, pseudonym))
    assert pseudonym not in server.log


def test_a_formula_stays_text_in_every_table(cli, profiles):
    profiles.collect([LiveAction("search", NOON, session="x", consented=True, category=FORMULA, terms="=1+1")])
    for arguments in (("show", "s1"), ("predict", "s1"), ("export",), ("trends",), ("actions",)):
        cells = cli("profile", *arguments).stdout.replace("\n", "\t").split("\t")
        assert "'=cmd()" in cells
        assert not any(cell.startswith("=") for cell in cells)


def test_the_audience_commands(cli, tmp_path):
    (rule := tmp_path / "rule.toml").write_text(
        'all = [{ category = "数码" }, { not = { category = "002" } }]', "utf-8"
    )
    cli("audience", "save", "=phones", rule)
    assert cli("audience", "list").stdout.splitlines()[1].startswith("'=phones\t")
    assert abs(json.loads(cli("audience", "size", "=phones").stdout)["members"] - 119) <= 30
    assert not json.loads(cli("audience", "check", "=phones", "s0").stdout)["member"]
    cli("audience", "export", "=phones", "--recipient", "dsp", "-o", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").height == 119
    (rule := tmp_path / "rule.json").write_text('\ufeff{"category": "Drinks"}', "utf-8")
    cli("audience", "save", "tea", rule)
    cli("audience", "export", "tea", "--recipient", "dsp", "-o", tmp_path / "tea.csv", status=2)
    assert not list(tmp_path.glob("*tea.csv*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [('categroy = "x"', "categroy"), ('{"category": ', "not JSON"), ('{"not":' * 5000 + "{}" + "}" * 5000, "nested")],
    ids=["typo", "cut short", "deep"],
)
def test_a_bad_rule_file_is_named(cli, tmp_path, text, cause):
    (tmp_path / "rule").write_text(text)
    assert cause in cli("audience", "size", "--file", tmp_path / "rule", status=2).stderr


def test_consent_live_actions_and_the_audit_log_by_command(cli, tmp_path):
    (tmp_path / "consent.csv").write_text("subscriber,consent\n007,yes\n008,no\n")
    assert (
        json.loads(cli("privacy", "grant", "--file", tmp_path / "consent.csv", "--since", "2026-03-01").stdout)[
            "changed"
        ]
        == 1
    )
    assert "only those" in cli("privacy", "withdraw", "--file", tmp_path / "consent.csv", status=2).stderr
    rows = [f"View,2026-03-10 12:00,{user},002001,45" for user in ("007", "008")]
    (tmp_path / "live.csv").write_text("\n".join(["Action,Time,User,Category,Dwell Seconds", *rows]))
    collected = json.loads(cli("profile", "collect", tmp_path / "live.csv").stdout)
    assert (collected["stored"], collected["no_consent"]) == (1, 1)
    assert json.loads(cli("privacy", "export", "007").stdout)["profile"]["interests"][0]["dwell_seconds"] == 45
    lines = cli("privacy", "audit", "--since", "2026-01-01", "--subscriber", "007").stdout.splitlines()
    assert [line.split("\t")[2] for line in lines[1:3]] == ["consent grant", "privacy export"]
