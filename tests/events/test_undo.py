"""Reverting, replacing and correcting, and the consent and retention that hold through them."""

import pytest

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.taxonomy import Correction
from aislemap.storage.events import EventLog
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.runs import open_runs
from aislemap_app.wiring.stored_events import follow_catalog
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.app.logs import import_items, outcomes, write
from tests.events.visits import (
    BOB,
    FILE,
    FIRST,
    KITE,
    SHANGHAI,
    SHANGHAI_SECONDS,
    STEP,
    UNKNOWN,
    expire,
    numbers,
    stored,
)

pytestmark = pytest.mark.usefixtures("stocked")


@pytest.mark.parametrize("item", [KITE, UNKNOWN])
def test_an_event_stays_while_any_run_that_brought_it_does(either_database, settings, tmp_path, item):
    runs, logs = open_runs(settings), [write(tmp_path, FILE.log(n, n + 10, item=item), str(n)) for n in (0, 5, 8)]
    first, second, third = (FILE.label(settings, log).run for log in logs)
    import_items(settings, [("jd", item, "Toys > Kites")])
    assert (runs.revert(first), numbers(settings)) == (5, list(range(5, 18)))
    assert (runs.revert(third), runs.revert(third), numbers(settings)) == (3, 0, list(range(5, 15)))
    assert (runs.revert(second), stored(settings)) == (10, [])
    assert not [
        path for path in settings.home.rglob("*") if path.suffix in (".parquet", ".part") and "day=" in str(path)
    ]
    assert FILE.label(settings, *logs).events_added == 18
    assert [summary.reverted for summary in runs.summaries(latest=2)] == [True, False]
    with pytest.raises(NotFoundError):
        runs.revert("absent")


def test_reverting_a_run_in_the_middle_of_a_growing_log(settings, tmp_path):
    made = [FILE.label(settings, write(tmp_path, FILE.log(0, end))).run for end in (3, 6, 9)]
    open_runs(settings).revert(made[1])
    assert numbers(settings) == [0, 1, 2, 6, 7, 8]
    assert FILE.label(settings, tmp_path / "log.txt").records == 3
    assert numbers(settings) == list(range(9))


def test_a_changed_layout_replaces_and_keeps_the_time_that_retention_counts_from(settings, tmp_path):
    for end in (5, 10):
        FILE.label(settings, log := write(tmp_path, FILE.log(0, end)))
    labelled_at = stored(settings, "labelled_at")
    summary = FILE.label(settings, log.rename(tmp_path / "rotated"), layout=SHANGHAI)
    assert (summary.events_added, summary.events_removed) == (10, 10)
    assert [second for _, second, _ in stored(settings)] == [FIRST + STEP * n - SHANGHAI_SECONDS for n in range(10)]
    assert stored(settings, "labelled_at") == labelled_at


def test_no_replay_brings_back_what_retention_removed(settings, tmp_path):
    log = write(tmp_path, FILE.log(0, 5) + FILE.log(5, 7, item=UNKNOWN))
    made = FILE.label(settings, log).run
    FILE.label(settings, write(tmp_path, FILE.log(1, 3), "twice"))
    assert expire(settings) == {"events": 5, "waiting": 2}
    open_runs(settings).revert(made)
    assert FILE.label(settings, log, layout=SHANGHAI).records == 0
    turned = b"".join(log.read_bytes().splitlines(keepends=True)[::-1])
    summary = FILE.label(settings, write(tmp_path, turned + FILE.log(0, 2, who=BOB), "turned"))
    assert outcomes(summary) == {"labelled": 2, "duplicate": 7}
    assert (numbers(settings), numbers(settings, BOB)) == ([], [0, 1])


def test_corrections_reach_events_and_the_duplicates_that_may_take_their_place(settings, tmp_path):
    first = FILE.label(settings, write(tmp_path, FILE.log(0, 3))).run
    FILE.label(settings, write(tmp_path, FILE.log(1, 3), "again"))
    days = EventLog(settings).day_revisions()
    import_items(settings, [("jd", KITE, "Toys > Balls")])
    assert stored(settings, "label") == [("Toys > Balls",)] * 3
    assert EventLog(settings).day_revisions().items().isdisjoint(days.items())
    open_taxonomy(settings).override([Correction("jd", "Toys > Balls", "Electronics > Phones")])
    open_runs(settings).revert(first)
    assert stored(settings, "label") == [("Electronics > Phones",)] * 2
    assert follow_catalog(settings, open_labeler(settings)) == 0


def test_an_item_that_turns_sensitive_leaves_no_row(settings, tmp_path):
    FILE.label(settings, write(tmp_path, FILE.log(0, 3)), write(tmp_path, FILE.log(1, 3), "again"))
    import_items(settings, [("jd", KITE, "Health > Pharmacy > Antidepressants")])
    assert not EventLog(settings).listed.of()
    assert not list(settings.home.glob("retired/*"))


def test_an_export_checks_its_recipient_as_audiences_do(settings):
    for name in (" ", "a\0b"):
        with pytest.raises(BadInputError, match="recipient"):
            open_runs(settings).export_events(None, None, name)
