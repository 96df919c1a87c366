import json
import math
import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, NotFoundError, StateError
from aislemap.ports.recommender import SearchOptions, Stored
from recommender_svc.search import ranking
from recommender_svc.search.index import K1, B, Documents, Index, IndexBuilder

TEXTS = st.lists(st.sampled_from([f"w{n}" for n in range(8)]), max_size=6).map(" ".join)


def documents(**texts):
    return [pl.DataFrame({"id": list(texts), "text": list(texts.values())})]


def found(recommender, query, **options):
    return [answer.id for answer in recommender.search([query], SearchOptions(**options))[0]]


def built(texts, old=None):
    builder, blanks = IndexBuilder(old), [""] * len(texts)
    builder.add(Documents(list(texts), blanks, list(texts.values()), blanks))
    return Index(builder.finish({}))


def test_the_papers_table_1(recommender):
    counts = {
        "NDoc1": (14, 21, 33, 0, 0, 0),
        "NDoc2": (0, 11, 15, 0, 0, 22),
        "NDoc3": (8, 0, 0, 14, 15, 17),
        "NDoc4": (0, 8, 9, 12, 0, 15),
    }
    recommender.index(
        documents(**{name: "".join(f"w{w} " * n for w, n in enumerate(row, 1)) for name, row in counts.items()})
    )
    [answers] = recommender.search(["w4 wq2"], SearchOptions(method="vsm"))
    assert [(answer.id, round(answer.score, 3)) for answer in answers] == [("NDoc4", 0.686), ("NDoc3", 0.444)]


@given(texts=st.lists(TEXTS, min_size=1, max_size=120), query=TEXTS, top=st.integers(1, 4))
def test_bm25_gives_the_scores_of_the_formula(texts, query, top):
    split = [text.split() for text in texts]
    mean = sum(map(len, split)) / len(split)

    def weight(word, words):
        holding, count = sum(word in other for other in split), words.count(word)
        idf = math.log(1 + (len(split) - holding + 0.5) / (holding + 0.5))
        return idf * count / (count + K1 * (1 - B + B * len(words) / mean)) if count else 0

    scores = [sum(weight(word, words) for word in query.split()) for words in split]
    searcher = ranking.Searcher(built({str(n): text for n, text in enumerate(texts)}))
    answers, again = searcher.search([query, query], top, "bm25")
    assert answers == again
    assert [one.score for one in answers] == pytest.approx(sorted(filter(None, scores), reverse=True)[:top], 1e-4)
    assert [one.score for one in answers] == pytest.approx([scores[int(one.id)] for one in answers], 1e-4)


def test_the_best_few_are_the_start_of_the_whole_ranking_and_ties_go_to_the_first():
    chance, words = random.Random(0), [f"w{n}" for n in range(300)]
    texts = [
        " ".join(chance.choices(words, [1 / (n + 1) for n in range(300)], k=chance.randint(2, 12))) for _ in range(1000)
    ]
    searcher = ranking.Searcher(built({str(n): text for n, text in enumerate(texts)}))
    queries = [" ".join(text.split()[:4]) for text in texts[:50]]
    whole = searcher.search(queries, 2000, "bm25")
    assert all(found == sorted(found, key=lambda one: (-one.score, int(one.id))) for found in whole)
    assert searcher.search(queries, 5, "bm25") == [found[:5] for found in whole]


@given(first=st.dictionaries(st.sampled_from("abcdef"), TEXTS), then=st.dictionaries(st.sampled_from("defgh"), TEXTS))
def test_an_updated_index_is_like_a_fresh_one(first, then):
    def scores(index):
        return {one.id: one.score for one in ranking.Searcher(index).search(["w1 w2 w3"], 10, "bm25")[0]}

    assert scores(built(then, built(first))) == pytest.approx(scores(built(first | then)))


def test_neighbouring_words_of_the_query_count_more_where_they_stand_close(recommender):
    recommender.index(documents(apart="red one two three wine", reversed="one two three wine red", gone="red wine"))
    recommender.index(documents(together="one two three red wine"))
    recommender.unindex(["gone"])
    assert found(recommender, "red wine") == ["together", "reversed", "apart"]
    assert found(recommender, "red wine", method="bm25") == ["apart", "reversed", "together"]


def test_feedback_lifts_what_resembles_the_best(recommender):
    recommender.index(
        documents(best="jaguar cat jungle prey", car="jaguar engine wheel road", like="jaguar jungle prey hunt")
    )
    assert found(recommender, "jaguar cat", method="bm25") == ["best", "car", "like"]
    [answers] = recommender.search(["jaguar cats"], SearchOptions())
    assert [answer.id for answer in answers] == ["best", "like", "car"]
    assert [answer.why for answer in answers[:2]] == [
        "matches jaguar, cats",
        "matches jaguar; resembles the best results",
    ]


def test_chinese_and_english(recommender):
    recommender.index(documents(phone="华为智能手机 Mate60", tea="西湖龙井茶叶", shoes="Running shoes", empty=None))
    assert found(recommender, "手機") == found(recommender, "ＭＡＴＥ60") == ["phone"]
    assert found(recommender, "龙井") == ["tea"]
    assert found(recommender, "the shoe runs") == ["shoes"]
    assert found(recommender, "the") == found(recommender, "") == []


def test_the_index_updates_and_withholds(recommender):
    assert recommender.index(documents(a="red", b="blue")) == Stored(2, added=2)
    assert recommender.index(documents(b="red", c="green")) == Stored(3, added=1, replaced=1)
    assert found(recommender, "red") == ["a", "b"]
    pills = pl.DataFrame({"id": ["a"], "title": ["red pills"], "category": ["Medicine > Painkillers"]})
    assert recommender.index([pills]) == Stored(2, removed=1, withheld=1)
    assert recommender.unindex(["c", "z"]) == Stored(1, removed=1)
    assert found(recommender, "red green blue") == ["b"]
    assert recommender.index(documents(z="red"), replace=True).total == 1


def test_faults_are_named_and_lose_nothing(recommender, home):
    with pytest.raises(NotFoundError, match="no index named 'other'"):
        found(recommender, "red", index="other")
    recommender.index(documents(a="red"))
    with pytest.raises(BadInputError, match="has no id"):
        recommender.index([*documents(b="red"), pl.DataFrame({"id": ["c", None], "text": ["x", "y"]})], replace=True)
    for name in ("../up", "catalog"):
        with pytest.raises(BadInputError, match="name"):
            recommender.index(documents(a="red"), name)
    assert found(recommender, "red") == ["a"]
    recommender.index(documents(a="red"), "cut")
    [path] = home.glob("published/recommender/search/cut/*/model")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(StateError, match="damaged"):
        found(recommender, "red", index="cut")


def test_the_commands(cli, tmp_path):
    rows = [{"id": 7, "title": "Red kettle", "text": "steel"}, {"id": "08", "title": "Teapot", "text": "not a kettle"}]
    (path := tmp_path / "docs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("search", "index", path)
    queries = '{"id": 1, "text": "kettles"}\n{"id": "q2", "text": "teapot"}\n'
    output = cli("search", "query", "--top", 1, stdin=queries).stdout
    assert [line.split("\t")[:3] for line in output.splitlines()] == [
        ["query", "rank", "id"],
        ["1", "1", "7"],
        ["q2", "1", "08"],
    ]
    assert output.startswith("query\trank\tid\tscore\n")
    assert cli("search", "query", "--top", 1, stdin="\ufeffID;Text\r\n1;kettles\r\nq2;teapot\r\n").stdout == output
    assert "standard input lacks the column" in cli("search", "query", stdin='{"id": 1}\n', status=2).stderr
    (tmp_path / "queries").write_text(queries)
    (tmp_path / "judged").write_text("query\tdoc\trel\n1\t08\t1\nq2\t08\t1\n")
    scores = cli("search", "evaluate", tmp_path / "queries", tmp_path / "judged").stdout
    assert f"bm25\tnDCG@10\t{(1 / math.log2(3) + 1) / 2:.4f}\t2" in scores


@pytest.mark.parametrize("method", ["feedback", "bm25", "vsm"])
def test_a_chinese_word_is_found_inside_longer_ones(recommender, method):
    recommender.index(documents(sport="运动鞋", leather="皮鞋", tea="绿茶", snow="snowshoe"))
    [answers] = recommender.search(["鞋"], SearchOptions(method=method))
    assert {answer.id: answer.why.partition(";")[0] for answer in answers} == {
        "sport": "matches 运动鞋",
        "leather": "matches 皮鞋",
    }
    assert found(recommender, "帽", method=method) == found(recommender, "shoe", method=method) == []
