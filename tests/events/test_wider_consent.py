"""Wider consent never reaches into records that an earlier run read, and costs a new log of the same hours nothing."""

from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.ports.event_import import EventImport
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap.storage.events import EventLog
from aislemap_app.wiring.event_import import import_files
from aislemap_app.wiring.profile import open_privacy
from aislemap_app.wiring.runs import open_runs
from tests.app.logs import outcomes, write
from tests.events.visits import ANN, BOB, FILE, FIRST, FORMATS, KITE, PHONE, SHANGHAI, STEP, expire, numbers

pytestmark = pytest.mark.usefixtures("stocked")
CAT = "10.0.0.93"
BOTH = FILE.log(0, 5) + FILE.log(0, 5, who=BOB)


@pytest.fixture
def listing(tmp_path):
    return lambda *subscribers: write(tmp_path, list(subscribers), "list")


@pytest.mark.parametrize(
    ("way", "is_listed"),
    [("again", True), ("layout", True), ("layout", False), ("damage", True), ("joined", False), ("overlap", True)],
)
def test_a_log_that_is_read_again(settings, tmp_path, listing, way, is_listed):
    log, new = write(tmp_path, BOTH), FILE.log(20, 22, who=BOB)
    FILE.label(settings, log, consent=listing(ANN))
    if way == "damage":
        (settings.home / EventLog(settings).parts()[0].path).write_bytes(b"PAR1")
    log.write_bytes({"overlap": FILE.log(2, 5, who=BOB) + FILE.log(2, 5), "joined": new + BOTH}.get(way, BOTH) + new)
    options = {"layout": SHANGHAI} if way == "layout" else {}
    FILE.label(settings, log, consent=listing(ANN, BOB) if is_listed else "all", **options)
    assert (len(numbers(settings)), len(numbers(settings, BOB))) == (5, 2)


@pytest.mark.parametrize(("name", "is_listed"), [("file", True), ("squid", False)])
def test_another_file_that_shares_no_event(either_database, settings, tmp_path, listing, name, is_listed):
    FILE.label(settings, write(tmp_path, FILE.log(0, 1) + FILE.log(1, 6, who=BOB)), consent=listing(ANN))
    export = write(tmp_path, FORMATS[name].log(3, 9, who=BOB), "export")
    summary = FORMATS[name].label(settings, export, consent=listing(ANN, BOB) if is_listed else "all")
    assert (outcomes(summary), numbers(settings, BOB)) == ({"labelled": 3, "no_consent": 3}, [6, 7, 8])


@pytest.mark.parametrize(
    "other",
    [
        FILE.log(0, 9, who=BOB, item=PHONE),  # also at instants when no one was left out
        FILE.log(2, 5, who=BOB) + FILE.log(3, 4, who=CAT),  # more at one instant than were left out
        FILE.log(0, 2) + FILE.log(6, 9, who=BOB),  # it shares events, but none of those instants
    ],
)
def test_another_servers_log_of_the_same_hours_is_new(settings, tmp_path, listing, other):
    FILE.label(settings, write(tmp_path, FILE.log(0, 9) + FILE.log(2, 5, who=BOB)), consent=listing(ANN))
    FILE.label(settings, write(tmp_path, other + FILE.log(9, 10), "other"), consent=listing(ANN, BOB))
    assert len(numbers(settings, BOB)) == other.count(BOB.encode())


def test_a_withdrawal_between_two_runs_does_not_make_a_repeat_look_new(settings, tmp_path, listing):
    FILE.label(settings, write(tmp_path, FILE.log(0, 9) + FILE.log(2, 5, who=BOB)), consent=listing(ANN))
    open_privacy(settings).withdraw([ANN])
    FILE.label(settings, write(tmp_path, FILE.log(3, 5, who=BOB) + FILE.log(3, 9), "export"), consent=listing(ANN, BOB))
    assert numbers(settings, BOB) == []


def test_hosts_that_only_later_rules_know(settings, tmp_path, listing):
    elsewhere = FILE.log(1, 3, who=BOB).replace(b"item.m.jd.com", b"www.ikea.com")
    FILE.label(settings, write(tmp_path, FILE.log(0, 5) + elsewhere), consent=listing(ANN))
    export = write(tmp_path, elsewhere + FILE.log(4, 5), "export")
    assert outcomes(FILE.label(settings, export, consent=listing(ANN, BOB), sites=True))["no_consent"] == 2


def imported(settings, path, consent):
    return import_files(settings, [str(path)], EventImport(options=LabelOptions(consent=consent, leases=[FIXED])))


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_import_that_is_repeated_with_no_start_to_its_consent(settings, tmp_path, listing, is_listed):
    rows = [f"{BOB},{FIRST + STEP * number},jd,{KITE},view" for number in range(4)]
    table = write(tmp_path, ["subscriber,time,store,item_id,kind", *rows], "events.csv")
    source = str(listing(BOB)) if is_listed else "all"
    imported(settings, table, ConsentSource(source, since=datetime.fromtimestamp(FIRST + 2 * STEP, UTC)))
    imported(settings, table, ConsentSource(source))
    assert numbers(settings, BOB) == [2, 3]


@pytest.mark.parametrize("is_reverted", [True, False])
def test_of_the_left_out_there_is_only_a_count_until_a_revert_or_retention(settings, tmp_path, listing, is_reverted):
    log = write(tmp_path, BOTH + FILE.log(0, 2, who=CAT))
    made = FILE.label(settings, log, consent=listing(ANN)).run
    counts = pl.read_parquet(list(settings.home.glob("left_out/*/*"))).drop("span", "labelled_at").sort("start")
    assert (counts.columns, counts["records"].to_list()) == (["start", "records"], [2, 2, 1, 1, 1])
    open_runs(settings).revert(made) if is_reverted else expire(settings)
    assert not list(settings.home.glob("left_out/*/*"))
    FILE.label(settings, log, consent=listing(BOB))
    assert (numbers(settings), len(numbers(settings, BOB))) == ([], 5 if is_reverted else 0)
