from datetime import UTC, datetime

import polars as pl
import pytest

from aislemap.client.recommender import RecommenderClient
from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.ports.recommender import MatchOptions, NextOptions, RuleOptions, SearchOptions, Stored
from aislemap_app.wiring.recommender import open_recommender

BASKETS = ["a b c", "a b", "b c", "a b 茶"] * 5
VIEWS = pl.DataFrame({"session": [str(n // 2) for n in range(20)], "item": list("abac") * 5})


def test_the_client_answers_as_the_embedded_recommender_does(shop, recommender, serve, cli):
    server = serve("recommender")
    client = open_recommender(server.settings)
    assert isinstance(client, RecommenderClient)
    documents = pl.DataFrame({"id": ["1", "2", "3"], "title": ["red tea", "blue tea", "gone"]})
    assert client.index([documents.head(1), documents.tail(2)]) == Stored(3, added=3)
    assert client.unindex(["3"]) == Stored(2, removed=1)
    assert client.import_records("teas", documents) == Stored(3, added=3)
    assert client.train_next(VIEWS).views == 20
    assert client.train_next(level="categories").sessions == 37
    client.feedback("tea0", "1", True, "teas")
    shop.browse([(f"tea{n}", "t2") for n in range(9)])
    judged = pl.DataFrame({"id": ["q"], "text": ["red"]}), pl.DataFrame({"query": ["q"], "doc": ["1"]})
    calls = [
        ("search", ["tea", "nothing"] * 6, SearchOptions(top=2000, method="bm25")),
        ("search", ["red"], SearchOptions("catalog", subscriber="tea0")),
        ("evaluate_search", *judged, SearchOptions()),
        ("itemsets", RuleOptions(2), BASKETS),
        ("rules", RuleOptions(2, min_confidence=0, max_consequent=2), BASKETS),
        ("rules", RuleOptions(of="items", by="subscriber")),
        ("evaluate_rules", RuleOptions(2), BASKETS),
        ("predict_next", [["a"], []], NextOptions()),
        ("predict_next", [["shop:t1"]], NextOptions("items", 3, "paper", "tea0")),
        ("common_paths", "items"),
        ("evaluate_next", NextOptions(), VIEWS),
        ("evaluate_next", NextOptions("categories")),
        ("match", "tea0", MatchOptions("teas", method="rarity")),
        ("match", "", MatchOptions(), ["price=..30"]),
        ("digest", ["phone0", "phone1"], MatchOptions(), True),
        ("evaluate_match", MatchOptions()),
        ("held_about", "tea0"),
    ]
    for name, *arguments in calls:
        assert (answer := getattr(client, name)(*arguments)) == getattr(recommender, name)(*arguments), name
        assert answer, name
    assert client.match_audience("shop:p2", "phones", MatchOptions(), 0.05).why == [
        "interests fit its category, Electronics > Phones"
    ]
    assert client.itemsets(RuleOptions(), []) == []
    assert cli("next", "predict", "--top", 1, stdin='["a"]', env=server.env).stdout == '["b"]\n'
    with pytest.raises(NotFoundError, match="no records named"):
        client.match("tea0", MatchOptions("other"))
    with pytest.raises(BadInputError, match="1 or more"):
        client.search([], SearchOptions(top=0))
    with pytest.raises(LimitError, match="--min-count"):
        client.itemsets(RuleOptions(1), [" ".join(map(str, range(50)))])
    with pytest.raises(BadInputError, match="lacks the column item"):
        client.train_next(documents)
    assert client.purge(datetime(2100, 1, 1, tzinfo=UTC)) == 21
    assert "tea0" not in str(server.log)
