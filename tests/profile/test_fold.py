"""The fold follows the event log, on any replica, at a cost that follows the change."""

import os
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aislemap.errors import BadInputError, NotFoundError, StateError
from aislemap.ports.profile import Folded, LiveAction, Rule
from aislemap.progress import unwatched
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap_app.wiring.fold_work import run_task
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.profile import embedded_profile
from aislemap_app.wiring.stored_events import follow_catalog
from profile_svc import fold
from profile_svc.fold_plans import SEGMENT_DAYS, Manifest, Segment, planned
from profile_svc.fold_tasks import FoldTask
from profile_svc.store import Edition
from tests.profile.world import KITES, NOON, PHONES, TEA, Event, commit, crowd, files_holding, stock, weights


def test_replicas_that_share_no_disk_agree(either_database, tmp_path):
    (tmp_path / "key").write_bytes(os.urandom(32))
    shared = {"AISLEMAP_DATABASE_URL": f"sqlite://{tmp_path}/shared.sqlite", **os.environ}
    shared |= {"AISLEMAP_DATA_ROOT": f"memory://{os.urandom(4).hex()}", "AISLEMAP_KEY_FILE": str(tmp_path / "key")}
    homes = [Settings(tmp_path / name, shared) for name in ("one", "two")]
    one, two = map(embedded_profile, homes)
    commit(homes[0], [*crowd("s", 20, Event("")), Event("a")])
    assert one.profiles.profile("a") == two.profiles.profile("a")
    one.privacy.grant(["a"], since=NOON)
    search = LiveAction("search", NOON, user="a", terms="teapot")
    assert [replica.profiles.collect([search]).stored for replica in (two, one)] == [1, 0]
    two.profiles.declare("a", "001", 0.9)
    commit(homes[1], [Event("a", TEA)])
    assert (
        weights(one.profiles, "a") == weights(two.profiles, "a") == {"001": 0.9, PHONES: 0.25, "002": 0.25, TEA: 0.25}
    )
    pseudonym = one.profiles.profile("a").subscriber
    one.privacy.erase("a")
    with pytest.raises(NotFoundError):
        two.profiles.profile("a")
    one.privacy.purge()
    assert PHONES in weights(two.profiles, "s1")
    assert not any(files_holding(settings.home, pseudonym) for settings in homes)


def test_a_new_label_reaches_events_and_live_actions(settings, profiles, audiences, privacy):
    stock(settings, n1=PHONES)
    commit(settings, [Event("a", item="1")])
    privacy.grant(["b"], since=NOON)
    profiles.collect([LiveAction("view", NOON, user="b", store="jd", item_id=item) for item in ("1", "2")])
    audiences.save("tea", Rule(category="001"))
    assert audiences.check("tea", "a").member
    stock(settings, n1=TEA, n2=TEA)
    follow_catalog(settings, open_labeler(settings))
    assert (weights(profiles, "a"), weights(profiles, "b")) == ({"002": 0.25, TEA: 0.25}, {"002": 0.4, TEA: 0.4})
    assert not audiences.check("tea", "a").member


def test_those_whose_events_are_gone_leave_the_population_and_the_date(settings, profiles):
    commit(settings, crowd("s", 10, Event("")))
    commit(settings, crowd("k", 30, Event("", KITES, 200)))
    assert profiles.profile("s1").as_of > NOON.date()
    EventLog(settings).purge(datetime(2000, 1, 1, tzinfo=UTC), lambda rows: rows.filter(rows["item_id"] != KITES))
    assert profiles.profile("s1").as_of == NOON.date()
    population = profiles._population
    assert sum(cohort.present.sum() for cohort in population.read(population.everyone)) == 10


def test_an_erased_subscriber_leaves_trends_at_once(settings, profiles, privacy):
    commit(settings, crowd("s", 10, Event("")))
    assert profiles.trends().height == 2
    privacy.erase("s0")
    assert profiles.trends().height == 0


def test_a_run_costs_the_same_after_a_year(settings, profiles):
    commit(settings, [Event("a", days=-day) for day in range(0, 365, 4)])
    assert profiles.fold().days == 92
    commit(settings, [Event("b")])
    assert 0 < profiles.fold().days <= SEGMENT_DAYS // 4
    commit(settings, [Event("c")])
    assert profiles.fold().days == 1
    assert len(list(settings.home.glob("facts/000/*"))) <= 365 // SEGMENT_DAYS + 4


@given(st.lists(st.dictionaries(st.integers(50, 80), st.none() | st.integers(1, 600_000), max_size=6), max_size=25))
def test_segments_hold_each_day_once_in_order_as_it_now_is(changes):
    manifest, revisions, events, written = Manifest(), {}, {}, {}
    for revision, change in enumerate(changes):
        events = {day: count for day, count in (events | change).items() if count}
        revisions = {day: revision if day in change else revisions[day] for day in events}
        plan = planned(manifest, "", revision, revisions, events)
        manifest = plan.manifest
        written |= {segment.name: manifest.days[segment.name] for segment in plan.new}
        assert [day for name in manifest.edition.segments for day in written[name]] == sorted(events)
        for days in map(written.get, manifest.edition.segments):
            assert days == {day: (revisions.get(day - 1, -1), revisions[day]) for day in days}
        assert all(sum(map(events.get, segment.days)) <= 1_000_000 for segment in plan.new)


@pytest.mark.parametrize(("small", "left_to_fold"), [(1000, 1), (1, 0)])
def test_a_purge_leaves_only_a_small_fold_to_the_next_read(
    settings, profiles, privacy, monkeypatch, small, left_to_fold
):
    monkeypatch.setattr(fold, "SEGMENT_EVENTS", small)
    commit(settings, [Event("a", TEA, -200), Event("a"), Event("b"), Event("c")])
    before, pseudonym = profiles.profile("a"), profiles.profile("c").subscriber
    privacy.erase("c")
    privacy.purge()
    assert not files_holding(settings.home / "facts", pseudonym)
    assert (profiles.fold().days, profiles.profile("a")) == (left_to_fold, before)


def test_an_erasure_leaves_the_events_at_once_and_makes_no_read_wait_for_a_fold(settings, profiles, privacy):
    commit(settings, [Event("a"), Event("b")])
    pseudonym = profiles.profile("b").subscriber
    privacy.erase("b")
    assert not files_holding(settings.home / "events", pseudonym)
    assert profiles.fold() == Folded()


def test_a_damaged_part_stops_neither_profiles_nor_a_purge(settings, profiles, privacy):
    commit(settings, [Event("a", days=-1), Event("b"), Event("c")])
    part = min(settings.home.glob("events/*/*.parquet"))
    part.write_bytes(part.read_bytes()[:300])
    pseudonym = profiles.profile("b").subscriber
    privacy.erase("b")
    privacy.purge()
    assert PHONES in weights(profiles, "c")
    assert not any(files_holding(settings.home / name, pseudonym) for name in ("events", "facts"))


def test_a_task_from_outside_is_checked(settings):
    segment = Segment("0" * 12, [1])
    task = FoldTask("8 files", [2, 3], [segment], Edition(), Edition("1" * 12, (segment.name,)))
    assert run_task(settings, task, unwatched) == Folded(1)
    for wrong, error in (
        (replace(task, store="another"), StateError),
        (replace(task, partitions=[7, 8]), BadInputError),
    ):
        with pytest.raises(error):
            run_task(settings, wrong, unwatched)
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(msgspec.json.encode(replace(task, after=Edition("../key"))), type=FoldTask)
