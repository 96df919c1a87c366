"""The kernel against a plain reading of the same lines."""

import io
import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from extractor_svc import sieve as sieve_module
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.sieve import Format, Full, Sieve

DOMAINS = ["jd.com", "3.cn", "yao.jd.com", "xxx", "a-very-long-shop-name.co.uk"]
HOSTS = HostTable(pl.Series(DOMAINS))
FORM = Format(m.DELIMITED, ord("|"), 5, [3, 0, 4, None, None, 2, None])
hosts = st.tuples(st.sampled_from(["", "item.", "not", "a.b."]), st.sampled_from([*DOMAINS, "jd.com.cn", "cn"])).map(
    "".join
)
fillers = st.binary(max_size=200).map(lambda filler: filler.replace(b"\n", b"").replace(b"|", b""))


def sifted(content, form=FORM, size=None, hosts=HOSTS, keep_all=False):
    sieve, rows, odd = Sieve(hosts, keep_all), [], []
    sieve.use(form)
    for signal in sieve.sift(io.BytesIO(content), size):
        if isinstance(signal, Full):
            rows += sieve.take().rows()
        elif isinstance(signal, list):
            odd += [(line.number, line.fault) for line in signal]
    return rows + sieve.take().rows(), odd, sieve.records


def code_of(host):
    known = [domain for domain in DOMAINS if host == domain or host.endswith("." + domain)]
    return DOMAINS.index(max(known, key=len)) if known else None


@given(st.lists(st.tuples(hosts, fillers, st.booleans()), max_size=40), st.sampled_from([7, 64, 1 << 20]))
def test_keeps_exactly_the_lines_of_known_hosts(records, read_bytes):
    lines = [
        b"u%d|%s|%s|%s|9" % (number, filler, host.upper().encode(), f"http://{host}:80/a".encode() if whole else b"/a")
        for number, (host, filler, whole) in enumerate(records)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sieve_module, "READ_BYTES", read_bytes)
        patch.setattr(sieve_module, "BATCH_ROWS", 3)
        rows, odd, count = sifted(b"\r\n".join(lines))
    assert rows == [
        (number + 1, code_of(host), f"{host}/a", b"u%d" % number, b"9", b"", b"")
        for number, (host, _, _) in enumerate(records)
        if code_of(host) is not None
    ]
    assert (odd, count) == ([], len(records))


@given(
    st.lists(
        st.binary(max_size=40)
        | st.sampled_from([b"|", b"\n", b" ", b"jd.com", b"http%3A", b"\\", b'"u":"', b"{", b"}"]),
        max_size=120,
    ),
    st.sampled_from([FORM, Format(m.SPACED, 32, 3, [2, 0, 1] + [None] * 4), Format(m.JSON, 0, 0, ["u"] * 7)]),
)
def test_any_bytes_give_ascii_rows_and_at_most_one_result_a_line(chunks, form):
    content = b"".join(chunks)
    rows, odd, count = sifted(content, form)
    numbers = [row[0] for row in rows] + [number for number, _ in odd]
    assert len(set(numbers)) == len(numbers) <= count <= content.count(b"\n") + 1
    assert all(row[2].isascii() for row in rows)


@given(st.text(max_size=80), st.text("ab/ ", min_size=1).map(str.strip), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_json_values_are_found_by_key_and_never_inside_a_string(noise, path, separators):
    record = {"agent": noise + '"uri":"/decoy', "host": "3.cn", "nested": {"uri": f'/{path}"\\'}, "ts": 1.5}
    line = json.dumps(record, separators=separators).replace("/", "\\/").encode()
    rows, _, _ = sifted(line, Format(m.JSON, 0, 0, ["uri", None, "ts", None, None, "host", None]))
    assert [(row[2], row[4]) for row in rows] == [(f'3.cn/{path}"\\', b"1.5")]


pieces = st.sampled_from(
    ["http://", "//", "/", "jd.com", "a.cn", ":80", ".", "?", "\\", "\\x2e", "@", " ", '"', "x" * 60, "-"]
)
texts = st.lists(pieces, max_size=5).map("".join)


@settings(max_examples=150)
@given(st.lists(st.tuples(texts, texts), min_size=10, max_size=30), st.booleans())
def test_the_short_cut_past_other_sites_skips_no_known_host(requests, zeek):
    content = "\n".join(f"u||{host}|{url}|1" for host, url in requests).encode()
    form = Format(m.DELIMITED, ord("|"), 5, FORM.columns, zeek)
    every_row = sifted(content, form, keep_all=True)[0]
    assert sifted(content, form)[0] == [row for row in every_row if row[1] != m.NO_HOST]


def test_a_line_past_the_limit_is_rejected_and_the_next_is_read():
    rows, odd, _ = sifted(b"u||jd.com|/" + b"a" * (5 * m.MAX_LINE_BYTES) + b"|1\nu||jd.com|/a|2\nshort|line")
    assert ([row[4] for row in rows], odd) == ([b"2"], [(1, m.TOO_LONG), (3, m.TOO_FEW_FIELDS)])


def test_a_range_holds_the_lines_that_start_in_it():
    line = b"u||jd.com|/a|2\n"
    assert [sifted(line * 3, size=size)[2] for size in (0, 1, len(line), len(line) + 1, 999)] == [0, 1, 1, 2, 3]


def test_many_domains():
    domains = [f"site{number}.example" for number in range(20_000)]
    content = "\n".join(f"u||www.{domain}|/|1" for domain in [*domains, "site.example"]).encode()
    assert [row[1] for row in sifted(content, hosts=HostTable(pl.Series(domains)))[0]] == list(range(20_000))


def test_a_column_outside_the_fields_is_refused():
    with pytest.raises(BadInputError):
        Format(m.DELIMITED, ord("|"), 5, [5] + [None] * 6)
