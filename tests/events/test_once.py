"""Ordinary handling of logs adds each event once, in every format."""

import bz2
import gzip
import lzma
import os

import polars as pl
import pytest
from backports import zstd

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from aislemap_app.wiring.runs import open_runs
from extractor_svc.layouts import presets
from tests.app.logs import outcomes, run, write
from tests.events.visits import ANN, BOB, FILE, FIRST, FORMATS, KITE, STEP, expire, numbers, stored


@pytest.fixture(params=FORMATS)
def form(request):
    if not FORMATS[request.param].sites:
        request.getfixturevalue("stocked")
    return FORMATS[request.param]


def test_every_preset_is_tried():
    assert set(presets()) <= {"parquet", *(form.layout for form in FORMATS.values())}


def test_parquet_files_that_are_copied_rewritten_and_reverted(stocked, tmp_path):
    def label(name, first, end):
        times = pl.from_epoch(pl.int_range(first, end) * STEP + FIRST, "s")
        rows = pl.select(start=times, subscriber=pl.lit(ANN), url=pl.lit(f"http://item.jd.com/{KITE}.html"))
        rows.write_parquet(tmp_path / name)
        return run(stocked, tmp_path / name, layout="parquet")

    first = label("a.parquet", 0, 10).run
    assert label("copy.parquet", 0, 10).files_already_labelled == 1
    assert outcomes(label("a.parquet", 5, 15)) == {"labelled": 5, "duplicate": 5}
    assert (open_runs(stocked).revert(first), label("copy.parquet", 0, 10).events_added) == (5, 5)
    assert numbers(stocked) == list(range(15))


def test_a_log_that_grows_is_rotated_and_is_truncated(form, settings, tmp_path):
    whole = form.log(0, 20)
    log = write(tmp_path, form.log(0, 10), "logs/access.log")
    form.label(settings, log.parent)
    log.write_bytes(whole[:-3])
    assert form.label(settings, log.parent).records == 10

    write(tmp_path, gzip.compress(whole), "logs/access.log.1.gz")
    log.write_bytes(bytes(2 << 20) + form.log(20, 25))  # what copytruncate leaves a writer that does not append
    assert form.label(settings, log.parent).records == 6

    log.with_name("access.log.1.gz").rename(log.with_name("access.log.2.gz"))
    write(tmp_path, zstd.compress(whole), "logs/copy.zst")
    summary = form.label(settings, log.parent)
    assert (summary.records, summary.files_already_labelled) == (0, 3)
    assert numbers(settings) == list(range(25))
    assert len({(who, item) for who, _, item in stored(settings)}) == 1


def test_overlapping_exports_and_the_parts_of_a_joined_file(form, settings, tmp_path):
    form.label(settings, write(tmp_path, form.log(0, 20), "joined"))
    for first in (0, 10):
        write(tmp_path, form.log(first, first + 10), f"parts/{first}")
    assert outcomes(form.label(settings, tmp_path / "parts")) == {"duplicate": 20}
    assert outcomes(form.label(settings, write(tmp_path, form.log(15, 30)))) == {"labelled": 10, "duplicate": 5}
    assert numbers(settings) == list(range(30))


def test_another_file_of_the_same_size_and_time_and_a_time_far_ahead(form, settings, tmp_path):
    for first in (0, 10):
        log = write(tmp_path, form.log(first, first + 10))
        os.utime(log, (FIRST, FIRST))
        form.label(settings, log)
    if form.layout != "dnsmasq":  # whose times name no year
        ahead = (4_070_908_800 - FIRST) // STEP
        log.write_bytes(form.log(ahead, ahead + 1))
        assert outcomes(form.label(settings, log)) == {"malformed": 1}
    assert numbers(settings) == list(range(20))


def test_revert_damage_and_retention(form, settings, tmp_path):
    good, wrong = write(tmp_path, form.log(0, 5), "good"), write(tmp_path, form.log(0, 5, who=BOB), "wrong")
    form.label(settings, good)
    assert open_runs(settings).revert(form.label(settings, wrong).run) == 5
    assert {who for who, _, _ in stored(settings)} == {ANN}

    (settings.home / EventLog(settings).parts()[0].path).unlink()
    assert form.label(settings, good, wrong).events_added == 10

    expire(settings)
    form.label(settings, good.rename(tmp_path / "good.1"), write(tmp_path, form.log(3, 7), "overlap"))
    assert (numbers(settings), numbers(settings, BOB)) == ([5, 6], [])


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_a_position_survives_other_packings(stocked, settings, tmp_path, pack):
    FILE.label(settings, write(tmp_path, FILE.log(0, 3)))
    summary = FILE.label(settings, write(tmp_path, pack(FILE.log(0, 5)), "rotated"))
    assert (outcomes(summary), numbers(settings)) == ({"labelled": 2}, [0, 1, 2, 3, 4])


def test_erasure_takes_the_digests_that_retention_left(stocked, settings, tmp_path):
    FILE.label(settings, write(tmp_path, FILE.log(0, 30) + FILE.log(0, 40, who=BOB), "both"))
    expire(settings)
    log = EventLog(settings)
    log.ledger.record([load_pseudonyms(settings).of(ANN)], "erased")
    expire(settings)
    assert pl.read_parquet(log.root / "expired/**/*.parquet").height == 40
    FILE.label(settings, write(tmp_path, FILE.log(1, 41, who=BOB), "replay"))
    assert numbers(settings, BOB) == [40]
