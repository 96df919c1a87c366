"""Reading from any offset, and files as rotation and a running server leave them."""

import gzip
from datetime import UTC, datetime

import pytest
from backports import zstd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from extractor_svc.layouts import load_layout
from extractor_svc.reading import scanner
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.pieces import Piece
from extractor_svc.reading.reader import RecordReader
from tests.extractor.reading import SHOP, read, read_pieces, saved

SECONDS = 1797156000
ZEEK, SQUID = load_layout("zeek"), load_layout("squid")
HEADERS = [["ts", "id.orig_h", "host", "uri"], ["uri", "host", "uid", "id.orig_h", "ts"], ["ts", "id.orig_h", "proto"]]


def squid(number, seconds=SECONDS):
    return f"{seconds}.000 0 10.0.0.1 TCP_MISS/200 5 GET http://shop.example/{number} - HIER_DIRECT/- text/html\n"


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(HEADERS), max_size=4),
    st.lists(st.integers(1, 150), max_size=5),
    st.sampled_from([bytes, gzip.compress, zstd.compress]),
    st.sampled_from([0, 3, 70_000]),
)
def test_reading_on_from_each_reported_end_gives_every_record_once(tmp_path, headers, steps, pack, zeros):
    lines, urls = [], []
    for fields in [HEADERS[0], *headers]:
        lines.append("\t".join(["#fields", *fields]))
        for _ in range(2):
            values = {"ts": str(SECONDS), "id.orig_h": "10.0.0.1", "host": "shop.example", "uri": f"/{len(lines)}"}
            urls += [f"shop.example/{len(lines)}"] * ("uri" in fields)
            lines.append("\t".join(values.get(name, "x") for name in fields))
    content = bytes(zeros) + "".join(line + "\n" for line in lines).encode()
    path = str(saved(tmp_path, pack(content)))
    fit = Inspector(ZEEK).fitted(path)
    at, header, found, line_count = fit.skipped_bytes, "", [], fit.skipped_lines
    for step in [*steps, None]:
        records, (report,) = read_pieces(ZEEK, [Piece(path, fit, at, step and at + step, 0, header)])
        at, header, line_count = report.end, report.header or header, line_count + report.lines
        found += records["url"].to_list()
    assert (found, at, line_count, fit.zeros) == (urls, len(content), len(lines), zeros)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(1, 400), max_size=6), st.booleans())
def test_pieces_cut_anywhere_share_out_the_lines(tmp_path, cuts, is_finished):
    content = "".join(map(squid, range(5))).encode()[: None if is_finished else -1]
    path = str(saved(tmp_path, content))
    fit, edges = Inspector(SQUID).fitted(path), [0, *sorted(cuts), len(content)]
    records, reports = read_pieces(SQUID, [Piece(path, fit, *edges[at : at + 2], 0) for at in range(len(edges) - 1)])
    assert records.select("url", "unfinished").rows() == [
        (f"shop.example/{n}", n == 4 and not is_finished) for n in range(5)
    ]
    assert [reports[piece].records > 0 for piece in records["piece"]] == [True] * 5
    assert max(report.end for report in reports) == content.rfind(b"\n") + 1
    assert sum(report.lines for report in reports) == content.count(b"\n")


def test_a_hole_of_gigabytes_and_zeros_after_a_crash_cost_no_record(tmp_path):
    with (tmp_path / "access.log").open("wb") as file:
        file.seek(3 << 30)
        file.write(squid(1).encode() + bytes(5000) + squid(2).encode() + bytes(100))
    records, report = read(tmp_path / "access.log", SQUID)
    assert (records["url"].to_list(), report.records) == (["shop.example/1", "shop.example/2"], 2)


@pytest.mark.parametrize("content", [b"", b"\n \n", bytes(100_000), b"#fields\tts\tid.orig_h\thost\turi\n#close\n"])
def test_a_file_with_no_record_yet_has_no_fit(tmp_path, content):
    assert Inspector(ZEEK).fitted(str(saved(tmp_path, content))) is None


def test_a_time_over_a_day_ahead_is_malformed(tmp_path):
    path = saved(tmp_path, "".join(squid(ahead, SECONDS + ahead) for ahead in (0, 86_400, 86_401)).encode())
    records, report = read(path, SQUID, now=datetime.fromtimestamp(SECONDS, UTC))
    assert (records.height, report.rejects) == (2, [(3, "a time over a day ahead of the clock")])


def test_short_batches_beside_a_core_that_unpacks_lose_no_record(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "_BYTES_A_SHORT_BATCH", 1)
    count = 20_000
    lines = ["#fields\tts\tid.orig_h\thost\turi", *(f"1797156000\t10.0.0.1\tshop.example\t/{n}" for n in range(count))]
    path = saved(tmp_path, gzip.compress("\n".join(lines).encode()))
    fit = Inspector(ZEEK).fitted(str(path))
    piece = Piece(str(path), fit, fit.skipped_bytes, None, 0, threads=2)
    batches = [batch["url"].to_list() for batch in RecordReader(ZEEK, SHOP).batches([piece], lambda _: None)]
    assert len(batches) > 2
    assert [url for batch in batches for url in batch] == [f"shop.example/{n}" for n in range(count)]
