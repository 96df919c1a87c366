from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.formats.times import parse_times, read_times


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31 18:30",
        "2027/1/31 18:30:00",
        "2027-02-01T02:30:00+08:00",
        "1801420200",
        "1801420200000",
        "20270131183000",
        "31.01.2027 18:30",
        "01/31/2027 6:30 PM",
        "2027年1月31日 18:30",
    ],
)
def test_a_table_may_spell_a_time_in_many_ways(text):
    assert read_times(pl.Series([text, None]), "a").to_list() == [datetime(2027, 1, 31, 18, 30, tzinfo=UTC), None]


@pytest.mark.parametrize(("text", "message"), [("01/02/2027", "day first"), ("yesterday", "no single")])
def test_an_unclear_time_is_refused(text, message):
    with pytest.raises(BadInputError, match=message):
        read_times(pl.Series([text]), "a")


@given(st.datetimes(datetime(1991, 1, 1), datetime(2099, 1, 1)), st.integers(-48, 56), st.sampled_from("T "))
def test_iso_agrees_with_python(time, quarter_hours, separator):
    time = time.replace(tzinfo=timezone(timedelta(minutes=15 * quarter_hours)))
    assert parse_times(pl.Series([time.isoformat(separator), "x"]), "iso", "Asia/Tokyo").to_list() == [time, None]


@given(
    st.lists(st.tuples(st.integers(10**15, 2 * 10**15), st.sampled_from([0, 0, 330, -570])), min_size=1),
    st.sampled_from("T "),
)
def test_iso_times_in_mixed_zones_and_precisions_are_exact(moments, separator):
    epoch = datetime.fromtimestamp(0, UTC)
    times = [
        (epoch + timedelta(microseconds=count - count % 10 ** (count % 7))).astimezone(
            timezone(timedelta(minutes=zone))
        )
        for count, zone in moments
    ]
    texts = pl.Series([None, "soon", *(time.isoformat(separator) for time in times)]).reverse()
    assert parse_times(texts, "iso", "Asia/Tokyo").reverse().to_list() == [None, None, *times]


def test_a_tables_times_with_no_zone_are_in_the_one_given():
    times = read_times(pl.Series(["2027-01-01 09:00:00", None, "2027-01-01 09:00:00Z"]), "leases", "Asia/Tokyo")
    assert times.dt.hour().to_list() == [0, None, 9]
