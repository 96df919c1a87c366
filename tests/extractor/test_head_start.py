"""Logs that were skimmed while the libraries loaded."""

import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from aislemap_app.wiring import head_start as wiring
from extractor_svc.layouts import load_layout
from extractor_svc.reading import head_start
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.pieces import Piece
from tests.extractor.reading import read_pieces, saved

ZEEK = load_layout("zeek")
HEADER, OTHER_HEADER = "#fields\tts\tid.orig_h\thost\turi", "#fields\tts\tid.orig_h\turi\thost"
SHOP, ELSEWHERE = (f"1797156000\t10.0.0.1\t{host}\t/a" for host in ("shop.example", "other.org"))
REORDERED = "1797156000\t10.0.0.1\t/b\tshop.example"
FRONT = [HEADER, *[ELSEWHERE] * 20, SHOP, *[ELSEWHERE] * 60]


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(head_start, "SAMPLE_BYTES", 600)
    monkeypatch.setattr(head_start, "STRETCH_BYTES", 500)


def skimmed(path, domains=("shop.example",)):
    started = head_start.HeadStart([path], ZEEK, domains, threads=2)
    assert [job.result() for job in started.jobs] == [None, None]
    return started


def read(path, cuts=(), **options):
    fit = Inspector(ZEEK).fitted(str(path))
    edges = [fit.skipped_bytes, *sorted(cuts), path.stat().st_size]
    pieces = [Piece(str(path), fit, *edges[at : at + 2], 0) for at in range(len(edges) - 1)]
    records, reports = read_pieces(ZEEK, pieces, **options)
    return records.rows(), reports


@examples(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from([SHOP, REORDERED, HEADER, OTHER_HEADER, "", "# note", "cut\tshort", "\0\0" + SHOP])),
    st.sets(st.integers(100, 3000), max_size=3),
    st.sampled_from(["", "\n"]),
)
def test_a_skim_changes_no_record_and_no_count(tmp_path, unusual, cuts, last_end):
    lines = FRONT + [line for each in unusual for line in (each, *[ELSEWHERE] * 9)]
    path = saved(tmp_path, ("\n".join(lines) + last_end).encode())
    assert read(path, cuts, head_start=skimmed(path)) == read(path, cuts)


def test_a_skim_stands_in_for_its_stretch_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(head_start, "_stamp", lambda file: None)
    started = skimmed(path := saved(tmp_path, FRONT))
    saved(tmp_path, [*FRONT[:21], ELSEWHERE + "aaa", *FRONT[22:]])
    assert (len(read(path)[0]), len(read(path, head_start=started)[0])) == (0, 1)


def test_a_skim_of_a_file_that_changed_is_not_used(tmp_path):
    started = skimmed(path := saved(tmp_path, FRONT))
    saved(tmp_path, [*FRONT[:40], SHOP, *FRONT[40:]])
    assert len(read(path, head_start=started)[0]) == 2


def test_a_skim_that_did_not_know_a_domain_is_not_used(tmp_path):
    path = saved(tmp_path, FRONT)
    assert len(read(path, head_start=skimmed(path, ["jd.com"]))[0]) == 1


def test_it_starts_before_the_slow_libraries_load():
    modules = "aislemap_app.frontends.cli.label, aislemap.ports.extractor, aislemap_app.wiring.head_start"
    code = f"import sys, {modules}; print(*{{'polars', 'numpy'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_log_that_is_named_twice_is_skimmed_once(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(wiring, "STRETCH_BYTES", 500)
    monkeypatch.setattr(wiring, "usable_cores", lambda: 2)
    monkeypatch.setattr(wiring, "HeadStart", started := mock.Mock())
    (logs := tmp_path / "logs").mkdir()
    path = saved(logs, FRONT)
    with wiring.head_start(settings, [str(logs), f"{logs}/../logs/{path.name}"], ZEEK):
        assert started.call_args.args[0] == [path.resolve()]
