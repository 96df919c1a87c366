import random

import polars as pl
import pytest

from aislemap.storage.events import intake
from aislemap_app.workflows.label import planning, reducing
from extractor_svc import duplicates, visits
from extractor_svc.reading import sieve
from tests.app.logs import outcomes, run, write
from tests.events.visits import FIRST
from tests.extractor.batches import at, batch_of, in_batches, stages

HOSTS = ["www.nike.com", "www.etsy.com", "x1.ebay.com", "fonts.gstatic.com", "www.essex.example", "www.boots.com"]
SEVERAL_ITEMS = "p.3.cn/prices/mgets?skuIds=J_100001,J_100002"
HEADER = "#fields\tts\tuid\tid.orig_h\tserver_name"


def label(settings, tmp_path, records, workers=2):
    lines = [f"{FIRST + second:.3f}\tC\t{who}\t{host}" for second, who, host in records]
    summary = run(settings, write(tmp_path, [HEADER, *lines]), layout="zeek", workers=workers, sites=True)
    events = pl.read_parquet(list(settings.home.glob("events/*/*.parquet"))).sort("start", "store")
    return outcomes(summary), events.select(pl.col("start").dt.epoch("s") - FIRST, "store").rows()


@pytest.mark.parametrize("size", [2, 13])
def test_records_have_the_same_fates_wherever_batches_end(settings, monkeypatch, size):
    chance, second, records = random.Random(size), 0.0, []
    for _ in range(12 * size):
        second += chance.choice([0, 0.3, 0.3, 2, 9])
        url, late = chance.choice([*HOSTS, SEVERAL_ITEMS]), chance.choice([0, 0, 3])
        records.append({"start": at(second - late), "url": url, "subscriber": chance.choice("ab")})
    labelling = stages(settings, sites=True)
    whole = in_batches(labelling, [batch := batch_of(labelling, *records)])
    monkeypatch.setattr(visits, "_REMEMBERED_HOSTS", 2)
    parted = in_batches(stages(settings, sites=True), list(batch.iter_slices(size)))
    assert parted.rows.drop("doomed").sort("line", "item_id").equals(whole.rows.drop("doomed").sort("line", "item_id"))
    assert (parted.counts.outcomes, parted.counts.unknown_hosts) == (whole.counts.outcomes, whole.counts.unknown_hosts)
    assert whole.counts.outcomes["background"] and whole.counts.site_events


def test_a_page_load_that_lies_across_the_readers_batches_is_one_visit(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(sieve, "BATCH_ROWS", 1)
    load = [(0, "www.nike.com"), (0.5, "www.smiths-shoes.example"), (0.8, "fonts.gstatic.com"), (60, "www.etsy.com")]
    counted, events = label(settings, tmp_path, [(second, "10.0.0.1", host) for second, host in load])
    assert (counted, events) == ({"labelled": 2, "background": 2}, [(0, "nike.com"), (60, "etsy.com")])


def test_a_page_load_that_lies_across_shards_is_one_visit(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "_SMALLEST_CUT", 1)
    monkeypatch.setattr(planning, "_FILE_COST", 0)
    load = [(0, "www.nike.com"), *[(0.5, "www.etsy.com")] * 30, (0.8, "fonts.gstatic.com")]
    counted, events = label(settings, tmp_path, [(second, "10.0.0.1", host) for second, host in load], workers=3)
    assert (counted, events) == ({"labelled": 1, "background": 31}, [(0, "nike.com")])


@pytest.mark.parametrize("task_rows", [1, reducing.TASK_ROWS])
def test_a_visit_has_its_first_record_and_no_repeat_rewrites_a_part(settings, tmp_path, monkeypatch, task_rows):
    rewritten, stage = [], duplicates.stage
    monkeypatch.setattr(duplicates, "stage", lambda *given: rewritten.extend(parts := stage(*given)) or parts)
    monkeypatch.setattr(reducing, "TASK_ROWS", task_rows)
    monkeypatch.setattr(intake, "PART_ROWS", 2)
    monkeypatch.setattr(sieve, "BATCH_ROWS", 2)
    nike, etsy = HOSTS[:2]
    seen = [(0, nike), (100, nike), (200, etsy), (300, etsy), (1700, nike), (3400, nike), (6000, nike)]
    counted, events = label(settings, tmp_path, [(second, "10.0.0.1", host) for second, host in seen])
    assert (counted, events) == (
        {"labelled": 3, "duplicate": 4},
        [(0, "nike.com"), (200, "etsy.com"), (6000, "nike.com")],
    )
    assert not rewritten
