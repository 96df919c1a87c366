"""All four parts on aislemap's own catalogue, events and profiles, and the privacy rules that bind them there."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from aislemap.errors import NotFoundError
from aislemap.ports.profile import LiveAction
from aislemap.ports.recommender import CommonPath, MatchOptions, NextOptions, RuleOptions, SearchOptions
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from aislemap_app.wiring.interests import open_profiles
from aislemap_app.wiring.profile import open_privacy
from aislemap_app.wiring.recommender import open_recommender

PHONES, CASES = "Electronics > Phones", "Electronics > Cases"


def ids(answers):
    return [answer.id for answer in answers]


def following(recommender, *session, **options):
    return {answer.id: answer.why for answer in recommender.predict_next([session], NextOptions(**options))[0]}


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.glob("published/recommender/*/*/*/*"))


def test_search_follows_the_catalogue_and_the_subscriber(shop, recommender):
    [plain] = recommender.search(["red"], SearchOptions())
    assert sorted(ids(plain)) == ["shop:c1", "shop:p1", "shop:t1"]  # not the pills
    first = recommender.search(["red"], SearchOptions(subscriber="tea0"))[0][0]
    assert (first.id, first.why) == ("shop:t1", "matches red; interest in Food > Tea")
    assert recommender.search(["red"], SearchOptions(subscriber="phone0"))[0][0].id != "shop:t1"
    assert recommender.search(["red"], SearchOptions(subscriber="unknown")) == [plain]
    shop.stock([("k2", "Home > Kettles", "Copper kettle", "Bolt", "60")])
    assert list(map(ids, recommender.search(["copper", "手机"], SearchOptions()))) == [["shop:k2"], ["shop:p2"]]


def test_rules_and_paths_rest_on_ten_subscribers(shop, recommender):
    for by in ("session", "subscriber"):
        rules = recommender.rules(RuleOptions(1, by=by))
        assert {(rule.antecedent, rule.consequent, rule.count) for rule in rules} == {
            ((PHONES,), (CASES,), 10),
            ((CASES,), (PHONES,), 10),
        }
    assert [one.items for one in recommender.itemsets(RuleOptions(depth=1))] == [("Electronics",)]
    assert recommender.common_paths() == [CommonPath((PHONES, CASES), 10, 10, 1)]
    shop.browse([("tea9", "t1 k1")])
    assert recommender.common_paths("items")[0] == CommonPath(("shop:t1", "shop:k1"), 28, 10, 1)
    assert recommender.common_paths()[0].count == recommender.rules(RuleOptions(of="items"))[-1].count == 28


def test_only_the_latest_events_are_read_and_new_ones_are_taken_in(shop, recommender, monkeypatch):
    assert "shop:k1" not in following(recommender, "shop:t1")
    shop.browse([(f"tea{n}", "t1 k1") for n in range(12)])
    assert "shop:k1" in following(recommender, "shop:t1")
    monkeypatch.setenv("AISLEMAP_RECOMMENDER_MAX_EVENTS", "22")
    assert [one.count for one in open_recommender(Settings()).itemsets(RuleOptions())] == [11, 11, 11]


def test_a_rare_step_is_shown_only_to_who_took_it(shop, recommender):
    assert next(iter(following(recommender, "shop:p1").items())) == (
        "shop:c1",
        "100% of the steps from shop:p1 lead here",
    )
    assert next(iter(following(recommender, "shop:t1", subscriber="tea0"))) == "shop:k1"
    shop.browse([("like_them", "t1")])
    for method in ("blend", "markov", "knn", "popular", "paper"):
        assert "shop:k1" not in following(recommender, "shop:t1", method=method, subscriber="like_them")
    assert next(iter(following(recommender, PHONES, source="categories"))) == CASES


def test_impressions_and_sensitive_events_reach_no_model(shop, recommender, home):
    shop.browse([(f"phone{n}", "p1 m1") for n in range(10)])
    shop.browse([(f"phone{n}", "p1 p3") for n in range(10)], kind="list")
    assert set(following(recommender, "shop:m1", "shop:p1", subscriber="phone0")) == {"shop:p1", "shop:c1"}
    assert "shop:m1" not in ids(recommender.match("", MatchOptions(), ["red"]))
    assert b"shop:m1" not in stored_bytes(home)
    (home / "sensitive.toml").write_text('[topics.secret]\nnames = "cases"')
    assert set(following(open_recommender(shop.settings), "shop:p1")) == {"shop:p1"}


def test_live_pages_have_steps_and_an_index(settings, shop, recommender):
    start = datetime.now(UTC) - timedelta(hours=1)
    visits = [(f"s{n}", at, page) for n in range(10) for at, page in enumerate(["help/returns", "help/contact"])]
    actions = [
        LiveAction("view", start + timedelta(minutes=at), session=session, consented=True, page=page)
        for session, at, page in [*visits, ("s0", 5, "help/secret")]
    ]
    assert open_profiles(settings).collect(actions).stored == 21
    assert next(iter(following(recommender, "help/returns", source="pages"))) == "help/contact"
    assert ids(recommender.search(["help"], SearchOptions("pages"))[0]) == ["help/contact", "help/returns"]


def test_matching_leaves_out_what_was_viewed(shop, recommender):
    answers = recommender.match("phone0", MatchOptions())
    assert sorted(ids(answers)) == ["shop:c2", "shop:p2", "shop:p3"]
    assert answers[0].why.startswith("category fits the interest in Electronics > ")
    assert ids(recommender.match("phone0", MatchOptions(), ["brand=acme", "price=100.."])) == ["shop:p3"]
    assert recommender.match_audience("shop:p2", "phones", MatchOptions()).why == [
        f"interests fit its category, {PHONES}"
    ]
    assert recommender.match_audience("shop:p1", "phones", MatchOptions()).why == []
    recommender.digest(["phone0"], MatchOptions(top=1))
    shop.stock([("p4", PHONES, "Black phone", "Acme", "700")])
    assert ids(recommender.digest(["phone0"], MatchOptions())[0].answers) == ["shop:p4"]


def test_erasure_hides_at_once_and_purge_removes_the_bytes(settings, shop, recommender, home):
    views = pl.DataFrame(
        {"session": list("1122"), "user": ["phone0", "phone0", "x", "x"], "item": ["a", "mine", "a", "b"]}
    )
    recommender.train_next(views)
    recommender.feedback("phone0", "shop:p2", None)
    recommender.feedback("phone1", "shop:p2", None)
    assert ids(recommender.held_about("phone0")) == ["shop:p2", "a", "mine"]
    assert recommender.common_paths()
    assert "shop:c1" in following(recommender, "shop:p1", source="items")
    pseudonym = shop.pseudonyms.of("phone0").encode()
    assert pseudonym in stored_bytes(home)
    assert b"phone0" not in stored_bytes(home)

    open_privacy(settings).erase("phone0")
    assert recommender.rules(RuleOptions()) == recommender.held_about("phone0") == []
    assert following(recommender, "shop:p1", source="items", subscriber="phone0") == {}
    assert set(following(recommender, "a")) == {"a", "b"}
    with pytest.raises(NotFoundError):
        recommender.match("phone0", MatchOptions())

    open_privacy(settings).purge()
    assert pseudonym not in stored_bytes(home)
    assert b"mine" not in stored_bytes(home)
    assert not open_database(settings).rows("SELECT 1 FROM recommender_seen WHERE subscriber = ?", pseudonym.decode())
    assert ids(recommender.held_about("phone1")) == ["shop:p2"]
    assert recommender.train_next(views).withheld == 2


def test_purge_drops_what_is_past_retention(recommender):
    recommender.train_next(pl.DataFrame({"session": ["1", "1"], "item": ["a", "b"]}))
    assert recommender.purge(datetime.now(UTC) - timedelta(days=1)) == 0
    assert recommender.purge(datetime.now(UTC) + timedelta(days=1)) == 2
    with pytest.raises(NotFoundError):
        following(recommender, "a", source="file")


def test_reads_about_a_subscriber_are_audited(settings, shop, recommender):
    following(recommender, "shop:p1", subscriber="phone3")
    recommender.search(["red"], SearchOptions(subscriber="phone4"))
    assert next(open_privacy(settings).audit(subscriber="phone3")).action == "next step"
    assert next(open_privacy(settings).audit(subscriber="phone4")).action.startswith("profile")


def test_an_empty_home_says_what_to_do(cli):
    assert "search index" in cli("search", "query", "red", status=2).stderr
    assert "next train" in cli("next", "predict", stdin="[]", status=2).stderr
    assert "10 subscribers" in cli("rules").stderr
    assert cli("next", "paths").stdout == "path\tcount\tsubscribers\tshare\n"
    assert "too few" in cli("next", "evaluate", status=2).stderr
