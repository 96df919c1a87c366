"""Merging, damage, sweeping, kills and a full disk."""

import errno
import os
import shutil
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.errors import DiskFullError, StateError
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap.storage.events.moves import Moves
from aislemap.storage.events.spans import Spans
from aislemap_app.wiring.runs import open_runs
from extractor_svc.pipeline import Labelling
from tests.app.logs import import_items, write
from tests.events.kills import killed_at
from tests.events.visits import ANN, BOB, CATALOG, FILE, UNKNOWN, numbers, stored

pytestmark = pytest.mark.usefixtures("stocked")


def purge(settings):
    return EventLog(settings).purge(datetime.fromtimestamp(0, UTC), lambda rows: rows)


def test_hourly_runs_leave_a_handful_of_files_and_disturb_no_reader(settings, tmp_path):
    log, scans, first_day = EventLog(settings), [], None
    for hour in range(14, 27):
        FILE.label(settings, write(tmp_path, FILE.log(hour, hour + 1)))
        scans.append(log.scan())
        first_day = log.day_revisions() if hour == 23 else first_day
        assert max(Counter(path.parent for path in settings.home.glob("events/*/*")).values()) <= 4
    assert [scan.collect().height for scan in scans] == list(range(1, 14))
    assert first_day.items() < log.day_revisions().items()
    assert len(log.parts(days=first_day)) == 1
    assert numbers(settings) == list(range(14, 27))


@pytest.mark.parametrize(
    ("harm", "finder"), [("cut", "purge"), ("delete", "scan"), ("flip", "scan"), ("cut", "label"), ("flip", "label")]
)
def test_a_damaged_part_is_named_set_aside_and_restored(settings, tmp_path, caplog, harm, finder):
    logs = write(tmp_path, FILE.log(0, 5), "a"), write(tmp_path, FILE.log(30, 35), "b")
    FILE.label(settings, *logs)
    log = EventLog(settings)
    log.listed.inspect()
    part = log.parts()[0]
    path = log.root / part.path
    content = path.read_bytes()
    path.unlink()
    if harm != "delete":
        path.write_bytes(content[:300] if harm == "cut" else content[:90] + b"?" + content[91:])
    if finder != "label":
        assert log.scan().collect().height == 5 if finder == "scan" else purge(settings)["events"] == 0
        assert (numbers(settings), log.damaged()) == (list(range(30, 35)), [part.path])
        assert pl.read_parquet(path).is_empty()
    assert FILE.label(settings, *logs).records == 5
    assert str(path) in caplog.text
    assert (numbers(settings), log.damaged()) == ([*range(5), *range(30, 35)], [])
    purge(settings)
    assert not path.exists()


def test_a_root_that_is_not_mounted_is_no_damage(settings, tmp_path):
    elsewhere = Settings(settings.home, {"AISLEMAP_DATA_ROOT": str(tmp_path / "volume")})
    FILE.label(settings, write(tmp_path, FILE.log(0, 5)))
    for call in (lambda: EventLog(elsewhere).scan().collect(), lambda: purge(elsewhere)):
        with pytest.raises(StateError, match=r"\[data\] root"):
            call()
    assert EventLog(settings).scan().collect().height == 5


def test_a_purge_leaves_no_copy_of_the_erased_and_no_file_that_is_not_listed(settings, tmp_path):
    for first in range(6):  # merged, waiting and duplicate rows
        FILE.label(settings, write(tmp_path, FILE.log(first, first + 2) + FILE.log(first, first + 2, item=UNKNOWN)))
    FILE.label(settings, write(tmp_path, FILE.log(0, 2, who=BOB)))
    log, pseudonym = EventLog(settings), load_pseudonyms(settings).of(ANN)
    part = log.root / log.parts()[0].path
    shutil.copy(part, part.with_name("stray.parquet"))
    shutil.copy(part, part.with_name(".unfinished.tmp"))
    log.ledger.record([pseudonym], "erased")
    assert purge(settings) == {"events": 7, "waiting": 7}
    files = [path for path in settings.home.glob("*/**/*") if path.is_file() and "consent" not in path.parts]
    assert not [path for path in files if pseudonym[8:40].encode() in path.read_bytes()]
    assert [who for who, _, _ in stored(settings)] == [BOB] * 2


def test_killed_at_any_step_a_run_loses_and_doubles_nothing(settings, tmp_path):
    for step in range(100):
        log = write(tmp_path, FILE.log(step, step + 2))
        with killed_at(step) as struck:
            FILE.label(settings, log)
        EventLog(settings)
        assert numbers(settings) in (list(range(step + bool(step))), list(range(step + 2)))
        FILE.label(settings, log)
        assert numbers(settings) == list(range(step + 2))
        if not struck:
            break
    assert 10 < step < 99
    assert not (settings.home / "staging").exists()


def test_a_killed_run_goes_on_from_its_finished_shards(settings, tmp_path, monkeypatch):
    log = write(tmp_path, FILE.log(0, 5))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Spans, "put", lambda *_: 1 / 0)
        FILE.label(settings, log)
    assert (stored(settings), EventLog(settings).parts()) == ([], [])
    monkeypatch.setattr(Labelling, "label", None)
    summary = FILE.label(settings, log)
    assert stored(settings, "run") == [(summary.run,)] * 5
    assert open_runs(settings).revert(summary.run) == 5


@pytest.mark.infra
@pytest.mark.parametrize(("owner", "step"), [(Labelling, "label"), (Spans, "put"), (Moves, "_move")])
def test_a_run_survives_a_restart_of_postgresql(postgres, tmp_path, monkeypatch, owner, step):
    settings = Settings(tmp_path / "other", {"AISLEMAP_DATABASE_URL": postgres.new_database()})
    import_items(settings, CATALOG)
    work, restarts = getattr(owner, step), iter([True])

    def after_a_restart(*arguments):
        if next(restarts, False):
            postgres.stop()
            postgres.start()
        return work(*arguments)

    monkeypatch.setattr(owner, step, after_a_restart)
    assert FILE.label(settings, write(tmp_path, FILE.log(0, 30))).events_added == 30
    assert (numbers(settings), len(open_runs(settings).summaries())) == (list(range(30)), 1)


def test_a_full_disk_gives_a_message_and_keeps_nothing_of_the_run(settings, tmp_path, monkeypatch):
    FILE.label(settings, write(tmp_path, FILE.log(0, 2)))
    log, room = write(tmp_path, FILE.log(0, 60)), iter([True])

    def fsync(_):
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(DiskFullError, match="is full"):
        patch.setattr(os, "fsync", fsync)
        FILE.label(settings, log)
    assert not (settings.home / "staging").exists()
    assert FILE.label(settings, log).events_added == 58


def test_other_users_cannot_read_the_data_root(tmp_path):
    (root := tmp_path / "data").mkdir(0o755)
    settings = Settings(tmp_path / "other", {"AISLEMAP_DATA_ROOT": str(root)})
    import_items(settings, CATALOG)
    FILE.label(settings, write(tmp_path, FILE.log(0, 2)))
    assert not [path for path in (root, *root.rglob("*.*")) if path.stat().st_mode & 0o007]


@pytest.mark.parametrize("is_during_a_run", [False, True])
def test_the_erased_leave_the_public_folder_before_any_purge(settings, tmp_path, is_during_a_run):
    FILE.label(settings, write(tmp_path, FILE.log(0, 30) + FILE.log(0, 3, who=BOB)))
    log = EventLog(settings)
    with log.writer() if is_during_a_run else nullcontext():
        log.ledger.record([load_pseudonyms(settings).of(BOB)], "erased")
        log.hide_erased()
        assert len(numbers(settings, BOB)) == (3 if is_during_a_run else 0)
    assert (len(numbers(settings)), numbers(settings, BOB)) == (30, [])
