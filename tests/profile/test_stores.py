"""One contract for both stores of facts."""

import polars as pl
import pytest

from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from profile_svc.facts import Facts
from profile_svc.fold import open_store
from tests.infra.fixtures import hbase_environment  # noqa: F401

A, B, C = sorted(Pseudonyms(b"key").of_many([b"a", b"b", b"c"]))


@pytest.fixture(params=["files", pytest.param("hbase", marks=pytest.mark.hbase)])
def reopen(request, monkeypatch):
    if request.param == "hbase":
        request.getfixturevalue("hbase_environment")
    monkeypatch.setenv("AISLEMAP_PROFILE_PARTITIONS", "1")
    store, _ = open_store(Settings())
    store.identity()
    store.write(0, "one", pl.Series([B, C]), facts((0, 1, 100), (0, 2, 100), (1, 1, 101)))
    store.write(0, "two", pl.Series([A, B]), facts((0, 7, 102), (1, 1, 102)))
    store.write(0, "none", pl.Series([], dtype=pl.String), Facts.joined([]))
    return lambda: open_store(Settings())[0]


def facts(*keys):
    return Facts.of(*zip(*keys, strict=True), [2] * len(keys), [30.5] * len(keys), [1.25] * len(keys))


def rows(found):
    return sorted(zip(*(column.tolist() for column in found), strict=True))


def contents(store, *segments):
    roster, blocks = store.read(0, segments)
    assert roster["subscriber"].is_sorted()
    names = dict(zip(roster["member"], roster["subscriber"], strict=True))
    return sorted((names[member], label, day) for member, label, day, *_ in rows(Facts.joined(blocks)))


def test_one_subscriber_is_read_across_segments(reopen):
    store = reopen()
    expected = [(0, label, day, 2, 30.5, 1.25) for label, day in ((1, 100), (1, 102), (2, 100))]
    assert rows(store.read_one(0, ("one", "two", "none"), B)) == expected
    assert store.read_one(0, ("one",), A).rows == store.read_one(0, ("one", "two"), "0" * 64).rows == 0
    assert store.read_one(0, (), B).rows == 0


def test_only_the_named_segments_are_read(reopen):
    store = reopen()
    assert contents(store, "two", "none") == [(A, 7, 102), (B, 1, 102)]
    assert contents(store, "one", "two") == [(A, 7, 102), (B, 1, 100), (B, 1, 102), (B, 2, 100), (C, 1, 101)]
    assert contents(store) == []


def test_a_task_that_runs_twice_changes_nothing(reopen):
    reopen().write(0, "two", pl.Series([A, B]), facts((0, 7, 102), (1, 1, 102)))
    assert contents(reopen(), "two") == [(A, 7, 102), (B, 1, 102)]


def test_dropping_a_segment_leaves_the_others(reopen):
    reopen().drop(["one"])
    assert contents(reopen(), "two") == [(A, 7, 102), (B, 1, 102)]


def test_scrubbing_forgets_subscribers_with_no_fact_left(reopen):
    identity = reopen().identity()
    reopen().scrub(["two"])
    store = reopen()
    assert store.read(0, ("two",)).roster["subscriber"].to_list() == [A, B]
    store.write(0, "three", pl.Series([C]), facts((0, 9, 103)))
    assert contents(store, "two", "three") == [(A, 7, 102), (B, 1, 102), (C, 9, 103)]
    assert store.identity() == identity
