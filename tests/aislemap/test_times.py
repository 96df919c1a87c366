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
