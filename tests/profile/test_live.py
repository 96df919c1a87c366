from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from aislemap.errors import NotFoundError
from aislemap.ports.profile import KEYWORD, Collected, LiveAction, Rule
from aislemap_app.wiring.profile import open_privacy
from tests.profile.world import NOON, PHONES, PILLS, TEA, Event, commit, files_holding, interests, stock, weights

VIEW = LiveAction("view", NOON, session="s1", consented=True, store="jd", item_id="100001")
PAGE = LiveAction("view", NOON, session="s1", consented=True, url="https://shop.example/help", page="help")


@pytest.fixture(autouse=True)
def catalogue(settings):
    stock(settings, n100001=PHONES, n1002=TEA, n1003=PILLS, n1004=(TEA, "成人用品 > 情趣茶"))


def test_a_url_gives_its_item_and_is_not_stored(settings, profiles):
    view = replace(PAGE, url="https://item.jd.com/100001.html?token=SECRET", page="", title="A private title")
    assert profiles.collect([view]) == Collected(stored=1)
    assert weights(profiles, "session:s1") == {"001": 0.25, PHONES: 0.25}
    row = pl.concat(profiles.actions("session:s1")).row(0, named=True)
    assert (row["page"], row["label"], row["time"]) == ("jd:100001", "数码 > 手机", NOON)
    assert not any(files_holding(settings.home, text) for text in ("SECRET", "100001.html", "A private title"))


@pytest.mark.parametrize(
    ("action", "outcome"),
    [
        (PAGE, "stored"),
        (replace(VIEW, time=NOON.replace(tzinfo=None)), "stored"),
        (replace(VIEW, time=None), "incomplete"),
        (replace(VIEW, time=datetime(2099, 1, 1, tzinfo=UTC)), "incomplete"),
        (replace(VIEW, action="paste"), "incomplete"),
        (replace(VIEW, session=" "), "incomplete"),
        (replace(VIEW, item_id=""), "incomplete"),
        (replace(VIEW, action="search"), "incomplete"),
        (replace(VIEW, dwell_seconds=float("nan")), "incomplete"),
        (replace(VIEW, page="x" * 5000), "incomplete"),
        (replace(VIEW, session="\ud800"), "incomplete"),
        (replace(PAGE, url="http://[broken"), "incomplete"),
        (replace(PAGE, url="https://shop.example/logo.PNG?v=2"), "not_a_page"),
        (replace(VIEW, consented=False), "no_consent"),
        (replace(VIEW, user="stranger"), "no_consent"),
        (replace(VIEW, item_id="1003"), "sensitive"),
        (replace(VIEW, item_id="1004"), "sensitive"),
        (replace(PAGE, url="https://yao.jd.com/"), "sensitive"),
        (replace(PAGE, title="Pregnancy advice"), "sensitive"),
        (replace(PAGE, category="医药保健 > 感冒药"), "sensitive"),
        (replace(PAGE, action="search", terms="避孕套"), "sensitive"),
        (replace(PAGE, action="search", terms="order of me@example.org"), "sensitive"),
        (replace(PAGE, action="search", terms="138 0013 8000"), "sensitive"),
    ],
)
def test_each_action_ends_in_its_outcome(profiles, action, outcome):
    assert profiles.collect([action]) == Collected(**{outcome: 1})
    assert sum(batch.height for batch in profiles.actions()) == (outcome == "stored")


def test_a_shops_standard_pages_are_stored_and_outlast_a_purge(settings, profiles):
    titles = ["Payment methods", "Order confirmation", "Help & contact", "Mein Konto", "Nous contacter", "退换货政策"]
    names = ["checkout/payment", "confirmation", "help/contact", "agb", "help/faq", "terms-and-conditions"]
    pages = [
        replace(PAGE, url=f"https://shop.example/{name}", page=name, title=title, category="")
        for title, name in zip(titles, names, strict=True)
    ]
    assert profiles.collect(pages) == Collected(stored=len(pages))
    open_privacy(settings).purge()
    assert sorted(pl.concat(profiles.actions())["page"]) == sorted(names)


def test_a_page_is_still_judged_by_meaning_and_an_unknown_items_title_by_weak_hints(profiles):
    by_meaning = replace(PAGE, title="Coumadin")
    weak_hint = replace(VIEW, item_id="404404", title="ringing in ears")
    assert profiles.collect([by_meaning, weak_hint]) == Collected(sensitive=2)


def test_outcomes_add_up_whatever_arrives(profiles):
    texts = dict.fromkeys(("session", "page", "category", "terms", "title", "store", "item_id"), st.text(max_size=8))
    times = st.none() | st.just(NOON) | st.datetimes(timezones=st.just(UTC))
    kinds = st.sampled_from(["view", "search", "copy", ""])
    actions = st.builds(LiveAction, kinds, times, consented=st.just(True), dwell_seconds=st.floats(), **texts)

    @given(st.lists(actions, max_size=6))
    def check(sent):
        assert sum(astuple(profiles.collect(sent))) == len(sent)

    check()


def test_a_user_needs_a_grant_and_a_withdrawal_outranks_the_page(profiles, privacy):
    privacy.grant(["ann"], since=NOON)
    assert profiles.collect([replace(VIEW, user="ann", consented=False)]).stored == 1
    with pytest.raises(NotFoundError):
        profiles.profile("session:s1")
    privacy.withdraw(["session:s1"])
    assert profiles.collect([VIEW, replace(VIEW, user="ann")]) == Collected(no_consent=2)
    assert pl.concat(profiles.actions()).is_empty()


def test_a_repeat_only_updates_the_dwell(profiles):
    assert profiles.collect([VIEW, replace(VIEW, time=NOON + timedelta(seconds=2))]) == Collected(1, 1)
    assert pl.concat(profiles.interests())["weight"].to_list() == [0.25, 0.25]
    assert profiles.collect([replace(VIEW, dwell_seconds=75), VIEW]) == Collected(duplicate=2)
    interest = interests(profiles, "session:s1")[PHONES]
    assert (interest.views, interest.dwell_seconds, interest.weight) == (1, 75, round(1.1 / 4.1, 6))
    assert pl.concat(profiles.interests())["weight"].to_list() == [interest.weight] * 2


def test_live_actions_merge_with_history_and_a_view_in_both_counts_once(settings, profiles, audiences, privacy):
    commit(settings, [Event("ann", item="100001"), Event("ann", TEA)])
    privacy.grant(["ann"], since=NOON)
    view = replace(VIEW, user="ann")
    profiles.collect([view, replace(view, item_id="1002", action="favourite")])
    assert (weights(profiles, "ann")[PHONES], weights(profiles, "ann")[TEA]) == (0.25, round(4 / 7, 6))
    profiles.collect([replace(view, time=NOON + timedelta(hours=1))])
    assert interests(profiles, "ann")[PHONES].views == 2
    assert dict(pl.concat(profiles.interests()).select("label_id", "weight").rows()) == weights(profiles, "ann")
    audiences.save("twice", Rule(category=PHONES, min_views=2))
    assert audiences.check("twice", "ann").member


def test_search_terms_become_features(profiles):
    profiles.collect([replace(PAGE, action="search", terms=" Red  Kite ")])
    assert [astuple(one) for one in profiles.profile("session:s1").features] == [
        (KEYWORD, "red kite", 0.25, "observed")
    ]
    assert pl.concat(profiles.interests())["value"].to_list() == ["red kite"]


@pytest.mark.parametrize("page", ["https://shop.example/a", "cart?token=1", "people/ann/orders", "to/ann@example.org"])
def test_a_page_name_that_is_a_url_or_names_the_user_is_left_out(profiles, privacy, page):
    privacy.grant(["ann"], since=NOON)
    profiles.collect([replace(PAGE, user="ann", page=page)])
    assert pl.concat(profiles.actions())["page"].to_list() == [None]


def test_a_grant_reaches_no_action_from_before_it(profiles, privacy):
    privacy.grant(["ann"], since=NOON)
    view = replace(VIEW, user="ann")
    assert profiles.collect([replace(view, time=NOON - timedelta(minutes=1)), view]) == Collected(1, no_consent=1)
    privacy.withdraw(["session:s1"])
    privacy.grant(["session:s1"], renew=True)
    assert profiles.collect([VIEW, replace(VIEW, time=datetime.now(UTC))]) == Collected(1, no_consent=1)


def test_two_pages_of_one_category_are_two_views(settings, profiles):
    commit(settings, [Event("other", TEA)])
    first, second = (replace(PAGE, url=f"https://shop.example/{name}", page="", category=TEA) for name in "ab")
    assert profiles.collect([first, second, replace(first, dwell_seconds=3)]) == Collected(stored=2, duplicate=1)
    assert interests(profiles, "session:s1")[TEA].views == 2


def test_a_sloppy_category_finds_its_label_or_is_reported(profiles):
    profiles.collect([replace(VIEW, session="other", item_id="1002")])
    tags = ["tea", "DRINKS / Tea", "Drinks &gt; Tea", "Tae", "Tae", "for ann@example.org"]
    pages = [replace(PAGE, page=f"page-{at}", category=tag) for at, tag in enumerate(tags)]
    assert profiles.collect(pages) == Collected(stored=3, unknown_category=3)
    assert interests(profiles, "session:s1")[TEA].views == 3
    assert [one.category for one in profiles.unknown_categories()] == ["Tae"]


def test_an_item_that_a_page_names_is_in_the_store_of_its_url(profiles):
    profiles.collect([replace(PAGE, action="purchase", url="https://item.jd.com/", page="", item_id="100001")])
    assert weights(profiles, "session:s1")[PHONES] == 5 / 8
