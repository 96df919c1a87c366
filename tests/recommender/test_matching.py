from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.crawler import Order
from aislemap.ports.profile import KEYWORD
from aislemap.ports.recommender import MatchOptions, Stored
from aislemap_app.wiring.profile import open_audiences, open_privacy, open_profiles
from recommender_svc.matching import importing, similarity
from recommender_svc.matching.records import Records
from recommender_svc.matching.similarity import Wish, best_records, heaviest_matchings
from tests.crawler.conftest import crawl
from tests.crawler.tables import HiddenTable
from tests.crawler.web import Web

COLUMNS = ["id", "title", "category", "salary", "posted"]
JOBS = pl.DataFrame(
    [
        ("1", "Data Analyst", "Data", "60,000", "2027-01-05"),
        ("2", "Senior Data Analyst", "Research", "90,000", "2027-01-20"),
        ("3", "Bridge Painter", "Maintenance", "55,000", "2027-01-20"),
        ("4", "Bridge Engineer", "Engineering", "N/A", None),
        ("5", "Pharmacist", "Medicine", "70,000", "2027-01-01"),
    ],
    COLUMNS,
    orient="row",
)
OPTIONS = MatchOptions("jobs")


def ids(answers):
    return [answer.id for answer in answers]


@pytest.fixture
def declare(settings, recommender):
    assert recommender.import_records("jobs", JOBS) == Stored(4, added=4, withheld=1)
    profiles, privacy = open_profiles(settings), open_privacy(settings)

    def declared(subscriber, **interests):
        privacy.grant([subscriber])
        for attribute, (value, weight) in interests.items():
            profiles.declare(subscriber, value, weight, attribute)

    return declared


@given(arrays(float, (3, 4, 3), elements=st.sampled_from([0, 0, 0.2, 0.5, 0.9])))
def test_the_matching_is_the_heaviest_one_to_one(gains):
    for matrix, weight, wishes in zip(gains, *heaviest_matchings(gains), strict=True):
        assert weight == pytest.approx(max(matrix[rows, range(3)].sum() for rows in permutations(range(4), 3)))
        assert weight == pytest.approx(sum(matrix[wish, place] for place, wish in enumerate(wishes) if wish >= 0))
        assert len(set(wishes[wishes >= 0])) == (wishes >= 0).sum()


@given(st.lists(st.tuples(*[st.sampled_from(["red", "red car", "car", "blue sky"])] * 2), min_size=1, max_size=25))
def test_stopping_at_the_bound_loses_no_better_record(rows):
    table = pl.DataFrame(rows, ["title", "text"], orient="row").with_row_index("id").cast(pl.String)
    records, everything = Records(importing.build(table, None, {})), np.ones(len(rows), bool)
    wishes = [Wish("", "red", 0.9), Wish("", "car", 0.4), Wish("text", "sky", 0.6)]
    whole = best_records(records, wishes, (), everything, 100, "paper")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_BATCH", 2)
        best = best_records(records, wishes, (), everything, 3, "paper")
    assert [one.score for one in best] == pytest.approx([one.score for one in whole[:3]])


def test_the_papers_similarity(recommender, declare):
    declare("ann", title=("data analyst", 0.8), salary=("55000..60000", 0.5), posted=("2027-01-20", 0.25))
    answers = recommender.match("ann", OPTIONS)
    common, rare = np.log(5 / 2 + 0.5), np.log(5 + 0.5)  # four titles, and the empty one
    cosine = 2 * common**2 / (np.sqrt(2) * common * np.sqrt(2 * common**2 + rare**2))
    assert {one.id: one.score for one in answers} == pytest.approx({"1": 1.3, "2": 0.8 * cosine + 0.25, "3": 0.75})
    assert answers[0].why == "title fits the interest in data analyst; salary fits the interest in 55000..60000"


def test_a_keyword_counts_for_one_attribute_only(recommender, declare):
    declare("ann", **{KEYWORD: ("data", 0.5)})
    first = recommender.match("ann", OPTIONS)[0]
    assert (first.id, first.score, first.why) == ("1", pytest.approx(0.5), "category fits the interest in data")


def test_rarity_prefers_the_interest_that_fewer_records_meet(recommender, declare):
    declare("ann", title=("engineer", 0.8), salary=("0..", 0.7))
    assert ids(recommender.match("ann", OPTIONS))[-1] == "4"
    assert ids(recommender.match("ann", MatchOptions("jobs", method="rarity")))[0] == "4"


def test_a_query_filters_and_interests_order(recommender, declare):
    declare("ann", title=("engineer", 1))
    assert ids(recommender.match("ann", OPTIONS, ["bridges"])) == ["4", "3"]
    assert ids(recommender.match("new", OPTIONS, ["title=senior analyst"])) == ["2"]
    assert ids(recommender.match("", OPTIONS, ["salary=..60000", "posted=2027-01-10.."])) == ["3"]
    for query, cause in [
        (["pay=1"], "no attribute pay"),
        (["salary=lots"], "is a number"),
        (["1..2"], "which attr"),
        (["title=1..2"], "no range"),
    ]:
        with pytest.raises(BadInputError, match=cause):
            recommender.match("ann", OPTIONS, query)
    with pytest.raises(NotFoundError, match="nothing is known"):
        recommender.match("new", OPTIONS)


def test_a_digest_gives_only_what_is_new_and_never_twice(recommender, declare):
    declare("ann", title=("analyst", 1))
    one = MatchOptions("jobs", top=1)
    assert recommender.digest(["ann"], one, peek=True) == (first := recommender.digest(["ann"], one))
    assert ids(first[0].answers) == ["1"]
    assert [digest.answers for digest in recommender.digest(["ann", "nobody"], one)] == [[], []]
    more = pl.concat([JOBS, pl.DataFrame([("6", "Budget Analyst", "Finance", "1", None)], JOBS.schema, orient="row")])
    assert recommender.import_records("jobs", more) == Stored(5, added=1, replaced=4, withheld=1)
    assert ids(recommender.digest(["ann"], OPTIONS)[0].answers) == ["6"]
    assert ids(recommender.match("ann", OPTIONS)) == ["2"]


def test_feedback_moves_the_interests(recommender, declare):
    declare("ann")
    recommender.feedback("ann", "1", True, "jobs")
    before = {answer.id: answer.score for answer in recommender.match("ann", OPTIONS)}
    assert set(before) == {"2", "3"}  # a like title, and a near salary
    recommender.feedback("ann", "1", False, "jobs")
    assert all(answer.score < before[answer.id] for answer in recommender.match("ann", OPTIONS, []))
    with pytest.raises(NotFoundError, match="not consented"):
        recommender.feedback("stranger", "1", None, "jobs")


def test_a_record_finds_its_audience(settings, recommender, declare):
    for number in range(30):
        declare(f"fan{number}", title=("analyst", 0.9))
    declare("painter", title=("painter", 0.9))
    declare("faint", title=("analyst", 0.01))
    declare("rare", salary=("60000", 0.9))
    recommender.feedback("fan0", "1", None, "jobs")
    saved = recommender.match_audience("1", "analysts", OPTIONS)
    assert saved.why == ["interests fit its title, Data Analyst"]
    assert 20 <= saved.size <= 40
    asked = ["fan0", "fan1", "painter", "faint", "rare"]
    assert [one for one in asked if open_audiences(settings).check("analysts", one).member] == ["fan1", "rare"]
    assert recommender.match_audience("3", "painters", OPTIONS).size is None


def test_evaluation_predicts_later_views(recommender):
    titles = pl.DataFrame({"id": [f"{kind}-{n}" for kind in range(10) for n in range(5)]})
    recommender.import_records("jobs", titles.with_columns(title="kind" + pl.col("id").str.head(1)))
    views = pl.DataFrame(
        [(f"u{kind}", f"{kind}-{n}") for n in range(5) for kind in range(10)], ["user", "item"], orient="row"
    )
    scores = {(s.method, s.measure): s.value for s in recommender.evaluate_match(OPTIONS, views)}
    assert (scores["paper", "nDCG@10"], scores["popular", "nDCG@10"]) == (1, 0)


@pytest.mark.parametrize(
    "prices",
    [
        ["1,500", "20"],
        ["$1,500.00", "2.5"],
        ["1.500,00 €", "2,5"],
        ["1 500", "n/a"],
        ["１５００", "２０"],
        ["1500", "1", "2", "3", "4", "#REF!"],
    ],
)
def test_numbers_as_people_write_them(recommender, prices):
    recommender.import_records("jobs", pl.DataFrame({"price": prices}).with_row_index("id").cast(pl.String))
    assert ids(recommender.match("", OPTIONS, ["price=1000..2000"])) == ["0"]


@pytest.mark.parametrize(("cells", "cause"), [(["1.500", "20"], "thousands"), (["01/02/2027"], "day first")])
def test_an_ambiguous_column_is_refused(recommender, cells, cause):
    with pytest.raises(BadInputError, match=cause):
        recommender.import_records("jobs", pl.DataFrame({"value": cells}))


def test_records_come_from_the_form_crawler(cli, recommender, declare):
    rows = [{"id": str(n), "title": ("Cook", "Clerk")[n % 2], "salary": str(n * 1000)} for n in range(60)]
    web = Web(HiddenTable(rows, ["title"], ["salary"], 10))
    try:
        crawled = crawl(Order("form", url=web.url))
    finally:
        web.stop()
    assert "60 records" in cli("match", "import", "--crawl", crawled.crawl_id, "--records", "form").stderr
    declare("ann", title=("cook", 1), salary=("57000..", 1))
    assert ids(recommender.match("ann", MatchOptions("form", top=1))) == ["58"]


def test_the_commands(cli, declare, tmp_path):
    declare("ann", price=("1000..2000", 1))
    (path := tmp_path / "flats.csv").write_text("Title;Price\nLoft;1.250,50 €\nAttic;990 €\n", encoding="utf-8")
    assert "2 records: 2 added" in cli("match", "import", path, "--records", "flats").stderr
    assert "2 records: 2 replaced" in cli("match", "import", path, "--records", "flats").stderr
    _, row = cli("match", "find", "--subscriber", "ann", "--records", "flats").stdout.splitlines()
    assert row.endswith("\tLoft\tprice fits the interest in 1000..2000")
    (tmp_path / "ids").write_text("ann\nbob\n")
    cli("match", "digest", tmp_path / "ids", "--records", "flats", "--output", tmp_path / "digests")
    [written] = tmp_path.glob("digests/digest-*.tsv")
    assert written.read_text().splitlines()[1:] == [f"ann\t{row}"]
