"""One contract for both stores of facts."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from aislemap_app.wiring.fold_work import open_fold_ports
from profile_svc.blocks import LostFactsError
from profile_svc.enrolment import Enrolment
from profile_svc.facts import Facts
from profile_svc.roster import NOBODY, digests_of, distinct, pseudonyms_of
from profile_svc.store import Edition
from tests.infra.fixtures import hbase_environment  # noqa: F401

KEY = Pseudonyms(bytes(32))
A, B, C, STRANGER = sorted(map(KEY.of, "abcd"))
FIRST = Edition("first", ("one", "two", "none"))


@pytest.fixture(params=["files", pytest.param("hbase", marks=pytest.mark.hbase)])
def reopen(request, monkeypatch):
    if request.param == "hbase":
        request.getfixturevalue("hbase_environment")
        monkeypatch.setattr("profile_svc.hbase._CELL_BYTES", 0.5)  # so that segments differ in their keys' digits
    monkeypatch.setenv("AISLEMAP_PROFILE_PARTITIONS", "1")
    write_first(open_fold_ports(Settings()).store)
    return lambda: open_fold_ports(Settings()).store


def write_first(store):
    writer = store.writer(0, Edition())
    writer.write("one", digests(B, C), facts((0, 1, 100), (0, 2, 100), (1, 1, 101)))
    writer.write("two", digests(A, B), facts((0, 7, 102), (1, 1, 102)))
    writer.write("none", digests(), Facts.joined([]))
    writer.finish(FIRST)


def digests(*pseudonyms):
    return digests_of(pl.Series(pseudonyms, dtype=pl.String))


def facts(*keys):
    return Facts.of(*zip(*keys, strict=True), [2] * len(keys), [30.5] * len(keys), [1.25] * len(keys))


def rows(found):
    return sorted(zip(*(column.tolist() for column in found), strict=True))


def contents(store, edition):
    shard = store.read(0, edition)
    names = dict(zip(shard.roster().member.tolist(), pseudonyms_of(shard.roster().digest), strict=True))
    found = sorted((names[member], label, day) for member, label, day, *_ in rows(Facts.joined(list(shard))))
    assert list(names.values()) == sorted({name for name, *_ in found})
    return found


def test_one_subscriber_is_read_across_segments(reopen):
    expected = [(0, label, day, 2, 30.5, 1.25) for label, day in ((1, 100), (1, 102), (2, 100))]
    assert rows(reopen().read_some(0, FIRST, digests(B))) == expected
    assert reopen().read_some(0, FIRST, digests(STRANGER)).rows == 0
    assert [row[:3] for row in rows(reopen().read_some(0, FIRST, digests(A, C, STRANGER)))] == [
        (0, 7, 102),
        (1, 1, 101),
    ]


def test_a_task_that_runs_twice_changes_nothing(reopen):
    write_first(reopen())
    assert contents(reopen(), FIRST) == [(A, 7, 102), (B, 1, 100), (B, 1, 102), (B, 2, 100), (C, 1, 101)]


def test_an_edition_forgets_dropped_segments_and_those_who_had_no_other(reopen):
    second, third = Edition("second", ("two",)), Edition("third", ("two", "three"))
    reopen().writer(0, FIRST).finish(second)
    reopen().keep_only(second)
    assert contents(reopen(), second) == [(A, 7, 102), (B, 1, 102)]
    with pytest.raises(LostFactsError):
        contents(reopen(), FIRST)
    writer = reopen().writer(0, second)
    writer.write("three", digests(STRANGER), facts((0, 9, 103)))
    writer.finish(third)
    assert contents(reopen(), third) == [(A, 7, 102), (B, 1, 102), (STRANGER, 9, 103)]


@given(st.lists(st.tuples(st.sets(st.integers(0, 20)), st.sets(st.integers(0, 20))), max_size=6))
def test_a_subscriber_keeps_a_number_of_their_own_while_others_come_and_go(tmp_path_factory, steps):
    roster, numbers = NOBODY, {}
    for coming, going in steps:
        sorted_digests, _ = distinct(digests(*(KEY.of(str(one)) for one in coming)))
        enrolment = Enrolment(roster, tmp_path_factory.getbasetemp())
        members = np.concatenate([enrolment.add(some) for some in np.array_split(sorted_digests, 2)])
        roster = enrolment.roster()
        for pseudonym, member in zip(pseudonyms_of(sorted_digests), members.tolist(), strict=True):
            assert numbers.setdefault(pseudonym, member) == member
        gone = [numbers.pop(KEY.of(str(one)), -1) for one in going]
        roster = roster.take(np.flatnonzero(~np.isin(roster.member, gone)))
        assert list(zip(pseudonyms_of(roster.digest), roster.member.tolist(), strict=True)) == sorted(numbers.items())
        assert len(set(numbers.values())) == len(numbers)
        assert roster.size <= 21
