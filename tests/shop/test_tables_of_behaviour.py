"""Views, baskets and records, in the forms that other programs write."""

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.formats.baskets import read_baskets
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.formats.views import read_views
from aislemap.ports.recommender import NextOptions, RuleOptions
from aislemap_app.wiring.recommender import open_recommender
from recommender_svc.matching.importing import with_ids
from recommender_svc.search.documents import from_table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "file").write_text(content)
        return path

    return save


@pytest.fixture
def recommender(settings):
    return open_recommender(settings)


@pytest.mark.parametrize(
    "times",
    [
        ("2026-12-13 10:00:00", "2026-12-13 10:01:00", "2026-12-14 10:00:00", "2026-12-14 10:01:00"),
        (46369.4166, 46369.4173, 46370.4166, 46370.4173),
    ],
)
def test_a_spreadsheets_day_numbers_are_times(recommender, saved, times):
    rows = "".join(f"7,{item},{time}\n" for item, time in zip("abcd", times, strict=True))
    assert recommender.train_next(read_views(saved("user,item,time\n" + rows), AS_IS)).sessions == 2


def test_views_are_never_learned_backwards(recommender, saved):
    rows = "".join(f"{1433221360000 - 10_000 * at},7,view,{item}\n" for at, item in enumerate("cbaz"))

    def after_a(header, **columns):
        recommender.train_next(read_views(saved(header + rows), TableOptions(columns=columns)))
        return recommender.predict_next([["a"]], NextOptions(top=1, method="markov"))[0][0].id

    assert after_a("timestamp,user,event,item\n") == after_a("seen,session,event,item\n", time="seen") == "b"
    with pytest.raises(BadInputError, match="--column time=seen"):
        after_a("seen,session,event,item\n")
    assert after_a("seen,session,event,item\n", time="") == "z"


def test_unused_times_that_agree_with_the_rows_order_are_only_named(saved, caplog):
    assert read_views(saved("session,item,began\n1,a,1371769200\n1,b,1371769200\n"), AS_IS).height == 2
    assert "--column time=began" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("whole milk\tbread\nwhole milk\tbread\nwhole milk\n", (("bread",), ("whole milk",), 2 / 3, 1)),
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=milk\n@ITEM=2=bread\n1 2\n1 2\n1 2 3\n", (("2",), ("1",), 1, 1)),
        ("InvoiceNo,StockCode,Quantity\n1,a b,1\n2,a b,1\n1,c,1\n2,c,5\n3,c,1\n", (("a b",), ("c",), 2 / 3, 1)),
    ],
)
def test_baskets_by_tabs_under_a_preamble_or_as_a_table_of_orders(recommender, saved, content, expected):
    rule = recommender.rules(RuleOptions(2), read_baskets(saved(content), AS_IS))[0]
    assert (rule.antecedent, rule.consequent, rule.support, rule.lift) == expected


def test_a_user_in_two_widths_is_not_taken_for_two(cli, saved):
    trained = cli("next", "train", saved("user,item\nann,a\nａｎｎ,b\nann,c\n"), status=2)
    assert "line 3 of the views has in full-width letters a user" in trained.stderr


def test_a_data_frames_ids_are_whole_numbers():
    table = pl.DataFrame({"id": ["1.0", "20.0"], "title": ["Mug", "Pan"]})
    assert from_table(table)[0] == with_ids(table)["id"].to_list() == ["1", "20"]


def test_a_data_frames_csv_loses_no_record(cli, saved):
    path = saved(",id,title,salary\n0,a1,Data analyst,50000\n1,a2,Cook,30000\n")
    assert cli("match", "import", path, "--records", "jobs").stderr.startswith("2 records")
