"""On the demo's data, each figure is what `events export` gives."""

from datetime import timedelta

import polars as pl
import pytest
from selectolax.lexbor import LexborHTMLParser

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap_app.wiring.profile import open_privacy, open_profiles
from aislemap_app.wiring.runs import open_runs
from tests.console.conftest import rows
from tests.console.exported import TODAY, YESTERDAY, check_tiles, events, expected_tiles, label, reach, squid_line

pytestmark = pytest.mark.usefixtures("sample")


def known_items(settings):
    return events(settings).filter(store="jd")["item_id"].unique().sort().to_list()


def test_counts_and_changes_are_the_exact_ones_in_every_period(console, settings):
    for days in (1, 7, 14):
        check_tiles(console.get(f"/?days={days}").text, expected_tiles(events(settings), days))
    check_tiles(console.get("/?days=28").text, expected_tiles(events(settings), 28, with_changes=False))


def test_the_day_views_movers_go_from_the_largest_rise_to_the_largest_fall(console, settings):
    exported = events(settings)
    ids = {label.rpartition(" > ")[2]: label_id for label, label_id in exported["label", "label_id"].unique().rows()}
    now, before = (reach(exported, 1, YESTERDAY - timedelta(age)) for age in (0, 1))
    movers = [
        (ids[max(filter(name.startswith, ids), key=len)], int(change[:-1]))
        for name, _, _, change in rows(console.get("/?days=1").text, "movers")
    ]
    assert len(movers) > 4
    assert [change for _, change in movers] == sorted((change for _, change in movers), reverse=True)
    for label_id, change in movers:
        assert min(now[label_id], before[label_id]) >= 10
        assert change == pytest.approx(100 * (now[label_id] / before[label_id] - 1), abs=0.501)


@pytest.mark.parametrize("subscribers", [1, 200])
def test_records_dated_today_move_no_period(console, settings, tmp_path, subscribers):
    expected, item = expected_tiles(events(settings), 7), known_items(settings)[0]
    run = label(settings, tmp_path / "today.log", (squid_line(TODAY, f"10.9.0.{n}", item) for n in range(subscribers)))
    assert run.events_added == subscribers
    check_tiles(console.get("/").text, expected)


@pytest.mark.parametrize(
    ("first", "end", "days", "last", "with_changes"),
    [(8, 0, 7, 0, False), (13.5, 0, 7, 0, False), (15, 0.5, 7, 1, True), (2.5, 0, 1, 0, True), (1.5, 0, 1, 0, False)],
    ids=["8 days", "a half first day", "a half last day", "two whole days", "one whole day"],
)
def test_only_whole_periods_are_compared(console, settings, sample, tmp_path, first, end, days, last, with_changes):
    runs = open_runs(settings)
    for run in runs.summaries():
        runs.revert(run.run)
    since, until = ((TODAY - timedelta(age)).timestamp() for age in (first, end))
    lines = (line for path in sample.glob("sample/*.log") for line in path.read_text().splitlines(keepends=True))
    label(settings, tmp_path / "part.log", (line for line in lines if since <= float(line.split()[0]) < until))
    html = console.get(f"/?days={days}").text
    check_tiles(html, expected_tiles(events(settings), days, YESTERDAY - timedelta(last), with_changes))
    assert ("a change needs two whole periods" in html) != with_changes


def test_totals_fall_with_an_erasure(console, settings):
    def totals():
        return [each.text() for each in LexborHTMLParser(console.get("/").text).css("#headline dd")]

    before = events(settings)
    assert totals()[1::2] == [f"{before.height:,}", str(YESTERDAY)]
    assert open_profiles(settings).overview().population == pytest.approx(before["subscriber"].n_unique(), abs=25)
    gone = before.filter(subscriber=load_pseudonyms(settings).of("10.20.0.151")).height
    open_privacy(settings).erase("10.20.0.151")
    assert gone
    assert totals()[1] == f"{before.height - gone:,}" == f"{events(settings).height:,}"


def test_a_reverted_run_leaves_the_totals_and_the_audiences(console, settings):
    def shown():
        return int(rows(console.get("/audiences").text, "audiences")[1][2])

    def exported():
        return events(settings).filter(pl.col("label").str.starts_with("Home"))["subscriber"].n_unique()

    console.post("/api/audiences/save", json={"name": "home", "rule": {"category": "Home"}})
    assert (before := shown()) == pytest.approx(exported(), abs=25)
    open_runs(settings).revert(open_runs(settings).summaries()[0].run)
    assert before - 100 > shown() == pytest.approx(exported(), abs=25)
    assert f"<dd>{events(settings).height:,}</dd>" in console.get("/").text
    assert rows(console.get("/runs").text, "runs")[1][0].endswith("reverted")


def test_a_miss_rate_comes_from_the_exact_counts(console, settings, tmp_path):
    items = (known_items(settings) * 3)[:289] + [f"9990{number:02}" for number in range(15)]
    lines = [squid_line(TODAY, f"10.9.{number // 200}.{number % 200}", item) for number, item in enumerate(items)]
    run = label(settings, tmp_path / "run.log", [*lines[:9], "no record\n", *lines[9:]])
    assert (events(settings).filter(pl.col("start") >= TODAY).height, run.outcomes["malformed"]) == (289, 1)
    html = console.get("/runs").text
    assert (rows(html, "coverage")[0][-1], rows(html, "runs")[0][5]) == ("4.9%", "4.9%")
    assert rows(html, "runs")[1][5].endswith("re-crawl")


def test_the_report_has_the_period_that_was_chosen(console, settings):
    [link] = LexborHTMLParser(console.get("/?days=28").text).css("a[href^='/report']")
    check_tiles(console.get(link.attributes["href"]).text, expected_tiles(events(settings), 28, with_changes=False))


def test_a_long_list_of_missed_items_says_that_it_is_cut(console, settings, tmp_path):
    assert "fewer than 10 subscribers" in console.get("/runs").text
    lines = (squid_line(TODAY, f"10.9.0.{who}", f"9990{item:02}") for item in range(26) for who in range(12))
    label(settings, tmp_path / "run.log", lines)
    html = console.get("/runs").text
    assert len(rows(html, "missed")) == 25
    assert "The list is cut" in html
    assert "fewer than 10 subscribers" not in html
