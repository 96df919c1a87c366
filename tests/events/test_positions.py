"""What a run reads of a file that it has seen in part, and what it leaves."""

import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.settings import Settings
from aislemap_app.wiring.runs import open_runs
from extractor_svc.fingerprints import COVERED_BYTES, WatchedStream, fingerprint
from extractor_svc.pipeline import Labelling
from tests.app.logs import outcomes, run, write
from tests.events.visits import ANN, FILE, FIRST, FORMATS, KITE, PHONE, PIPES, numbers, stored

pytestmark = pytest.mark.usefixtures("stocked")
PADDING = f"{ANN}|20260101000000|http://www.example.org/{'x' * 200}\n".encode() * 2000


def items(settings):
    return [item for _, _, item in stored(settings)]


@given(
    st.sampled_from([1, 100, 16384, COVERED_BYTES, 4 * COVERED_BYTES + 9, 5 << 20]),
    st.integers(0, 99),
    st.integers(9, 20),
)
def test_a_stream_has_the_fingerprint_of_its_content(length, skipped, step):
    data = (bytes(range(251)) * (length // 251 + 2))[: skipped + length]
    watched = WatchedStream(io.BytesIO(data), skipped)
    while watched.read((1 << step) + 1):
        pass

    def read_at(offset, size):
        return data[skipped + offset :][:size]

    assert watched.ending() == (length, fingerprint(read_at, length))
    assert fingerprint(read_at, length + 1) is None


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("count", [1, 3])
def test_half_a_line_is_read_and_then_replaced(settings, tmp_path, pack, count):
    whole = FILE.log(0, count)
    half = write(tmp_path, pack(whole[:-3]), "half")
    FILE.label(settings, half)
    assert items(settings) == [KITE] * (count - 1) + [PHONE]
    summary = FILE.label(settings, write(tmp_path, whole))
    assert (summary.records, summary.events_added, summary.events_removed) == (1, 1, 1)
    FILE.label(settings, half.rename(tmp_path / "renamed"))
    assert items(settings) == [KITE] * count


@pytest.mark.parametrize("together", [False, True])
def test_an_early_copy_that_comes_late_adds_no_half_line(settings, tmp_path, together):
    log, copy = write(tmp_path, FILE.log(0, 5)), write(tmp_path, FILE.log(0, 3)[:-3], "copy")
    for paths in [(log, copy)] if together else [(log,), (copy,)]:
        FILE.label(settings, *paths)
    assert items(settings) == [KITE] * 5


def test_a_last_line_that_only_lacked_its_line_end_is_read_once(settings, tmp_path):
    FILE.label(settings, write(tmp_path, FILE.log(0, 3)[:-1]))
    summary = FILE.label(settings, write(tmp_path, FILE.log(0, 5) + b"garbage\n"))
    assert (outcomes(summary), summary.events_removed) == ({"labelled": 2, "malformed": 1}, 0)
    assert [reject.line for reject in open_runs(settings).rejects()] == [6]


def test_a_file_joined_from_known_logs_costs_only_what_is_new(settings, tmp_path):
    form = FORMATS["zeek tsv"]
    logs = [form.log(first, first + 5) + b"#close\tnow\n" for first in (0, 5, 10)]
    form.label(settings, write(tmp_path, logs[0], "a"), write(tmp_path, logs[1], "b"))
    assert form.label(settings, write(tmp_path, logs[1] + logs[0] + logs[2])).records == 5
    assert numbers(settings) == list(range(15))


def test_reading_resumes_under_the_header_in_force(settings, tmp_path):
    form = FORMATS["zeek tsv"]
    turned = ["\t".join(line.split("\t")[::-1]) + "\n" for line in form.lines(2, 6).splitlines()]
    content = form.log(0, 2) + b"#fields\turi\thost\tid.orig_h\tts\n"
    for count in (2, 4):
        form.label(settings, write(tmp_path, content + "".join(turned[:count]).encode()))
    assert numbers(settings) == list(range(6))


def test_a_large_file_that_is_rewritten_in_its_middle_is_read_again(settings, tmp_path):
    for number in (1, 2):
        log = write(tmp_path, FILE.log(0, 1) + PADDING + FILE.log(number, number + 1) + PADDING)
        FILE.label(settings, log)
    assert numbers(settings) == [0, 1, 2]
    with log.open("ab") as file:
        file.write(more := FILE.log(3, 4))
    assert FILE.label(settings, log).bytes == len(more)


def test_a_file_that_is_rotated_during_the_run_is_not_taken_for_read(settings, tmp_path, monkeypatch):
    log, label = write(tmp_path, FILE.log(0, 5), "logs/a"), Labelling.label

    def rotate_meanwhile(*arguments):
        log.rename(log.with_name("a.1"))
        return label(*arguments)

    with monkeypatch.context() as patch, pytest.raises(BadInputError, match="rotated"):
        patch.setattr(Labelling, "label", rotate_meanwhile)
        FILE.label(settings, log.parent)
    assert FILE.label(settings, log.parent).events_added == 5


def test_duplicates_are_found_across_shards_and_reduce_tasks(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("aislemap_app.workflows.label.reducing.TASK_ROWS", 1)
    for first in range(0, 40, 10):
        write(tmp_path, FILE.log(first, first + 25) + FILE.log(first, first + 1), f"logs/{first}")
    summary = FILE.label(Settings(settings.home, {"AISLEMAP_DRIVER_SHARD_BYTES": "100000"}), tmp_path / "logs")
    assert outcomes(summary) == {"labelled": 55, "duplicate": 49}
    assert numbers(settings) == list(range(55))


def test_a_record_with_several_items_is_one_duplicate(settings, tmp_path):
    call = {"ts": FIRST, "id.orig_h": ANN, "host": "p.3.cn", "uri": f"/prices/mgets?skuIds=J_777777,J_{KITE},J_{PHONE}"}
    summary = run(settings, write(tmp_path, [json.dumps(call)] * 2), layout="zeek")
    assert (outcomes(summary), summary.events_added) == ({"labelled": 1, "duplicate": 1}, 2)


def test_an_unchanged_file_is_not_opened(settings, tmp_path, monkeypatch):
    log = write(tmp_path, FILE.log(0, 5))
    run(settings, log, layout=PIPES)
    monkeypatch.setattr("extractor_svc.reading.inspection.Inspector.fitted", None)
    assert run(settings, log, layout=PIPES).files_already_labelled == 1


def test_a_corrupt_copy_does_not_stand_in_the_way_of_the_sound_one(settings, tmp_path):
    packed = gzip.compress(FILE.log(0, 1) + PADDING + FILE.log(1, 2))
    summary = FILE.label(settings, write(tmp_path, packed[:-9], "cut.gz"), write(tmp_path, packed, "whole.gz"))
    assert (len(summary.failures), numbers(settings)) == (1, [0, 1])


def test_records_that_start_like_comments_are_read(settings, tmp_path):
    for end in (2, 4):
        assert FILE.label(settings, write(tmp_path, FILE.log(0, end, who="#7"))).events_added == 2
