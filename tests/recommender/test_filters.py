"""Items come and go, filters narrow every part's answers, and a name that means nothing is refused."""

import polars as pl
import pytest

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import ItemFilter, MatchOptions, NextOptions, RuleOptions, SearchOptions
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.recommender import open_recommender
from tests.recommender.conftest import Shop


@pytest.fixture
def shop(settings):
    """Crowds go from the red phone to each of the other harmless items."""
    shop = Shop(settings)
    shop.browse([(f"user{n}", f"p1 {item}") for n in range(10) for item in ("c1", "c2", "t1", "k1")])
    shop.browse([("ann", "p3")])
    return shop


def answers(recommender, **filters):
    """Of search, the next step and matching."""
    only = ItemFilter(**filters)
    found = [
        recommender.search(["red blue kettle"], SearchOptions(only=only))[0],
        recommender.predict_next([["shop:p1"]], NextOptions(only=only))[0],
        recommender.match("", MatchOptions(only=only), ["price=1.."]),
    ]
    return [{answer.id.removeprefix("shop:") for answer in each} & {"c1", "c2", "t1", "k1"} for each in found]


def test_removed_and_sold_out_items_leave_at_once_on_every_replica(either_database, settings, shop, recommender):
    replica = open_recommender(settings)
    assert answers(recommender) == answers(replica) == [{"c1", "c2", "t1", "k1"}] * 3
    open_labeler(settings).remove("shop", ["c1"])
    tea = {"store": "shop", "item_id": "t1", "category": "Food > Tea", "title": "Red tea", "price": "8"}
    import_items(settings, [pl.DataFrame({**tea, "availability": "out of stock"})])
    assert answers(recommender) == answers(replica) == [{"c2", "k1"}] * 3
    import_items(settings, [pl.DataFrame({**tea, "availability": "in stock"})])
    assert answers(replica) == [{"c2", "t1", "k1"}] * 3
    assert recommender.predict_next([["shop:c1"]], NextOptions())[0]  # what was removed may still have been viewed

    labeler = open_labeler(settings)
    labeler.remove("shop", pl.concat(labeler.items("shop"))["item_id"])
    assert recommender.predict_next([["shop:p1"]], NextOptions()) == [[]]


def test_filters(shop, recommender):
    for filters, expected in [
        ({"categories": ["electronics"]}, {"c1", "c2"}),
        ({"categories": ["Food > Tea", "Home"], "stores": ["shop"]}, {"t1", "k1"}),
        ({"min_price": 20, "max_price": 25}, {"c1", "c2"}),
        ({"max_price": 20, "exclude": ["shop:t1"]}, {"c1"}),
        ({"min_price": 1e6}, set()),
    ]:
        assert answers(recommender, **filters) == [expected] * 3
    [[step]] = recommender.predict_next([["shop:p1"]], NextOptions(top=1, only=ItemFilter(categories=["Home"])))
    assert step.id == "shop:k1"


def test_what_names_nothing_is_refused(shop, recommender):
    for key in ("p1", "shop:p9", "shp:p1"):
        with pytest.raises(NotFoundError, match="store:item_id, as in shop:"):
            recommender.predict_next([["shop:p1", key]], NextOptions())
    with pytest.raises(NotFoundError, match="whole path"):
        recommender.predict_next([["Phones"]], NextOptions("categories"))
    assert recommender.predict_next([["shop:t2"]], NextOptions())[0]  # in the catalogue, though nobody has viewed it
    for filters in ({"stores": ["shp"]}, {"categories": ["Tea"]}, {"exclude": ["t1"]}):
        with pytest.raises(NotFoundError):
            answers(recommender, **filters)


def test_lists_are_taken_and_one_string_is_refused(recommender):
    assert recommender.index([{"id": 1, "title": "red tea"}, {"id": 2, "title": "red kettle"}]).added == 2
    assert [one.id for one in recommender.search(["red"], SearchOptions(only=ItemFilter(exclude=["1"])))[0]] == ["2"]
    assert recommender.train_next([{"session": 1, "item": item} for item in "abc"]).views == 3
    [steps] = recommender.predict_next([["a", "new"]], NextOptions(only=ItemFilter(exclude=["b", "new"])))
    assert {step.id for step in steps} == {"a", "c"}
    [rule, *_] = recommender.rules(RuleOptions(2), [["whole milk", "bread"]] * 2 + [["whole milk"]])
    assert (rule.antecedent, rule.consequent) == (("bread",), ("whole milk",))
    for call in (
        lambda: recommender.search("red", SearchOptions()),
        lambda: recommender.predict_next(["ab"], NextOptions()),
        lambda: recommender.unindex("12"),
        lambda: recommender.rules(RuleOptions(), "a b"),
        lambda: ItemFilter(stores="jd"),
    ):
        with pytest.raises(BadInputError, match="not one string"):
            call()


def test_rules_of_orders_hold_only_what_was_bought_together(shop, recommender):
    for order, items in (("first", "p1 c1"), ("second", "t1")):
        shop.browse([(f"user{n}", items) for n in range(10)], kind="purchase", order=order)
    sets = recommender.itemsets(RuleOptions(of="items", by="order"))
    assert {(one.items, one.count) for one in sets} == {
        (("shop:c1",), 10), (("shop:p1",), 10), (("shop:t1",), 10), (("shop:c1", "shop:p1"), 10),
    }  # fmt: skip
