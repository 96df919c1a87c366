import io
import json
import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, ConflictError, LimitError, NotFoundError, RefusedError
from aislemap.ports.profile import LiveAction, Rule
from aislemap.privacy.pseudonyms import load_pseudonyms
from tests.profile.world import CASES, KITES, NOON, PHONES, PILLS, TEA, Event, commit, crowd, interests


def exported(audiences, name, recipient="dsp", file_format="csv"):
    return b"".join(audiences.export(name, recipient, file_format))


def pseudonyms(settings, prefix, numbers):
    return pl.Series([load_pseudonyms(settings).of(f"{prefix}{number}") for number in numbers])


def test_rules_agree_with_the_profiles(settings, profiles, audiences):
    draw = random.Random(1)
    people, labels = [f"s{number}" for number in range(8)], [PHONES, CASES, TEA]
    events = [Event(draw.choice(people), draw.choice(labels), -draw.randrange(9), 60 * step) for step in range(50)]
    commit(settings, [*events, Event("other")])
    profiles.declare("s0", PHONES, 0.9)
    profiles.declare("s1", "001", 0.05)
    profiles.declare("s2", CASES, 0)
    known = {person: interests(profiles, person) for person in people}

    def meets(person, rule):
        if rule.not_:
            return not meets(person, rule.not_)
        if not rule.category:
            return (all if rule.all else any)(meets(person, part) for part in rule.all or rule.any)
        views = sum(
            event.subscriber == person
            and event.label_id.startswith(rule.category)
            and event.label_id in known[person]
            and -event.days < (rule.within_days or 99)
            for event in events
        )
        interest = known[person].get(rule.category)
        enough = views >= max(rule.min_views, bool(rule.within_days))
        return bool(interest) and interest.weight >= rule.min_weight and enough

    terms = st.builds(
        Rule,
        category=st.sampled_from([*labels, "001"]),
        min_weight=st.sampled_from([0, 0.3, 0.5]),
        within_days=st.sampled_from([0, 1, 4]),
        min_views=st.integers(0, 3),
    )

    def combined(inner):
        parts = st.lists(inner, min_size=1, max_size=3).map(tuple)
        return st.builds(Rule, all=parts) | st.builds(Rule, any=parts) | st.builds(Rule, not_=inner)

    @given(st.recursive(terms, combined, max_leaves=4))
    def check(rule):
        audiences.save("trial", rule)
        assert [audiences.check("trial", one).member for one in people] == [meets(one, rule) for one in people]

    check()


def test_sizes_are_close_steady_and_hide_small_groups(settings, audiences):
    commit(settings, crowd("p", 300, Event("")) + crowd("t", 100, Event("", TEA)) + crowd("k", 9, Event("", KITES)))
    size = audiences.size(Rule(category="数码"))
    assert size.members % 10 == 0
    assert abs(size.members - 300) <= 30
    assert abs(size.population - 409) <= 30
    assert {audiences.size(Rule(category="001")) for _ in range(5)} == {size}
    assert abs(audiences.size(Rule(not_=Rule(category=PHONES))).members - 109) <= 30
    assert audiences.size(Rule(category=KITES)).members is None
    assert audiences.size(Rule(category=TEA, min_views=2)).members is None


def test_a_difference_of_sizes_does_not_tell_about_one_subscriber(settings, audiences):
    commit(settings, crowd("s", 204, Event("")) + crowd("in", 30, Event("")) + crowd("out", 30, Event("", TEA)))
    padding = pseudonyms(settings, "s", range(204))

    def estimate(members):
        audiences.save_members("probe", members)
        return audiences.size(Rule(all=(Rule(audience="probe"), Rule(category=PHONES)))).members

    base = estimate(padding)
    grew = {
        side: sum(estimate(pl.concat([padding, pseudonyms(settings, side, [one])])) > base for one in range(30))
        for side in ("in", "out")
    }
    assert grew["in"] < 30 or grew["out"] > 0


def test_exports_use_the_recipients_own_pseudonyms(settings, audiences):
    commit(settings, [*crowd("s", 100, Event("")), Event("other", TEA)])
    audiences.save("=cmd()", Rule(category=PHONES))
    sheet = pl.read_csv(exported(audiences, "=cmd()"), infer_schema=False)
    ids = sheet["id"].to_list()
    assert len(set(ids)) == 100
    assert ids == sorted(ids)
    assert set(sheet["segment"]) == {"'=cmd()"}
    assert not set(ids) & set(pseudonyms(settings, "s", range(100)))
    assert not set(ids) & set(pl.read_csv(exported(audiences, "=cmd()", "rival"))["id"])
    assert audiences.check("=cmd()", "s7", "dsp").recipient_id in ids
    assert audiences.check("=cmd()", "other", "dsp").recipient_id == ""
    table = pl.read_parquet(io.BytesIO(exported(audiences, "=cmd()", file_format="parquet")))
    assert table.rows() == [(one, "=cmd()") for one in ids]
    users = [json.loads(line)["user"] for line in exported(audiences, "=cmd()", file_format="openrtb").splitlines()]
    assert [user["id"] for user in users] == ids
    assert users[0]["data"][0]["segment"][0]["name"] == "=cmd()"


def test_under_a_hundred_are_never_exported(settings, audiences, privacy):
    commit(settings, crowd("s", 100, Event("")))
    audiences.save("phones", Rule(category=PHONES))
    privacy.withdraw(["s1"])
    with pytest.raises(RefusedError, match="fewer than 100") as refusal:
        audiences.export("phones", "dsp")
    assert "99" not in str(refusal.value)
    assert "audience export refused" in [entry.action for entry in privacy.audit()]


@pytest.mark.parametrize("second", [range(151), range(1, 150), range(149, 300)], ids=["more", "fewer", "shared"])
def test_two_exports_never_single_out_a_few(settings, audiences, second):
    commit(settings, crowd("s", 300, Event("")))
    audiences.save_members("list", pseudonyms(settings, "s", range(150)))
    exported(audiences, "list")
    audiences.save_members("list", pseudonyms(settings, "s", second))
    with pytest.raises(RefusedError, match="single out"):
        exported(audiences, "list")
    assert exported(audiences, "list", "another recipient")
    audiences.save_members("list", pseudonyms(settings, "s", range(100, 250)))
    assert exported(audiences, "list")


def test_the_same_rule_can_be_exported_as_it_grows(settings, audiences):
    commit(settings, crowd("s", 100, Event("")))
    audiences.save("phones", Rule(category=PHONES))
    exported(audiences, "phones")
    commit(settings, [Event("newcomer")])
    assert pl.read_csv(exported(audiences, "phones")).height == 101


def test_look_alikes_share_the_seeds_other_interests(settings, audiences):
    seed = crowd("seed", 40, Event("", KITES), Event("", TEA))
    commit(settings, seed + crowd("tea", 110, Event("", TEA)) + crowd("phone", 300, Event("")))
    audiences.save("seed", Rule(category=KITES))
    audiences.save("alike", Rule(look_alike="seed", size=105))
    audiences.save("both", Rule(all=(Rule(audience="alike"), Rule(category=TEA), Rule(not_=Rule(audience="seed")))))
    assert exported(audiences, "alike").count(b"\n") == exported(audiences, "both").count(b"\n") == 1 + 105
    assert not audiences.check("alike", "phone1").member
    assert sum(audiences.check("alike", f"tea{number}").member for number in range(10)) >= 5
    audiences.save_members("one", pseudonyms(settings, "seed", [0]))
    assert audiences.size(Rule(look_alike="one", size=100)).members is None


def test_saving_listing_and_deleting(settings, audiences):
    commit(settings, [Event("a")])
    audiences.save("../手机", Rule(category=PHONES))
    audiences.save("others", Rule(not_=Rule(audience="../手机")))
    assert [audience.name for audience in audiences.audiences()] == ["../手机", "others"]
    with pytest.raises(BadInputError, match="itself"):
        audiences.save("../手机", Rule(audience="others"))
    with pytest.raises(BadInputError, match="built on"):
        audiences.delete("../手机")
    with pytest.raises(BadInputError, match="pseudonyms"):
        audiences.save_members("raw", pl.Series(["13800000000"]))
    audiences.delete("others")
    with pytest.raises(NotFoundError):
        audiences.check("others", "a")


def test_nothing_is_replaced_unasked_and_a_rename_reaches_other_rules(settings, audiences):
    commit(settings, [Event("a")])
    first = audiences.save("one", Rule(category=PHONES), replaces=0)
    audiences.save("two", Rule(any=(Rule(not_=Rule(audience="one")), Rule(look_alike="one", size=5))))
    second = audiences.save("one", Rule(category="001"), replaces=first.revision)
    for stale in (0, first.revision):
        with pytest.raises(ConflictError):
            audiences.save("one", Rule(category=PHONES), replaces=stale)
    with pytest.raises(ConflictError):
        audiences.rename("one", "two")
    assert audiences.rename("one", "uno").rule == second.rule
    two, _ = audiences.audiences()
    assert two.rule == Rule(any=(Rule(not_=Rule(audience="uno")), Rule(look_alike="uno", size=5)))
    assert audiences.memberships("a") == ["uno"]


def test_rules_by_kind_and_store_cover_logs_and_live_actions(settings, profiles, audiences):
    cart, purchase = Event("", kind="cart"), Event("", kind="purchase", seconds=60)
    logged = {
        "left": [cart],
        "bought": [cart, purchase],
        "long ago": [cart._replace(days=-7)],
        "tea": [cart._replace(label_id=TEA), purchase._replace(label_id=TEA)],
        "elsewhere": [cart._replace(store="ebay"), Event("", seconds=9, store="ebay")],
        "looked": [Event(""), Event("", seconds=2), Event("", seconds=20)],
        "hidden": [cart],
        "session:paid": [cart],
    }
    commit(settings, [event._replace(subscriber=name) for name, events in logged.items() for event in events])
    commit(settings, [purchase._replace(subscriber="elsewhere", store="ebay", item="unlisted")], "waiting")
    profiles.declare("hidden", PHONES, 0)
    profiles.collect(
        [
            LiveAction("cart", NOON, session="live", consented=True, category=PHONES, store="jd"),
            LiveAction("purchase", NOON, session="paid", consented=True, page="thanks"),
        ]
    )
    in_cart = Rule(category="001", kind="cart", within_days=7)
    expected = {
        Rule(all=(in_cart, Rule(not_=Rule(kind="purchase")))): {"left", "session:live"},
        Rule(category=PHONES, kind="purchase"): {"bought"},
        Rule(kind="cart", store="JD", within_days=1): {"left", "bought", "tea", "session:paid", "session:live"},
        Rule(category=PHONES, store="ebay"): {"elsewhere"},
        Rule(store="jd", min_views=2): {"looked"},
        Rule(store="jd", min_views=3): set(),
        Rule(category=PHONES, kind="cart", min_weight=0.7): {"bought"},
    }
    for rule, members in expected.items():
        audiences.save("trial", rule)
        assert {name for name in [*logged, "session:live"] if audiences.check("trial", name).member} == members


def nested(depth):
    return Rule(not_=nested(depth - 1)) if depth else Rule(category=PHONES)


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        (Rule(), BadInputError),
        (Rule(category=PHONES, audience="x"), BadInputError),
        (Rule(category=PHONES, min_weight=2), BadInputError),
        (Rule(category=PHONES, within_days=-1), BadInputError),
        (Rule(all=(Rule(category=PHONES),), min_views=2), BadInputError),
        (Rule(kind="wish"), BadInputError),
        (Rule(store="jd", min_weight=0.5), BadInputError),
        (Rule(look_alike="x"), BadInputError),
        (Rule(category="Phoens"), NotFoundError),
        (Rule(audience="x"), NotFoundError),
        (Rule(category=PILLS), RefusedError),
        (nested(40), LimitError),
        (Rule(any=(Rule(category=PHONES),) * 2000), LimitError),
    ],
)
def test_bad_rules(settings, audiences, rule, error):
    commit(settings, [Event("a"), Event("a", PILLS)])
    with pytest.raises(error):
        audiences.size(rule)
