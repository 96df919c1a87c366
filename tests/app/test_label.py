import csv
import gzip
import hmac
import io
import json
import os
import random
from types import SimpleNamespace

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, StateError, UnavailableError
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import EventLog
from aislemap.storage.events.spans import Span
from aislemap_app.wiring.runs import open_runs
from aislemap_app.workflows.label.planning import plan_shards
from aislemap_app.workflows.label.readings import Reading
from aislemap_app.workflows.label.sources import Source
from aislemap_app.workflows.label.waiting import missing_items
from extractor_svc.pipeline import Labelling
from labeler_svc.embedded import EmbeddedLabeler
from tests.app.logs import LAYOUT, PHONE, TEA, events, import_items, outcomes, record, run, write

ANN, BOB = "001010000000001", "001010000000002"


def item(item_id, second=0, subscriber=ANN):
    return record(f"http://item.jd.com/{item_id}.html?imei=867530912345678", subscriber, second)


@pytest.fixture(autouse=True)
def catalog(settings):
    import_items(settings)


def test_every_record_has_one_outcome(settings, tmp_path):
    lines = [
        item(100001),
        item(100002, 1),
        record("http://p.3.cn/prices/mgets?skuIds=J_100003,J_100001,J_999999", second=2),
        item(999999),
        item(100003),
        record("http://item.jkcsjd.com/100001.html"),
        record("http://search.jd.com/Search?keyword=a"),
        record("", host="item.jd.com"),
        record("http://item.notjd.com/100001.html"),
        item(100001, subscriber=BOB),
        "garbage",
        item(100001),
    ]
    singles = ["awaiting_label", "store_page", "store_host_only", "other_site", "no_consent", "malformed", "duplicate"]
    summary = run(settings, write(tmp_path, lines), consent=write(tmp_path, [ANN], "consent.txt"))
    assert outcomes(summary) == dict.fromkeys(singles, 1) | {"labelled": 3, "sensitive": 2}
    assert events(settings, "item_id", "kind", "label") == [
        ("100001", "list", PHONE),
        ("100001", "view", PHONE),
        ("100002", "view", TEA),
    ]
    assert (summary.stores["jd"].items, summary.stores["jd"].missing, summary.stores_to_recrawl()) == (8, 2, ["jd"])
    assert open_runs(settings).summaries()[0].outcomes == summary.outcomes


def test_the_commands_end_to_end(cli, home, tmp_path):
    log, layout = write(tmp_path, [item(100001), item(100002, 86_400)]), write(tmp_path, LAYOUT.encode(), "l.toml")
    assert "--consent" in cli("label", log, "--layout", layout, status=2).stderr
    assert "consent list" in cli("label", log, "--layout", layout, "--consent", "absent", status=2).stderr
    assert json.loads(cli("label", log, "--layout", layout, "--consent", "all", "--json").stdout)["events_added"] == 2

    pseudonym = hmac.new((home / "pseudonym.key").read_bytes(), ANN.encode(), "sha256").hexdigest()
    assert (home / "pseudonym.key").stat().st_mode & 0o777 == 0o600
    header, first, second = csv.reader(io.StringIO(cli("events", "export").stdout))
    assert header == ["subscriber", "start", "store", "item_id", "label_id", "label"]
    assert first[:4] + first[5:] == [pseudonym, "2027-01-01T00:00:00Z", "jd", "100001", PHONE]
    assert cli("events", "export", "--since", "2027-01-02").stdout.splitlines()[1:] == [",".join(second)]
    assert pseudonym not in cli("events", "export", "--recipient", "agency").stdout
    in_place = duckdb.sql(f"SELECT day::TEXT, label_id FROM '{home}/events/**/*.parquet' ORDER BY 1").fetchall()
    assert in_place == [("2027-01-01", first[4]), ("2027-01-02", second[4])]
    assert len(cli("events", "runs").stdout.splitlines()) == 2


def test_no_raw_id_or_url_is_stored(settings, tmp_path):
    run(settings, write(tmp_path, [item(100001), item(999999), item(100001)[:60]]))
    stored = b"".join(path.read_bytes() for path in settings.home.rglob("*") if path.is_file())
    assert ANN.encode() not in stored
    assert b"867530912345678" not in stored


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeffimsi\r\n\r\n {ANN} \r\n",
        f'Opted in, January\n"{ANN}"\n\n"3"\n"4"',
        f"subscriber,consent\n{BOB},\n3,\n4,\n5,\n{ANN},yes\n",
        f"imsi,是否同意,consent_date\n{ANN},是,2026-01-01\n{BOB},否,2026-01-01\n",
        f"Subscriber;Consent\n{ANN};yes\n{BOB};no\n",
        f"subscriber,consent\n{ANN},1\n{BOB},1\n{BOB},0\n",
        f'{{"imsi": "{ANN}", "consented_at": "2026-01-01"}}\n',
    ],
)
def test_consent_lists_as_people_save_them(settings, tmp_path, content):
    log = write(tmp_path, [item(100001), item(100002, subscriber=BOB)])
    run(settings, log, consent=write(tmp_path, content.encode(), "consent.csv"))
    assert events(settings) == [(0, "100001")]


def test_a_consent_list_that_powershell_wrote(settings, tmp_path):
    log = write(tmp_path, [item(100001), item(100002, subscriber=BOB)])
    run(settings, log, consent=write(tmp_path, f"{ANN}\r\n".encode("utf-16"), "consent.txt"))
    assert events(settings) == [(0, "100001")]


@pytest.mark.parametrize(
    "content",
    [
        f"{ANN},yes\n{BOB},no\n".encode(),
        f"imsi,opted_out\n{ANN},1".encode(),
        f"imsi,do_not_track\n{ANN},yes".encode(),
        f"imsi,active\n{ANN},0".encode(),
        f"imsi,valid_until\n{ANN},2020".encode(),
        b"1.01E+12",
    ],
)
def test_an_unclear_consent_list_labels_nothing(settings, tmp_path, content):
    with pytest.raises(BadInputError):
        run(settings, write(tmp_path, [item(100001)]), consent=write(tmp_path, content, "consent.csv"))


def test_a_withdrawal_outlasts_any_list(settings, tmp_path):
    pseudonyms, ledger = load_pseudonyms(settings), ConsentLedger(settings)
    ledger.record([pseudonyms.of(ANN)], "withdrawn")
    log, consent = write(tmp_path, [item(100001), item(100002, subscriber=BOB)]), write(tmp_path, [ANN], "c")
    assert outcomes(run(settings, log, consent=consent)) == {"no_consent": 2}
    assert events(settings) == []


def test_a_withdrawal_during_the_run_is_kept(settings, tmp_path, monkeypatch):
    label = Labelling.label

    def withdraw_meanwhile(self, *arguments):
        ConsentLedger(settings).record([self.pseudonyms.of(ANN)], "withdrawn")
        return label(self, *arguments)

    monkeypatch.setattr(Labelling, "label", withdraw_meanwhile)
    run(settings, write(tmp_path, [item(100001), item(100002, subscriber=BOB)]))
    assert events(settings) == [(0, "100002")]


@pytest.mark.parametrize("key", [None, b"x" * 32])
def test_a_missing_or_different_key_is_an_error(settings, tmp_path, key):
    run(settings, write(tmp_path, [item(100001)]))
    path = settings.home / "pseudonym.key"
    path.write_bytes(key) if key else path.unlink()
    with pytest.raises(StateError, match="key"):
        run(settings, write(tmp_path, [item(100002)], "other"))


def test_waiting_records_become_events_once(settings, tmp_path):
    log = write(tmp_path, [item(777777), item(777777, 1, BOB), item(888888, 2), item(999999, 3)])
    run(settings, log)
    assert (events(settings), missing_items(EventLog(settings)).row(0)) == ([], ("jd", "777777", 2, 2))
    arriving = [("jd", "777777", PHONE), ("jd", "888888", "医药保健 > 中西药品 > 感冒咳嗽")]
    assert [import_items(settings, arriving).events_added for _ in range(2)] == [2, 0]
    os.utime(log)
    run(settings, log)
    assert events(settings) == [(0, "777777"), (1, "777777")]
    assert missing_items(EventLog(settings))["item_id"].to_list() == ["999999"]


def test_a_corrupt_file_fails_by_name_and_the_others_commit(settings, tmp_path, cli):
    packed = gzip.compress("\n".join(item(100002, second) for second in range(20_000)).encode())
    write(tmp_path, [item(100001)], "logs/good")
    write(tmp_path, packed[:-100], "logs/bad.gz")
    call = ("label", tmp_path / "logs", "--layout", write(tmp_path, LAYOUT.encode(), "l"), "--consent", "all")
    assert "bad.gz is corrupt" in cli(*call, status=1).stderr
    assert events(settings) == [(0, "100001")]
    write(tmp_path, packed, "logs/bad.gz")
    cli(*call)
    assert len(events(settings)) == 20_001


def test_an_outage_is_an_error_and_not_a_missing_label(settings, tmp_path, monkeypatch):
    def fail(*_):
        raise UnavailableError("down")

    monkeypatch.setattr(EmbeddedLabeler, "look_up", fail)
    with pytest.raises(UnavailableError):
        run(settings, write(tmp_path, [item(100001)]))
    assert open_runs(settings).summaries() == []


def test_shards_of_any_size_give_the_same_events(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("aislemap.storage.events.intake.PART_ROWS", 1000)
    import_items(settings, [("jd", "100000000000002", TEA)])
    rng = random.Random(3)
    visits = [(second, rng.choice(("100001", "100000000000002"))) for second in range(12_000)]
    write(tmp_path, [item(item_id, second) for second, item_id in visits[:10_000]], "logs/large")
    for first in range(10_000, 12_000, 100):
        write(tmp_path, [item(item_id, second) for second, item_id in visits[first : first + 100]], f"logs/{first}")
    run(Settings(settings.home, {"AISLEMAP_DRIVER_SHARD_BYTES": "700001"}), tmp_path / "logs", workers=3)
    assert events(settings) == visits


@given(st.lists(st.tuples(st.integers(50, 10**10), st.booleans()), min_size=1, max_size=20), st.integers(1, 9))
def test_a_plan_covers_each_reading_once(sizes, workers):
    readings = []
    for number, (size, is_plain) in enumerate(sizes):
        source, fit = Source(str(number), size, 0, 0, 0), SimpleNamespace(splittable=is_plain, parquet=False)
        readings.append(Reading(source, fit, Span(number, "", 0, 0), 40, 40, size if is_plain else None, "", 0))
    cuts = [cut for shard in plan_shards(readings, workers, 1 << 30) for cut in shard]
    for reading in readings:
        ranges = sorted((piece.start, piece.end) for piece, of in cuts if of is reading)
        assert [start for start, _ in ranges] == [40] + [end for _, end in ranges[:-1]]
        assert ranges[-1][1] == reading.end
        assert reading.fit.splittable or len(ranges) == 1
