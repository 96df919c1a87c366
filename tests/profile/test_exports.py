"""Audiences as a partner gets them: under IDs that it can match, and as changes."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from phonenumbers import SUPPORTED_REGIONS, PhoneNumberFormat, PhoneNumberType, example_number_for_type, format_number

from aislemap.errors import BadInputError, RefusedError
from aislemap.ports.exports import ExportOptions
from aislemap.ports.profile import Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap_app.wiring.profile import embedded_profile, open_audiences
from profile_svc import partner_ids
from tests.profile.world import NOON, PHONES, TEA, Event, commit, crowd, files_holding

CHANGES = ExportOptions(changes=True)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def sheet(export):
    return pl.read_csv(b"".join(export), infer_schema=False)


def emails(names):
    return [{"subscriber": name, "email": f" {name.upper()}@Example.org"} for name in names]


def people(count, prefix="s"):
    return [f"{prefix}{number}" for number in range(count)]


@pytest.fixture
def phones(settings, audiences):
    commit(settings, crowd("s", 120, Event("")) + crowd("t", 20, Event("", TEA)))
    audiences.save("phones", Rule(category=PHONES))


@pytest.mark.parametrize(
    ("platform", "column", "given", "digest"),
    [
        # Meta's "Customer information parameters" and "Custom audiences".
        ("meta", "email", "John_Smith@gmail.com", "62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f"),
        ("meta", "email", "mary@example.com", "f1904cf1a9d73a55fa5de0ac823c4403ded71afd4c3248d00bdcd0866552bb79"),
        ("meta", "phone", "(650)555-1212", "e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176"),
        ("meta", "phone", "15559876543", "1ef970831d7963307784fa8688e8fce101a15685d62aa765fed23f3a2c576a4e"),
        # Google's "Format user data", and the tests of its own formatter.
        ("google", "email", " ALEXZ@example.com", "509e933019bb285a134a9334b8bb679dff79d0ce023d529af4bd744d47b4fd8a"),
        ("google", "phone", "(800)555-0100", "fb4f73a6ec5fdb7077d564cdd22c3554b43ce49168550c3b12c547b78c517b30"),
        ("google", "email", "cloudy.sanfrancisco+shopping@gmail.com", sha256("cloudysanfrancisco@gmail.com")),
        ("google", "email", "user.name+NYC@Example.com", sha256("user.name+nyc@example.com")),
        ("meta", "email", "a.b+c@gmail.com", sha256("a.b+c@gmail.com")),
        ("standard", "phone", "0044 (0)20 7946 0958 ext. 12", sha256("+442079460958")),
        ("google", "email", sha256("x").upper(), sha256("x")),
        ("google", "email", "n/a", None),
        ("meta", "phone", "123", None),
    ],
)
def test_hashes_are_those_of_the_specifications(platform, column, given, digest):
    table = partner_ids.normalised(pl.DataFrame({column: [given, None]}), platform, "US")
    assert partner_ids.hashed(table[column]).to_list() == [digest, None]


@example("AR")
@given(st.sampled_from(sorted(SUPPORTED_REGIONS)))
def test_a_mobile_number_is_read_as_libphonenumber_writes_it(country):
    if number := example_number_for_type(country, PhoneNumberType.MOBILE):
        e164, abroad, at_home = (
            format_number(number, style)
            for style in (PhoneNumberFormat.E164, PhoneNumberFormat.INTERNATIONAL, PhoneNumberFormat.NATIONAL)
        )
        written = pl.DataFrame({"phone": [e164[1:], abroad, at_home]})
        assert partner_ids.normalised(written, "google", country)["phone"].to_list() == [e164] * 3


@pytest.mark.parametrize(
    ("number", "cause"), [("0170 1234567", "--country"), ("13800138000", "--country"), ("1.65056E+10", "spreadsheet")]
)
def test_a_number_that_could_be_misread_is_refused(number, cause):
    with pytest.raises(BadInputError, match=cause):
        partner_ids.normalised(pl.DataFrame({"phone": ["+1 650 555 1212", number]}), "meta", "")


@pytest.mark.parametrize("with_ids", [False, True], ids=["pseudonyms", "e-mail"])
def test_a_partner_who_applies_the_changes_has_exactly_the_audience(either_database, settings, with_ids):
    """Two replicas take turns."""
    replicas = [embedded_profile(settings) for _ in range(2)]
    privacy, everyone, held = replicas[0].privacy, people(130) + people(30, "new"), set()
    key = load_pseudonyms(settings).for_recipient("acme")

    def id_of(name):
        return sha256(f"{name}@example.org") if with_ids else key.of(load_pseudonyms(settings).of(name))

    def apply(name, members):
        replicas.reverse()
        export = replicas[0].audiences.export(name, "acme", ids=emails(everyone) if with_ids else None, options=CHANGES)
        for one, _, change in sheet(export).rows():
            assert (one in held) == (change == "remove")
            held.symmetric_difference_update([one])
        assert held == set(map(id_of, members))

    commit(settings, crowd("s", 130, Event("")))
    replicas[0].audiences.save("phones", Rule(category=PHONES, within_days=2))
    members = set(people(130))
    apply("phones", members)

    commit(settings, [Event(name, days=1) for name in people(125) + people(3, "new")])
    privacy.withdraw(["s1", "s2"])
    members = members - {"s1", "s2"} | set(people(3, "new"))
    apply("phones", members)

    commit(settings, crowd("new", 30, Event("", days=2)))
    privacy.erase("s3")
    privacy.purge()
    assert not any("audience" in path for path in files_holding(settings.home, load_pseudonyms(settings).of("s3")))
    replicas[0].audiences.rename("phones", "handsets")
    members = members - {"s3", *people(130)[125:]} | set(people(30, "new"))
    apply("handsets", members)
    apply("handsets", members)

    privacy.withdraw(people(70))  # no longer a crowd
    apply("handsets", set())


@pytest.mark.usefixtures("phones")
def test_nothing_of_the_table_is_stored_and_the_export_is_audited(settings, audiences, privacy):
    table = [row | {"phone": f"+49 170 12345{at:03}"} for at, row in enumerate(emails(people(110) + people(20, "t")))]
    export = audiences.export("phones", "Google Ads", ids=table)
    rows = sheet(export)
    assert set(rows.rows()) == {(sha256(f"s{at}@example.org"), sha256(f"+4917012345{at:03}")) for at in range(110)}
    assert (rows.columns, export.summary.without_id, export.summary.as_of) == (["Email", "Phone"], 10, NOON.date())
    for text in ("s7@example.org", "S7@Example.org", "12345007", *rows.row(0)):
        assert not files_holding(settings.home, text)
    [entry] = [entry for entry in privacy.audit() if entry.action == "audience export"]
    assert (entry.details["ids"], entry.details["members"]) == ("email phone google", "110")


@pytest.mark.usefixtures("phones")
def test_a_table_cannot_single_out_a_few(audiences):
    one_address = [{"subscriber": name, "email": "a@example.org"} for name in people(120)]
    for table in (emails(people(99) + people(20, "t")), one_address):
        with pytest.raises(RefusedError, match="fewer than 100"):
            audiences.export("phones", "acme", ids=table)


@pytest.mark.usefixtures("phones")
def test_a_shared_address_stays_and_removals_that_the_table_lost_are_counted(audiences, privacy):
    table = [*emails(people(119)), {"subscriber": "s119", "email": "s0@example.org"}]
    assert sheet(audiences.export("phones", "acme", ids=table)).height == 119
    privacy.withdraw(["s119", "s5", "s6"])
    table[7]["email"] = "moved@example.org"
    export = audiences.export("phones", "acme", ids=table[:6] + table[7:], options=CHANGES)
    changes = {(sha256("s5@example.org"), "remove"), (sha256("moved@example.org"), "add")}
    assert (set(sheet(export)["email", "change"].rows()), export.summary.unnamed) == (changes, 2)
    assert sheet(audiences.export("phones", "acme", ids=table, options=CHANGES))["email"].to_list() == [
        sha256("s6@example.org")
    ]


@pytest.mark.usefixtures("phones")
def test_changes_that_may_not_have_arrived_come_again(settings, audiences, privacy):
    sheet(audiences.export("phones", "acme"))
    commit(settings, crowd("new", 2, Event("")))
    privacy.withdraw(["s1"])
    next(audiences.export("phones", "acme", options=CHANGES))
    privacy.withdraw(["new0"])
    assert sheet(audiences.export("phones", "acme", options=CHANGES))["change"].to_list() == ["remove", "remove", "add"]


@pytest.mark.usefixtures("phones")
def test_changes_are_refused_once_the_last_export_is_past_retention(audiences):
    sheet(audiences.export("phones", "acme"))
    audiences.purge(pl.Series([], dtype=pl.String), datetime.now(UTC) + timedelta(1))
    with pytest.raises(RefusedError, match="past retention"):
        audiences.export("phones", "acme", options=CHANGES)
    sheet(audiences.export("phones", "acme"))
    assert sheet(audiences.export("phones", "acme", options=CHANGES)).is_empty()


@pytest.mark.usefixtures("phones")
def test_an_audience_that_becomes_sensitive_is_purged_and_taken_back(settings, audiences, privacy):
    sent = sheet(audiences.export("phones", "acme"))["id"].to_list()
    (settings.home / "sensitive.toml").write_text('[topics.gadgets]\nwords = ["手机"]\n', "utf-8")
    privacy.purge()
    assert audiences.held_about(load_pseudonyms(settings).of("s1"))["exports"] == []
    export = audiences.export("phones", "acme", options=CHANGES)
    assert sheet(export)["id", "change"].rows() == [(one, "remove") for one in sent]
    assert "sensitive" in export.summary.ended


@pytest.mark.usefixtures("phones")
def test_two_audiences_at_one_recipient_go_on_as_subscribers_come(settings, audiences):
    audiences.save("both", Rule(any=(Rule(audience="phones"), Rule(category=TEA))))
    for name in ("phones", "both"):
        sheet(audiences.export(name, "acme"))
    commit(settings, [Event("newcomer")])
    assert [sheet(audiences.export(name, "acme", options=CHANGES)).height for name in ("phones", "both")] == [1, 1]


@pytest.mark.usefixtures("phones")
def test_over_grpc_and_by_command_with_iab_segments(serve, cli, privacy, tmp_path):
    server = serve("profile")
    table = [{"subscriber": name, "partner_id": f"-{name}"} for name in people(119)]
    table.append({"subscriber": "s119", "partner_id": "=cmd()"})
    ids = sheet(open_audiences(server.settings).export("phones", "acme", ids=table))["id"]
    assert set(ids) == {f"-{name}" for name in people(119)} | {"'=cmd()"}
    privacy.erase("s7")
    pl.DataFrame(table).rename({"partner_id": "Ramp ID"}).write_csv(path := tmp_path / "ids.csv", separator=";")
    command = ["audience", "export", "phones", "--recipient", "acme", "--ids", path, "--changes", "--format", "openrtb"]
    assert "--column partner_id=" in cli(*command, status=2).stderr
    done = cli(*command, "--column", "partner_id=Ramp ID", "--segment", "1001", env=server.env)
    data = [{"id": "aislemap", "name": "aislemap", "ext": {"segtax": 4}, "segment": [{"id": "1001"}]}]
    assert json.loads(done.stdout) == {"user": {"id": "-s7", "data": data}, "change": "remove"}
    assert f"as of 2026-03-10, {(datetime.now(UTC).date() - NOON.date()).days} days old" in done.stderr


_OLD_HOME = """
import polars as pl
from aislemap.ports.profile import Rule
from aislemap.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap_app.wiring.profile import open_audiences
from tests.profile.world import PHONES, TEA, Event, commit, crowd
settings = Settings()
commit(settings, crowd("s", 120, Event("")) + crowd("t", 20, Event("", TEA)))
audiences = open_audiences(settings)
audiences.save_members("fixed", pl.Series([load_pseudonyms(settings).of("s1")]))
audiences.save("手机", Rule(all=(Rule(category=PHONES), Rule(not_=Rule(audience="fixed")))))
print(b"".join(audiences.export("手机", "acme", "openrtb")).decode(), end="")
"""


def test_the_first_releases_audiences_and_exports_carry_on(either_database, first_release, settings):
    sent = first_release(_OLD_HOME, python=True).stdout.splitlines()
    _, audiences, privacy = embedded_profile(settings)
    assert [audiences.memberships(name) for name in ("s1", "s2")] == [["fixed"], ["手机"]]
    privacy.withdraw(["s2"])
    commit(settings, [Event("newcomer")])
    removed, added = map(
        json.loads, b"".join(audiences.export("手机", "acme", "openrtb", options=CHANGES)).splitlines()
    )
    assert (removed.pop("change"), added["change"]) == ("remove", "add")
    assert removed in map(json.loads, sent)
    assert not (settings.home / "audiences").exists()
