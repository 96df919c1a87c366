import gzip
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError
from aislemap.ports.recommender import RuleOptions
from recommender_svc.rules import associations, mining
from recommender_svc.rules.baskets import from_lines

LINES = st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=7).map(" ".join), max_size=90)


def every_subset(line):
    items = sorted(set(line.split()))
    return [subset for size in range(1, len(items) + 1) for subset in combinations(items, size)]


def counted(lines, min_count):
    counts = Counter(subset for line in lines for subset in every_subset(line))
    return {subset: count for subset, count in counts.items() if count >= min_count}


@pytest.mark.parametrize("words_a_pair", [0, 10**9], ids=["sparse", "dense"])
@given(lines=LINES, min_count=st.integers(1, 12), max_size=st.integers(0, 4), step=st.sampled_from([3, 1 << 20]))
def test_itemsets_are_those_of_counting_every_subset(words_a_pair, lines, min_count, max_size, step):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_WORDS_A_PAIR": words_a_pair, "_STEP_WORDS": step, "_STEP_PAIRS": step}.items():
            patch.setattr(mining, name, value)
        found = associations.itemsets(from_lines(lines), RuleOptions(min_count, max_size=max_size))
    expected = {items: n for items, n in counted(lines, min_count).items() if len(items) <= (max_size or 9)}
    assert sorted((one.items, one.count) for one in found) == sorted(expected.items())
    assert found == sorted(found, key=lambda one: (len(one.items), -one.count))
    best = associations.itemsets(from_lines(lines), RuleOptions(min_count, max_size=max_size, top=5))
    assert [one.count for one in best] == sorted(expected.values(), reverse=True)[:5]


@given(st.lists(st.text("01ab-茶 \t\r", max_size=30).map(lambda line: line.lstrip("\t")), max_size=8))
def test_items_of_any_length_and_script_are_read_alike(lines):
    baskets, expected = from_lines(lines), [set(line.split()) for line in lines if line.split()]
    held = [{baskets.names[item] for item in baskets.items[baskets.baskets == n]} for n in range(baskets.size)]
    assert held == expected


@given(lines=LINES, owners=st.lists(st.integers(0, 5), min_size=90, max_size=90))
def test_a_set_needs_a_crowd_of_owners_who_hold_it_in_one_basket(lines, owners):
    lines = [line for line in lines if line]
    baskets = from_lines(lines)._replace(owners=np.array(owners[: len(lines)], int), crowd=3)
    held = {(owner, subset) for owner, line in zip(owners, lines, strict=False) for subset in every_subset(line)}
    holders = Counter(subset for _, subset in held)
    expected = {items: count for items, count in counted(lines, 1).items() if holders[items] >= 3}
    assert {one.items: one.count for one in associations.itemsets(baskets, RuleOptions(1))} == expected


@pytest.mark.filterwarnings("ignore:invalid value")
def test_rules_agree_with_mlxtend(recommender):
    import pandas as pd
    from mlxtend.frequent_patterns import apriori, association_rules

    chance = random.Random(1)
    baskets = [{"x"} | {item for item in "abcdefg" if chance.random() < 0.6} for _ in range(300)]
    table = pd.DataFrame([{item: item in basket for item in "abcdefgx"} for basket in baskets])
    theirs = association_rules(apriori(table, 0.1, use_colnames=True), min_threshold=0.5511)
    options = RuleOptions(min_support=0.1, min_confidence=0.5511, max_consequent=8)
    ours = recommender.rules(options, [" ".join(basket) for basket in baskets])
    measures = {(frozenset(r.antecedent), frozenset(r.consequent)): (r.support, r.confidence, r.lift) for r in ours}
    assert len(ours) == len(theirs) > 100
    for rule in theirs.itertuples():
        assert measures[rule.antecedents, rule.consequents] == pytest.approx((rule.support, rule.confidence, rule.lift))


def test_the_papers_milk_bread_and_butter(recommender):
    baskets = ["milk bread butter"] * 9 + ["milk bread"] + ["tea"] * 10
    [rule] = [one for one in recommender.rules(RuleOptions(2), baskets) if one.antecedent == ("bread", "milk")]
    assert (rule.consequent, rule.count, rule.support, rule.confidence, rule.lift) == (("butter",), 9, 0.45, 0.9, 2)
    assert rule.why.startswith("90% of")


def test_an_explosion_is_refused_with_a_count_that_works(recommender):
    baskets = [" ".join(map(str, range(60)))] * 5 + ["1 2 3"] * 20
    with pytest.raises(LimitError, match="--min-count 6,"):
        recommender.itemsets(RuleOptions(2), baskets)
    assert len(recommender.itemsets(RuleOptions(6), baskets)) == 7
    assert len(recommender.itemsets(RuleOptions(), baskets)) == 7
    assert len(recommender.itemsets(RuleOptions(2, max_size=2), baskets)) == 60 + 60 * 59 // 2


def test_evaluation_finds_that_rules_beat_popularity(recommender):
    baskets = [f"a{n % 30} b{n % 30}" for n in range(600)]
    scores = {(s.method, s.measure): s.value for s in recommender.evaluate_rules(RuleOptions(2), baskets)}
    assert scores["confidence", "MRR@10"] == 1
    assert scores["popular", "HR@10"] < 0.4
    with pytest.raises(BadInputError, match="too few"):
        recommender.evaluate_rules(RuleOptions(), ["a"])


def test_the_command_reads_files_as_people_save_them(cli, tmp_path):
    (path := tmp_path / "baskets.gz").write_bytes(gzip.compress("\ufeff10 9 9 \r\n\r\n9\t10  茶\r\n茶".encode()))
    assert cli("rules", path, "--min-count", 2, "--itemsets").stdout == "items\tcount\n茶\t2\n9\t2\n10\t2\n9 10\t2\n"
    assert cli("rules", path, "--min-count", 2).stdout.splitlines()[:2] == [
        "antecedent\tconsequent\tcount\tsupport\tconfidence\tlift",
        "10\t9\t2\t0.666667\t1\t1.5",
    ]


def test_an_item_may_hold_a_comma(cli, tmp_path):
    (path := tmp_path / "baskets").write_text("milk_1,5l tea\nmilk_1,5l\n")
    assert cli("rules", path, "--min-count", 2, "--itemsets").stdout == "items\tcount\nmilk_1,5l\t2\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\nb,c\n", "commas"),
        (b"a, b\nb, a\n", "commas"),
        (b"a\0", "utf-8"),
        (b"whole milk,bread\nbread,tea\n", "commas"),
        (b"T1\ta b\nT2\ta c\nT3\tb c", "own ID"),
    ],
)
def test_the_command_names_what_is_wrong_with_a_file(cli, tmp_path, content, cause):
    (path := tmp_path / "baskets").write_bytes(content)
    assert cause in cli("rules", path, "--min-count", 1, status=2).stderr
