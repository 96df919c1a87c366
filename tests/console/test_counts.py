from datetime import date, timedelta

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from aislemap.ports.profile import TREND_SCHEMA
from aislemap_app.frontends.console.counts import Records, subscribers
from aislemap_app.frontends.console.trends import Trends

_large = st.lists(st.integers(10, 10**9), min_size=1, max_size=7)


@given(st.integers(1, 9), _large)
def test_a_hidden_count_cannot_be_found_by_subtraction(few, others):
    counts = Records([few, *others])
    assert counts.text(few) == "<10"
    assert counts.share(few, few + sum(others)) is None
    assert all(counts.text(count).endswith("0") for count in [*others, few + sum(others)])


@given(_large)
def test_counts_are_exact_while_none_is_hidden(large):
    counts = Records([0, *large])
    assert [int(counts.text(count).replace(",", "")) for count in [0, *large]] == [0, *large]


def test_subscribers_are_rounded_and_none_is_not_told_from_a_few():
    assert list(map(subscribers, [None, 0, 9, 10, 14, 1235])) == ["<10", "<10", "<10", "10", "10", "1,240"]


def _trends(**weeks):
    """Each label has its subscribers by week, and then its last change."""
    rows = [
        (name[1:], f"Top > {name}", date(2026, 1, 1) + timedelta(weeks=week), count, True, change)
        for name, (*weekly, change) in weeks.items()
        for week, count in enumerate(weekly)
        if count
    ]
    return Trends(pl.DataFrame(rows, TREND_SCHEMA, orient="row"), 7, date(2026, 1, 21))


def test_a_period_with_too_few_to_show_is_not_drawn_as_zero():
    trends = _trends(n001=[40, 0, 50, None], n002=[20, 0, 0, None], n003=[0, 20, 30, 0.4])
    assert [each.history for each in trends.labels] == [[50], [20, 30]]
    assert trends.tiles() == [("001", "", "n001", 50, None), ("003", "", "n003", 30, 0.4)]


def test_movers_are_the_deepest_labels_and_a_real_move_outranks_noise():
    trends = _trends(
        n001=[0, 1000, 2000, 1], n001001=[0, 10, 20, 1], n001002=[0, 1000, 1500, 0.5], n001003=[0, 500, 200, -0.6]
    )
    assert [each.label_id for each in trends.movers(2)] == ["001002", "001003"]
    assert [each.change for each in trends.movers(3)] == [1, 0.5, -0.6]
