import json
import random
import subprocess
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import NextOptions
from aislemap.privacy.pseudonyms import Pseudonyms
from recommender_svc.history import as_views
from recommender_svc.nextstep import blend
from recommender_svc.nextstep.model import Predictor, train
from recommender_svc.table_history import table_history
from tests.conftest import AISLEMAP

PSEUDONYMS = Pseudonyms(bytes(32))


def table(sessions, users=None):
    rows = [(str(n), users[n] if users else None, item) for n, items in enumerate(sessions) for item in items]
    return pl.DataFrame(rows, dict.fromkeys(["session", "user", "item"], pl.String), orient="row")


def predicted(recommender, session, **options):
    return {answer.id: answer.score for answer in recommender.predict_next([session], NextOptions(**options))[0]}


def test_the_papers_weights_and_cut(recommender):
    steps = [("b", "29.9", "0"), ("c", "30", "0"), ("d", "60", "0"), ("e", "60", "1"), *[("f", None, None)] * 6]
    rows = [row for n, step in enumerate(steps) for row in [(str(n), "ann", "a", "5", "0"), (str(n), "ann", *step)]]
    recommender.train_next(pl.DataFrame(rows, ["session", "user", "item", "dwell", "save"], orient="row"))
    total = 1 + 1.05 + 1.1 + 1.1 * 1.1 + 6
    expected = {"f": 6 / total, "e": 1.21 / total, "d": 1.1 / total, "c": 1.05 / total}  # b is under 0.1
    assert predicted(recommender, ["a"], method="paper", subscriber="ann") == pytest.approx(expected)


def test_the_papers_method_adds_the_steps_of_similar_subscribers(recommender):
    recommender.train_next(table(["xy", "xy", "ab", "pq", "rs"], ["ann", "bob", "bob", "cy", "cy"]))
    [[answer]] = recommender.predict_next([["a"]], NextOptions(method="paper", subscriber="ann"))
    assert (answer.id, answer.why) == ("b", "similar subscribers went here from a")
    assert predicted(recommender, ["p"], method="paper", subscriber="ann") == {}


def test_it_backs_off_from_the_subscriber_to_the_crowd(recommender):
    recommender.train_next(table(["ab"] * 6 + ["ac"] * 3, [f"u{n}" for n in range(6)] + ["ann"] * 3))
    assert list(predicted(recommender, ["a"], subscriber="ann", top=1)) == ["c"]
    assert list(predicted(recommender, ["a"], subscriber="new", top=1)) == ["b"]
    assert list(predicted(recommender, [])) == ["a", "b", "c"]
    assert set(predicted(recommender, ["unheard of"])) == {"a", "b", "c", "unheard of"}


@given(
    sessions=st.lists(st.text("abcde", min_size=1, max_size=30), min_size=1, max_size=12),
    asked=st.text("abcdez", max_size=25),
)
def test_answers_are_distinct_and_ordered_and_markov_counts(sessions, asked):
    predictor = Predictor(train(as_views(table_history(table(sessions), lambda: Pseudonyms(b"k"))), 1, {}))
    [answers] = predictor.predict([list(asked)], 3, "blend")
    assert len({answer.id for answer in answers}) == min(3, len(set("".join(sessions) + asked[-20:])))
    assert [answer.score for answer in answers] == sorted((answer.score for answer in answers), reverse=True)
    steps = Counter(session[at + 1] for session in sessions for at in range(len(session) - 1) if session[at] == "a")
    shares = {one.id: one.score for one in predictor.predict([["a"]], 5, "markov")[0] if one.score > 1e-4}
    assert shares == pytest.approx({item: count / steps.total() for item, count in steps.items()}, abs=1e-5)


def shop_session(chance):
    """Order means nothing: a visitor roams one shelf, and a third of the views are repeats."""
    shelf, items = chance.randrange(40), []
    for _ in range(chance.randint(3, 8)):
        items.append(chance.choice(items) if items and chance.random() < 0.4 else f"{shelf}-{chance.randrange(30)}")
    return items


def link_session(chance):
    """Only the last two pages matter."""
    pages = [chance.randrange(60), chance.randrange(60)]
    for _ in range(6):
        pages.append((pages[-1] * 7 + 1 + pages[-2] % 2) % 60)
    return list(map(str, pages))


@pytest.mark.parametrize(
    ("session", "better", "worse"), [(shop_session, "knn", "markov"), (link_session, "markov", "knn")]
)
def test_the_blend_learns_what_counts_in_the_data(recommender, session, better, worse):
    chance = random.Random(0)
    scores = recommender.evaluate_next(NextOptions(top=5), table([session(chance) for _ in range(1500)]))
    ranks = {score.method: score.value for score in scores if score.measure == "MRR@5"}
    assert ranks["blend"] > ranks[better] + 0.03 > ranks[worse] + 0.03


def test_the_gradients_are_those_of_the_loss():
    chance = np.random.default_rng(0)
    weights = blend.Blend(*(chance.normal(size=part.shape) / 4 for part in blend.Blend.prior()))
    lesson = blend._Lesson(
        chance.normal(size=(len(blend.PRIOR), 6)), np.array([0, 0, 0, 1, 1, 1]), np.array([1, 5]), np.zeros(6)
    )

    def loss():
        return -np.log(blend.softmax(weights.forward(lesson.given)[0], lesson.cases)[lesson.right]).sum()

    for part, gradient in zip(weights, blend._gradients(weights, lesson), strict=True):
        before, nudge = loss(), chance.normal(size=part.shape) * 1e-7
        part += nudge
        assert loss() - before == pytest.approx((gradient * nudge).sum() * blend._BATCH_CASES, rel=1e-3)


@pytest.mark.parametrize(
    "rows",
    [
        "session,item,time\n1,b,2027-01-01 10:01\n2,a,2027-01-02 09:00\n1,a,2027-01-01 10:00\n2,b,2027-01-02 09:01",
        "session,item,time\n1,b,1800000001000000000\n1,a,1800000000000000000",
        "Session;Item;Time\n1;b;10\n1;a;9",
        "user,item,time\nu,a,1800000000\nu,b,1800000060\nu,a,1800000120\nu,c,1800090000",
        "session,user,item\n1,u,a\n1,u,b\n1,u,a\n1,v,c",
    ],
)
def test_views_are_put_in_order_and_sessions(cli, tmp_path, recommender, rows):
    (path := tmp_path / "views.csv").write_text(rows)
    cli("next", "train", path)
    assert predicted(recommender, ["a"], method="markov", top=1) == pytest.approx({"b": 1}, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"item": ["a", None]}, "line 2 of the views has no item"),
        ({"dwell": ["1", "long"]}, "line 2 of the views has a dwell"),
        ({"time": ["01/02/2027", "02/03/2027"]}, "day first or month first"),
        ({"save": ["maybe", "1"]}, "neither 1 nor 0"),
    ],
)
def test_faults_in_a_table_are_named(recommender, change, cause):
    with pytest.raises(BadInputError, match=cause):
        recommender.train_next(pl.DataFrame({"session": ["1", "1"], "item": ["a", "b"], **change}))
    with pytest.raises(NotFoundError, match="next train"):
        predicted(recommender, ["a"], source="file")


def test_predict_answers_a_line_with_a_line(cli, recommender):
    recommender.train_next(table([["1", "茶"], ["1", "茶"], ["茶", "007"]]))
    output = cli("next", "predict", "--top", 1, stdin='\ufeff[1]\r\n\r\n["1", "茶"]').stdout
    assert list(map(json.loads, output.splitlines())) == [["茶"], ["007"]]
    assert "line 2 of standard input" in cli("next", "predict", stdin="[]\n{}\n", status=2).stderr
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([AISLEMAP, "next", "predict", "--top", "1", "--explain"], **pipes) as process:
        print('["1"]', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())[0]["why"] == "100% of the steps from 1 lead here"


@pytest.mark.parametrize(("sessions", "best"), [(["ab", "ac"], "a"), (["aba", "ac"], "z")])
def test_fixed_weights_expect_a_repeat_only_if_the_views_had_one(recommender, sessions, best):
    recommender.train_next(table(sessions))
    assert list(predicted(recommender, ["z"], top=1)) == [best]


def test_anonymous_visitors_are_not_one_subscriber():
    history = table_history(table("abcd", ["NA", "null", "7.0", None]), lambda: PSEUDONYMS)
    assert history["subscriber"].to_list() == [None, None, PSEUDONYMS.of("7"), None]


@pytest.mark.parametrize(("items", "read"), [(["10.0", "11.0"], ["10", "11"]), (["2.0", "2.1"], ["2.0", "2.1"])])
def test_ids_that_pandas_wrote_as_floats(items, read):
    assert table_history(table([items]), lambda: PSEUDONYMS)["item"].to_list() == read


def test_training_on_nothing_is_refused(cli):
    assert "give a FILE" in cli("next", "train", status=2).stderr
