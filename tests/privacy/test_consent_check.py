"""Which records a consent source and the ledger let through."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as st

from aislemap.errors import BadInputError, StateError
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.privacy import consent as ledger_module
from aislemap.privacy import consent_lists
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.consent_check import load_consent, read_consent
from aislemap.privacy.consent_index import ListHasher, StoredLists
from aislemap.privacy.instants import microseconds
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events.rows import Period

DAYS = [datetime(2026, 1, day, 12, tzinfo=UTC) for day in range(1, 7)]


def consent_of(settings, content, **reading):
    path = settings.folder("").parent / "consent.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    source = ConsentSource(ALL if content == ALL else str(path), **reading)
    return read_consent(settings, source, load_pseudonyms(settings))


def days_of(consent, subscriber):
    """The days of January on which the subscriber's records pass."""
    allowed = consent.allows(pl.Series([subscriber] * len(DAYS)), None, pl.Series(DAYS))
    return [day.day for day, passes in zip(DAYS, allowed, strict=True) if passes]


def passing(consent, *subscribers):
    return [one for one in subscribers or ("ann", "bob") if days_of(consent, one)]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffimsi\r\n\r\n ann \r\n",
        "ann\r\n".encode("utf-16"),
        "subscriber\tconsent\r\nann\tyes\r\nbob\tno\r\n".encode("utf-16"),
        '# opted in\n"ann"\n\n"3"\n"4"',
        "```csv\nsep=;\nimsi\nann\n```\n",
        'blackwood\nann,\n"Smith, Bob"\n4\n',
        "subscriber,consent\nbob,\n3,\n4,\n5,\nann,yes\n",
        "imsi,是否同意,consent_date\nann,是,2026-01-01\nbob,否,2026-01-01\n",
        "Subscriber;Consent\nann;Opted in\nbob;opted-out\n",
        "subscriber,consent\nann,1\nbob,1\nbob,0\n",
        '{"imsi": "ann", "consented_at": "2026-01-01"}\n',
    ],
)
def test_lists_as_people_save_them(settings, content):
    assert passing(consent_of(settings, content), "ann", "bob", "imsi") == ["ann"]


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [
        ("state", "opted in", "opted out"),
        ("marketing", "subscribed", "unsubscribed"),
        ("einwilligung", "ja", "nein"),
        ("状态", "已订购", "已退订"),
        ("opted_out", "0", "1"),
    ],
)
def test_an_unknown_column_is_refused_until_its_meaning_is_given(settings, header, yes, no):
    table = f"subscriber,{header}\nann,{yes}\nbob,{no}\n"
    with pytest.raises(BadInputError, match=f"column {header} .*--consent-column"):
        consent_of(settings, table).publish()
    assert passing(consent_of(settings, table, columns={"consent": header}, yes=[yes])) == ["ann"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ann,yes\nbob,no\n", "a `subscriber` column"),
        ("ann\nbob\ncat\nbob,no\n", "a line has several cells"),
        ("opted_out\nann\nbob\n", "did not consent"),
        ("Unsubscribed users\r\nann\r\nbob\r\n", "did not consent"),
        ("已退订用户\nann\nbob\n", "did not consent"),
        ("id,ip\n1017,ann\n", "id and ip could each be"),
        ("subscriber,consent\nann,ja\n", "line 2: the column consent holds neither"),
        ("subscriber,since\nann,soon\n", "column since"),
        ("subscriber,since\nann,01/02/2026\n", "day first or month first"),
        ("ann".encode("utf-16-le"), "name its encoding"),
        ("1.01E+12", "spreadsheet"),
        ("subscriber,consent\n460001234567890.0,no", "spreadsheet"),
        ('subscriber,consent\n"460,001,234,567,890",no', "spreadsheet"),
    ],
)
def test_an_unclear_list_says_why_and_names_no_one(settings, content, cause):
    with pytest.raises(BadInputError, match=cause) as refusal:
        consent_of(settings, content).publish()
    assert "bob" not in str(refusal.value)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("gbk", "\n")])
def test_a_list_of_many_blocks_holds_each_id_however_it_is_spelled(settings, monkeypatch, encoding, end):
    monkeypatch.setattr(consent_lists, "_BLOCK_BYTES", 64)
    plain = [*(f"{number:015}" for number in range(40)), *map(str, range(95, 1100, 25))]
    content = end.join(["imsi", *plain, "", "", "0a1b.2c3d.4e5f", *plain, "# none", "张三", *plain, "last"])
    consent = consent_of(settings, content.encode(encoding), encoding="gbk" if encoding == "gbk" else "utf-8")
    listed = [*plain, "0a:1b:2c:3d:4e:5f", "张三", "last"]
    assert passing(consent, *listed, "imsi", "", "96", "# none") == listed


def test_columns_can_be_picked_and_passed_over(settings):
    table = "id,客户,name\nbob,张三,x\n".encode("gbk")
    consent = consent_of(settings, table, columns={"subscriber": "客户"}, ignored=["ID", "name"], encoding="gbk")
    assert passing(consent, "张三", "bob") == ["张三"]


def test_a_stated_time_stands_where_a_row_has_none(settings):
    table = consent_of(settings, "subscriber,since\nann,2026-01-02\nbob,\n", since=DAYS[4])
    assert (days_of(table, "ann"), days_of(table, "bob")) == ([2, 3, 4, 5, 6], [5, 6])
    assert [days_of(consent_of(settings, source, since=DAYS[4]), "ann") for source in ("ann", ALL)] == [[5, 6]] * 2


_DAY = st.none() | st.integers(1, 7)


@trials(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["yes", "yes", "yes", "no", ""]), _DAY, _DAY), min_size=1
    )
)
def test_a_table_covers_the_periods_of_those_who_never_say_no(tmp_path_factory, rows):
    settings = Settings(tmp_path_factory.getbasetemp() / "periods" / "home", {})
    lines = (",".join([who, said, *(f"2026-01-0{day}" if day else "" for day in days)]) for who, said, *days in rows)
    consent = consent_of(settings, "\n".join(["subscriber,consent,since,until", *lines]))
    for subscriber in "abc":
        own = [row[1:] for row in rows if row[0] == subscriber]
        days = {day for said, since, until in own if said == "yes" for day in range(since or 1, until or 7)}
        assert days_of(consent, subscriber) == ([] if any(said == "no" for said, *_ in own) else sorted(days))


def test_a_no_in_a_list_ends_an_earlier_grant_but_a_dry_run_changes_nothing(settings):
    ledger, ann = ConsentLedger(settings), load_pseudonyms(settings).of("ann")
    ledger.grant(pl.DataFrame({"subscriber": [ann], "since": [0], "until": [microseconds(DAYS[2])]}))
    assert days_of(consent_of(settings, "bob"), "ann") == [1, 2]
    consent = consent_of(settings, "subscriber,consent\nann,no\nbob,yes\ncat,no\n")
    assert (passing(consent), ledger.suppresses(ann)) == (["bob"], False)
    consent.publish()
    assert ledger.entries().select("subscriber", "state").rows() == [(ann, "withdrawn")]


def test_a_list_is_indexed_once_and_workers_need_only_the_index(settings, monkeypatch):
    first = consent_of(settings, "ann")
    first.publish()
    monkeypatch.delattr(ListHasher, "indexed")
    assert passing(consent_of(settings, "ann")) == ["ann"]
    (settings.home.parent / "consent.csv").unlink()
    assert passing(load_consent(settings, first.terms, load_pseudonyms(settings))) == ["ann"]


def test_a_wider_list_does_not_reach_what_was_read_under_an_earlier_one(settings):
    (first := consent_of(settings, "ann")).publish()
    limits, wider = first.terms.limits, consent_of(settings, "ann\nbob")
    assert passing(wider.narrowed(limits)) == passing(consent_of(settings, ALL).narrowed(limits)) == ["ann"]
    assert days_of(wider.narrowed([limits[0]._replace(period=Period(*map(microseconds, DAYS[1:3])))]), "bob") == [
        1,
        4,
        5,
        6,
    ]
    (index,) = settings.home.glob("consent/lists/*")
    index.write_bytes(index.read_bytes()[:-8])
    with pytest.raises(StateError, match="events revert"):
        consent_of(settings, "bob").narrowed(limits)
    StoredLists(settings).purge(datetime.now(UTC) + timedelta(seconds=1))
    assert (passing(consent_of(settings, ALL).narrowed(limits)), index.exists()) == ([], False)


def test_a_large_ledger_is_read_in_pages_and_kept_on_disk(either_database, settings, monkeypatch):
    monkeypatch.setattr(ledger_module, "_PAGE_ROWS", 7)
    monkeypatch.setattr(ledger_module, "_LOOKED_UP_ROWS", 5)
    names, watcher = [f"{number:064x}" for number in range(30)], ConsentLedger(settings)
    assert ConsentLedger(settings).record(names, "granted") == watcher.entries().height == 30
    assert (len(list(settings.home.glob("cache/ledger/*"))), len(watcher.suppressed())) == (1, 0)
    assert ConsentLedger(settings).record(names[:10], "withdrawn") == 10
    for ledger in (watcher, ConsentLedger(settings)):
        assert ledger.entries().sort("subscriber")["state"].to_list() == ["withdrawn"] * 10 + ["granted"] * 20
        assert sorted(ledger.suppressed()) == names[:10]
