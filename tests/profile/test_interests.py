from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError, NotFoundError, RefusedError
from aislemap.ports.profile import Feature, Feedback, Folded, LiveAction
from aislemap.settings import Settings
from aislemap_app.wiring.profile import embedded_profile, open_profiles
from profile_svc import buckets, enrolment, fold_plans
from tests.profile.world import CASES, KITES, NOON, PHONES, PILLS, TEA, Event, commit, crowd, interests, weights

MIDNIGHT = 12 * 3600


def test_every_level_has_a_weight(settings, profiles):
    commit(settings, [Event("a", PHONES), Event("a", CASES), Event("a", KITES, kind="cart")])
    assert weights(profiles, "a") == {"003": 0.5, "003001": 0.5, KITES: 0.5, "001": 0.4, PHONES: 0.25, CASES: 0.25}
    found = interests(profiles, " a ")
    assert (found["003001"].label, found["003001"].views) == ("Toys > Outdoor", 0)
    assert (found["001"].views, found["001"].last_seen) == (2, NOON.date())


def test_a_purchase_weighs_five_views_and_is_no_view(settings, profiles):
    commit(settings, [Event("a", kind="purchase", dwell=90), Event("a", kind="purchase", seconds=2)])
    assert (weights(profiles, "a")[PHONES], interests(profiles, "a")[PHONES].views) == (5 / 8, 0)


def test_evidence_is_halved_after_the_fade_days(settings, profiles):
    commit(settings, [Event("a", PHONES, -30), Event("a", PHONES, -30, 3600), Event("a", TEA)])
    assert weights(profiles, "a")[PHONES] == weights(profiles, "a")[TEA] == 0.25
    commit(settings, [Event("b", days=30)])
    assert weights(profiles, "a")[TEA] == round(0.5 / 3.5, 6)


def test_a_time_in_the_future_does_not_age_everyone(settings, profiles):
    commit(settings, [Event("a"), Event("b", days=20_000)])
    assert (profiles.profile("a").as_of, weights(profiles, "a")[PHONES]) == (NOON.date(), 0.25)


def test_a_day_that_facts_cannot_hold_is_left_out(settings, profiles):
    commit(settings, [Event("a"), Event("a", TEA, 2**16 - 1)])
    assert weights(profiles, "a") == {"001": 0.25, PHONES: 0.25}


@pytest.mark.parametrize(("dwell", "factor"), [(-5, 1), (29, 1), (30, 1.05), (59, 1.05), (60, 1.1), (9000, 1.1)])
def test_dwell_bands(settings, profiles, dwell, factor):
    commit(settings, [Event("a", dwell=dwell)])
    assert weights(profiles, "a")[PHONES] == round(factor / (factor + 3), 6)


@pytest.mark.parametrize(
    ("happened", "views"),
    [
        ([("view", 0), ("call", 0), ("call", 1), ("call", 200)], 1),
        ([("call", -1), ("view", 0)], 1),
        ([("call", 0), ("call", 1), ("call", 2)], 1),
        ([("call", 0), ("call", 4000)], 2),
        ([("view", 0), ("view", 1)], 1),
        ([("view", 0), ("call", 1), ("view", 60)], 2),
        ([("view", 0), ("list", 4000), ("list", 8000)], 1),
        ([("view", MIDNIGHT - 1), ("call", MIDNIGHT + 1)], 1),
        ([("site", 0), ("site", 600), ("site", 9000)], 2),
    ],
)
def test_a_view_counts_once(settings, profiles, happened, views):
    for kind, seconds in happened:
        commit(settings, [Event("a", seconds=seconds, kind=kind)])
        profiles.fold()
    assert interests(profiles, "a")[PHONES].views == views


def test_list_impressions_make_no_profile(settings, profiles):
    commit(settings, [Event("a", kind="list")])
    with pytest.raises(NotFoundError):
        profiles.profile("a")


EVENTS = st.builds(
    Event,
    st.sampled_from("abc"),
    st.sampled_from([PHONES, CASES, KITES]),
    st.integers(-2, 0),
    st.sampled_from([-MIDNIGHT, 3 - MIDNIGHT, 900 - MIDNIGHT, 0, MIDNIGHT - 900, MIDNIGHT - 1]),
    st.sampled_from(["view", "call", "call", "cart", "list"]),
    dwell=st.sampled_from([0, 45]),
)


@trials(max_examples=15)
@given(st.lists(st.lists(EVENTS, min_size=1, max_size=25), min_size=2, max_size=4))
def test_late_and_replayed_runs_give_the_same_profiles(tmp_path_factory, runs):
    def everyone(runs):
        home = tmp_path_factory.mktemp("home")
        (home / "pseudonym.key").write_bytes(bytes(32))
        settings = Settings(home, {"AISLEMAP_PROFILE_PARTITIONS": "2"})
        profiles = open_profiles(settings)
        for run in runs:
            commit(settings, run)
            profiles.fold()
        return sorted(row for batch in profiles.interests() for row in batch.iter_rows())

    at_once = everyone([[event for run in runs for event in run]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fold_plans, "SEGMENT_EVENTS", 1)
        assert everyone([*reversed(runs), runs[-1]]) == at_once


def test_only_changed_days_are_folded_again(settings, profiles, monkeypatch):
    monkeypatch.setattr(fold_plans, "SEGMENT_EVENTS", 1)
    commit(settings, [Event("a", days=day) for day in range(5)])
    assert profiles.fold() == Folded(5, 5)
    assert profiles.fold() == Folded()
    commit(settings, [Event("a", days=5)])
    assert profiles.fold() == Folded(1, 1)
    commit(settings, [Event("b", days=1)])
    assert profiles.fold() == Folded(2, 3)
    assert len(list(settings.home.glob("facts/000/*.arrow"))) <= 6 + 1


def test_a_fold_through_the_disk_in_small_chunks_gives_the_same(settings, profiles, monkeypatch):
    commit(settings, crowd("s", 60, Event(""), Event("", TEA, -3)))
    whole = pl.concat(profiles.interests())
    monkeypatch.setattr(buckets, "HELD_EVENTS", 50)
    monkeypatch.setattr(buckets, "CHUNK_EVENTS", 3)
    monkeypatch.setattr(enrolment, "_HELD_NEWCOMERS", 2)
    profiles.fold(rebuild=True)
    assert pl.concat(profiles.interests()).equals(whole)
    assert whole["subscriber"].n_unique() == 60


def test_readers_see_whole_runs_while_others_fold(settings, profiles):
    commit(settings, [Event("a"), Event("a", TEA)])

    def write():
        other = open_profiles(Settings())
        for run in range(1, 8):
            commit(settings, [Event("a", label, seconds=60 * run) for label in (PHONES, TEA)])
            other.fold()

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            found = interests(profiles, "a")
            assert found[PHONES].views == found[TEA].views
        writing.result()
    assert interests(profiles, "a")[TEA].views == 8


def test_changing_the_partitions_folds_afresh(settings, profiles, monkeypatch):
    commit(settings, crowd("s", 30, Event("")))
    before = [profiles.profile(f"s{number}") for number in range(30)]
    monkeypatch.setenv("AISLEMAP_PROFILE_PARTITIONS", "3")
    assert [open_profiles(Settings()).profile(f"s{number}") for number in (0, 29)] == [before[0], before[29]]


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"junk"), lambda path: path.unlink()])
def test_damaged_facts_are_named_and_folded_afresh(settings, profiles, damage, caplog):
    commit(settings, [Event("a")])
    profiles.fold()
    for path in settings.home.glob("facts/*/*.arrow"):
        damage(path)
    assert PHONES in weights(profiles, "a")
    assert "is missing or damaged" in caplog.text


def test_a_batch_gives_each_subscriber_what_a_single_read_does(settings, profiles, privacy, monkeypatch):
    monkeypatch.setattr(fold_plans, "SEGMENT_EVENTS", 1)
    commit(settings, [Event(f"s{n}", label, -(n % 3)) for n in range(20) for label in (PHONES, TEA, KITES)[n % 2 :]])
    commit(settings, crowd("s", 9, Event("", CASES, -2)))
    privacy.grant(["only live"], since=NOON)
    profiles.collect([LiveAction("search", NOON, user="only live", terms="kites", category=TEA)])
    profiles.declare("s3", "002", 0)
    profiles.declare("s4", "Acme", 0.5, "brand")
    privacy.withdraw(["s5"])
    asked = ["s7", "only live", *(f"s{n}" for n in range(20) if n != 5)]
    assert profiles.profiles(["s5", "nobody", *asked]) == [None, None, *map(profiles.profile, asked)]
    assert profiles.profiles([]) == []


def test_the_weakest_are_evicted(settings, monkeypatch):
    monkeypatch.setenv("AISLEMAP_PROFILE_MAX_INTERESTS", "3")
    commit(settings, [Event("a", KITES, -9), Event("a", PHONES, kind="cart"), Event("a", TEA)])
    profiles = open_profiles(Settings())
    assert list(weights(profiles, "a")) == ["001", PHONES, "002"]
    assert pl.concat(profiles.interests())["label_id"].to_list() == ["001", PHONES, "002"]
    for number in range(3):
        profiles.declare("a", f"maker {number}", 1, "brand")
    with pytest.raises(LimitError):
        profiles.declare("a", "one more", 1, "brand")


def test_declared_interests(settings, profiles):
    commit(settings, [Event("a"), Event("a", CASES), Event("b", KITES)])
    profiles.declare("a", "Toys>Outdoor", 0.9)
    profiles.declare("a", PHONES, 0.1)
    profiles.declare("a", CASES, 0)
    assert weights(profiles, "a") == {"003": 0.9, "003001": 0.9, "001": 0.25, PHONES: 0.1}
    assert [one.source for one in interests(profiles, "a").values()] == ["observed", "declared"] * 2
    profiles.declare("a", "001", 0)
    assert set(weights(profiles, "a")) == {"003", "003001"}
    for category in ("001", "003001", PHONES, CASES):
        profiles.declare("a", category, None)
    assert weights(profiles, "a") == {"001": 0.4, PHONES: 0.25, CASES: 0.25}


def test_feedback_and_features(settings, profiles):
    commit(settings, [Event("a"), Event("a", TEA)])
    revision = profiles.revision()
    profiles.feedback("a", [Feedback(PHONES, 1), Feedback(TEA, -1), Feedback("Acme", 1, "brand")])
    profiles.declare("a", "50000..70000", 0.8, "salary")
    assert profiles.revision() != revision
    assert weights(profiles, "a") == {"001": round(4 / 7, 6), PHONES: round(4 / 7, 6)}
    features = [Feature("salary", "50000..70000", 0.8, "declared"), Feature("brand", "Acme", 0.5, "observed")]
    assert profiles.profile("a").features == features
    assert pl.concat(profiles.interests())["value"].to_list() == ["数码", "数码 > 手机", "50000..70000", "Acme"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("a", "No > Such", 1), NotFoundError),
        (("a", PHONES, 1.5), BadInputError),
        (("a", PHONES, float("nan")), BadInputError),
        (("", PHONES, 1), BadInputError),
        (("a", "医药保健 > 中西药品", 1), RefusedError),
        (("a", "pregnancy test", 1, "keyword"), RefusedError),
        (("stranger", PHONES, 1), RefusedError),
    ],
)
def test_bad_declarations(settings, profiles, arguments, error):
    commit(settings, [Event("a")])
    with pytest.raises(error):
        profiles.declare(*arguments)


def test_sensitive_labels_are_hidden_as_soon_as_a_rule_names_them(settings, profiles):
    commit(settings, [Event("a"), Event("a", KITES), Event("a", PILLS)])
    assert set(weights(profiles, "a")) == {"001", PHONES, "003", "003001", KITES}
    (settings.home / "sensitive.toml").write_text('[topics.own]\nwords = "kites"')
    assert set(weights(profiles, "a")) == {"001", PHONES}


def test_predictions_add_only_what_crowds_want(settings, profiles):
    commit(settings, [Event("a"), *crowd("t", 10, Event("", TEA)), *crowd("k", 9, Event("", KITES))])
    assert [one.label_id for one in profiles.predict("a")] == [TEA, PHONES]
    commit(settings, crowd("p", 9, Event("")))
    assert [one.label_id for one in profiles.predict("a")] == [PHONES, TEA]
    profiles.declare("a", "Drinks", 0)
    assert [one.label_id for one in profiles.predict("a")] == [PHONES]


def test_trends_show_only_crowds(settings, profiles):
    now = [*crowd("p", 23, Event(""), Event("", CASES, -6)), *crowd("k", 9, Event("", KITES))]
    commit(settings, now + crowd("t", 10, Event("", TEA, -7)))
    counts = profiles.trends().select("label_id", pl.col("first_day").cast(pl.String), "subscribers").rows()
    earlier, later = "2026-02-25", "2026-03-04"
    assert counts == [("002", earlier, 10), (TEA, earlier, 10), *((one, later, 20) for one in ("001", PHONES, CASES))]


def test_an_empty_home(settings):
    profiles = embedded_profile(settings).profiles
    assert (profiles.trends().height, list(profiles.interests()), list(profiles.actions())) == (0, [], [])
    with pytest.raises(NotFoundError):
        profiles.predict("a")
