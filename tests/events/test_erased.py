"""Nothing brings the erased back into the folder that others read in place."""

from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from aislemap.storage.events.rows import ALL_TIME

NOW = datetime.now(UTC)


@pytest.fixture
def people(settings):
    return [load_pseudonyms(settings).of(name) for name in ("ann", "bob", "cy")]


@pytest.fixture
def log(settings, people):
    view = {"start": NOW, "store": "jd", "item_id": "1", "kind": "view", "label_id": "001", "labelled_at": NOW}
    rows = pl.DataFrame([view | {"subscriber": person, "span": 1, "run": "first"} for person in people])
    with (log := EventLog(settings)).writer():
        edit = log.edit()
        edit.add_rows("events", pl.concat([rows, rows.with_columns(item_id=pl.lit("2"), label_id=None)]))
        edit.add_rows("duplicates", rows.with_columns(span=2, run=pl.lit("second")))
        edit.commit()
    return log


def public(log):
    return set(pl.read_parquet(log.root / "events")["subscriber"])


def erase(settings, person):
    (other := EventLog(settings)).ledger.record([person], "erased")
    other.hide_erased()


def test_not_by_a_label_that_arrives_or_a_duplicate_that_stands_in(settings, log, people):
    erase(settings, people[0])
    with log.writer():
        edit = log.edit()
        edit.rewrite(edit.parts(["waiting"]), lambda rows: rows.with_columns(label_id=pl.lit("001")))
        edit.take_back(pl.col("run") == "another", [ALL_TIME])
        edit.commit()
    assert public(log) == set(people[1:])


def test_not_by_being_erased_during_another_erasure(settings, log, people, monkeypatch):
    read, meanwhile = log.listed.read, [people[1]]

    def interrupted(parts):
        while meanwhile:
            erase(settings, meanwhile.pop())
        return read(parts)

    monkeypatch.setattr(log.listed, "read", interrupted)
    log.ledger.record([people[0]], "erased")
    log.hide_erased()
    assert public(log) == {people[2]}


def test_not_by_being_erased_during_a_run_that_fails(settings, log, people):
    with pytest.raises(BadInputError), log.writer():
        erase(settings, people[0])
        raise BadInputError("a broken log")
    assert public(log) == set(people[1:])
