"""The kernel against a plain reading of the same lines."""

import csv
import io
import json
import re
import tempfile
from urllib.parse import quote, unquote

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.formats.hosts import covering_domain, host_of, hosts_of
from aislemap.kernels import machine_code
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.reading import feed
from extractor_svc.reading import sieve as sieve_module
from extractor_svc.reading.feed import Full
from extractor_svc.reading.plans import Format, Key, Step
from extractor_svc.reading.sieve import Sieve
from extractor_svc.reading.urls import read_urls

DOMAINS = ["jd.com", "3.cn", "yao.jd.com", "xxx", "a-very-long-shop-name.co.uk"]
HOSTS = HostTable(DOMAINS)


def form_of(syntax, parts, **options):
    return Format(syntax, tuple((parts[name],) if name in parts else () for name in m.COLUMN_NAMES), **options)


PARTS = {"url": 3, "subscriber": 0, "start": 4, "host": 2}
FORM = form_of(m.DELIMITED, PARTS, separator=ord("|"), fields=5)
QUOTED = form_of(m.STEPPED, PARTS, fields=5, steps=(Step(b" ", m.PADDED | m.QUOTES | m.BRACKETS),), escapes=1)
hosts = st.tuples(st.sampled_from(["", "item.", "not", "a.b."]), st.sampled_from([*DOMAINS, "jd.com.cn", "cn"])).map(
    "".join
)
fillers = st.binary(max_size=200).map(lambda filler: filler.replace(b"\n", b"").replace(b"|", b""))


def sifted(content, form=FORM, size=None, hosts=HOSTS, keep=m.KEEP_KNOWN_HOSTS):
    """Rows of line, code, URL, subscriber and start; odd lines; and the number of records."""
    sieve, rows, odd = Sieve(hosts, keep), [], []
    sieve.use(form)
    for signal in sieve.sift(io.BytesIO(content) if isinstance(content, bytes) else content, size):
        if isinstance(signal, Full):
            rows += sieve.take().drop("protocol", "is_ipv4").rows()
        elif isinstance(signal, list):
            odd += [(line.number, line.fault) for line in signal]
    rows += sieve.take().drop("protocol", "is_ipv4").rows()
    assert len(rows) + len(odd) + sieve.passed_over == sieve.records
    return rows, odd, sieve.records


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
        patch.setattr(feed, "READ_BYTES", read_bytes)
        patch.setattr(sieve_module, "BATCH_ROWS", 3)
        rows, odd, count = sifted(b"\r\n".join(lines))
    assert rows == [
        (number + 1, code_of(host), f"{host}/a", b"u%d" % number, "9")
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
    st.sampled_from(
        [
            FORM,
            QUOTED,
            form_of(m.SPACED, PARTS, separator=32, fields=5),
            form_of(m.JSON, dict.fromkeys(PARTS, Key(("u",)))),
        ]
    ),
)
def test_any_bytes_give_ascii_rows_and_at_most_one_result_a_line(chunks, form):
    content = b"".join(chunks)
    rows, odd, count = sifted(content, form)
    numbers = [row[0] for row in rows] + [number for number, _ in odd]
    assert len(set(numbers)) == len(numbers) <= count <= content.count(b"\n") + 1
    assert all(row[2].isascii() for row in rows)


PIECES_OF_URLS = [
    "http://",
    "//",
    "/",
    "jd.com",
    "JD.com",
    "other.org",
    ".",
    ":",
    "80",
    "@",
    " ",
    '"',
    "?",
    "-",
    "%3A",
    "a" * 31,
]
near_urls = st.lists(st.sampled_from(PIECES_OF_URLS), max_size=4).map("".join)
SPELLINGS = [
    (form_of(m.DELIMITED, PARTS | {"server_name": 1}, separator=ord("|"), fields=5), "u|jd.com|{}|{}|9"),
    (FORM, "u|x|{}|{}|9"),
    (form_of(m.DELIMITED, {"url": 3, "subscriber": 0, "start": 4}, separator=ord("|"), fields=5), "u|x|{}|{}|9"),
    (form_of(m.SPACED, PARTS, separator=32, fields=5), "u x  {}  {} 9"),
    (QUOTED, 'u x "{}" "{}" 9'),
    (replace(QUOTED, request_line=True), 'u x {} "GET {} HTTP/1.1" 9'),
    (form_of(m.JSON, {name: Key((name,)) for name in PARTS}), '{{"host":"{}","url":"{}"}}'),
]


@settings(max_examples=300)
@example([("-", "/a"), ("-", "")], SPELLINGS[0])
@given(st.lists(st.tuples(near_urls, near_urls), max_size=30), st.sampled_from(SPELLINGS))
def test_the_short_cut_passes_over_no_known_host(requests, spelling):
    form, line = spelling
    content = "\n".join(line.format(*request) for request in requests).encode()
    of_any_host = sifted(content, form, keep=m.KEEP_ANY_HOST)[0]
    assert sifted(content, form)[0] == [row for row in of_any_host if row[1] != m.NO_HOST]


@given(
    st.lists(st.sampled_from([b"u||jd.com|/a|9\n", b"u||a.org|/a|9\n", b"\n", b"odd\n", b"x" * 99]), max_size=30),
    st.integers(0, 20),
    st.none() | st.integers(0, 300),
)
def test_the_kernel_reads_a_file_as_python_feeds_it_a_stream(lines, start, size):
    content = b"".join(lines)
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryFile() as file:
        patch.setattr(feed, "READ_BYTES", 37)
        file.write(content)
        file.flush()
        file.seek(start)
        assert sifted(file, size=size) == sifted(content[start:], size=size)


@given(st.text(max_size=80), st.text("ab/ ", min_size=1).map(str.strip), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_json_values_are_found_by_key_and_never_inside_a_string(noise, path, separators):
    record = {"agent": noise + '"uri":"/decoy', "host": "3.cn", "nested": {"uri": f'/{path}"\\'}, "ts": 1.5}
    line = json.dumps(record, separators=separators).replace("/", "\\/").encode()
    keys = {"url": Key(("uri",)), "start": Key(("ts",)), "host": Key(("host",))}
    rows, _, _ = sifted(line, form_of(m.JSON, keys, escapes=1))
    assert [row[2:] for row in rows] == [(f'3.cn/{path}"\\', "1.5")]


names = st.text(st.characters(min_codepoint=33, exclude_categories=["Cs"]), max_size=12).map(lambda name: f"<{name}>")


@given(names, st.permutations(range(4)), st.booleans())
def test_a_json_path_gives_its_own_value_decoded(name, order, ascii_only):
    members = [("a", {"x": {"id": "inner}"}, "id": [name]}), ("b", {"id": "other"}), ("id", "top"), ("host", "3.cn")]
    line = json.dumps(dict(members[at] for at in order), ensure_ascii=ascii_only).encode()

    def value(*path):
        keys = {"subscriber": Key(path, exact=True), "host": Key(("host",))}
        return sifted(line, form_of(m.JSON, keys, escapes=1))[0][0][3].decode()

    assert [value("a", "id"), value("id"), value("b", "x"), value("id", "id")] == [name, "top", "", ""]


@given(st.lists(st.text('ab ,"[', max_size=80), min_size=2, max_size=2))
def test_quoted_fields_split_as_the_csv_module_wrote_them(texts):
    line = io.StringIO()
    csv.writer(line).writerow(["u", texts[0], "jd.com", "/a,b", "9", texts[1]])
    form = form_of(m.STEPPED, PARTS, fields=5, steps=(Step(b",", m.QUOTES),))
    assert sifted(line.getvalue().encode(), form)[0] == [(1, 0, "jd.com/a,b", b"u", "9")]


@given(st.text("aé中😀%#2 ", min_size=1).map(lambda text: f"/{text}."))
def test_a_path_has_one_spelling_however_a_log_escapes_it(path):
    def read(written, spelling=m.AS_SENT):
        form = form_of(m.DELIMITED, PARTS, separator=ord("|"), fields=5, spelling=spelling, escapes=1)
        return sifted(f"u||jd.com|{written}|9".encode(), form)[0][0][2]

    as_zeek = "".join(chr(byte) if byte < 128 else f"\\x{byte:02x}" for byte in path.encode())
    spellings = {read(quote(path)), read(quote(path).lower()), read(quote(quote(path)), m.ENCODED_TWICE)}
    spellings |= {read(written, m.DECODED) for written in (path, as_zeek, json.dumps(path)[1:-1])}
    assert [unquote(url) for url in spellings] == ["jd.com" + path]


@given(
    st.tuples(
        st.sampled_from(["", "//", "http://", "HTTPS://"]),
        st.sampled_from(["", "u@", "3.cn@", "u:p@x@"]),
        hosts | hosts.map(str.upper),
        st.sampled_from(["", ".", ":80", ".:8080"]),
        st.sampled_from(["", "/", "/a@xxx", "?u@jd.com", "#@3.cn", "\\@jd.com"]),
    )
)
def test_python_and_the_kernel_agree_on_a_host_and_its_domain(parts):
    urls, host = pl.Series(["".join(parts)]), parts[2].lower()
    assert (
        host_of(urls[0]) == hosts_of(urls)[0] == read_urls(urls, HOSTS, keep_all=True)["url"][0].split("/")[0] == host
    )
    code = code_of(host)
    assert covering_domain(urls[0], DOMAINS) == ("" if code is None else DOMAINS[code])
    assert read_urls(urls, HOSTS)["code"].to_list() == ([] if code is None else [code])


pieces = st.sampled_from(
    ["http://", "//", "/", "jd.com", "a.cn", ":80", ".", "?", "\\", "\\x2e", "@", " ", '"', "x" * 60, "-", "%3A"]
)
texts = st.lists(pieces, max_size=5).map("".join)


@settings(max_examples=150)
@given(st.lists(st.tuples(texts, texts), min_size=10, max_size=30), st.booleans(), st.sampled_from(["", "url", "host"]))
def test_the_short_cut_past_other_sites_skips_no_known_host(requests, escapes, absent):
    content = "\n".join(f"u||{host}|{url}|1" for host, url in requests).encode()
    parts = {name: part for name, part in PARTS.items() if name != absent}
    form = form_of(m.DELIMITED, parts, separator=ord("|"), fields=5, escapes=escapes)
    every_row = sifted(content, form, keep=m.KEEP_EVERY_RECORD)[0]
    assert sifted(content, form)[0] == [row for row in every_row if row[1] != m.NO_HOST]


def test_a_line_past_the_limit_is_rejected_and_the_next_is_read():
    rows, odd, _ = sifted(b"u||jd.com|/" + b"a" * (5 * m.MAX_LINE_BYTES) + b"|1\nu||jd.com|/a|2\nshort|line")
    assert ([row[4] for row in rows], odd) == (["2"], [(1, m.TOO_LONG), (3, m.TOO_FEW_FIELDS)])


def test_a_range_holds_the_lines_that_start_in_it():
    line = b"u||jd.com|/a|2\n"
    assert [sifted(line * 3, size=size)[2] for size in (0, 1, len(line), len(line) + 1, 999)] == [0, 1, 1, 2, 3]


def test_many_domains():
    domains = [f"site{number}.example" for number in range(20_000)]
    content = "\n".join(f"u||www.{domain}|/|1" for domain in [*domains, "site.example"]).encode()
    assert [row[1] for row in sifted(content, hosts=HostTable(domains))[0]] == list(range(20_000))


def test_a_column_outside_the_fields_is_refused():
    with pytest.raises(BadInputError):
        form_of(m.DELIMITED, {"url": 5}, fields=5)


@pytest.mark.parametrize("damage", [lambda kept: kept[:40], lambda kept: b"", lambda kept: kept[:-1] + b"!"])
def test_a_damaged_cache_of_the_kernel_is_built_again(tmp_path, damage):
    path, code = tmp_path / "kernel.o", b"machine code" * 9
    machine_code.cached_code(path, lambda: code)
    path.write_bytes(damage(path.read_bytes()))
    assert machine_code.cached_code(path, lambda: code) == code
    assert machine_code.cached_code(path, lambda: b"built again") == code


@given(st.lists(st.lists(st.text("019a:", max_size=5), min_size=1, max_size=6).map(".".join), min_size=1))
@example(["255.255.255.255", "255.255.255.2555", "255.255.255.255.1", "1.2.3.4", "1.2.3.", ".1.2.3", "1..2.3", ""])
def test_ipv4_subscribers_are_marked(subscribers):
    sieve = Sieve(HOSTS)
    sieve.use(FORM)
    list(sieve.sift(io.BytesIO("".join(f"{each}|x|jd.com|/|1\n" for each in subscribers).encode())))
    expected = [bool(re.fullmatch(r"\d{1,3}(\.\d{1,3}){3}", each)) for each in subscribers]
    assert sieve.take()["is_ipv4"].to_list() == expected
