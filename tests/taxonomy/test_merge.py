"""Merging and mapping with the default model, which is downloaded on first use."""

import pytest

from aislemap.ports.taxonomy import Rebuild, StorePath
from aislemap.privacy.sensitive import Sensitivity

TABLE_2 = {
    "jd": "手机→手机通讯→手机",
    "amazon": "电子→手机通讯→手机",
    "suning": "手机&数码→手机通讯→手机",
    "gome": "手机→手机通讯→手机",
}
PHONE = "手机数码 > 手机通讯 > 手机"
TABLE_3 = [
    PHONE,
    "手机数码 > 手机通讯 > 对讲机",
    "手机数码 > 手机配件 > 移动电源",
    "手机数码 > 手机配件 > 蓝牙耳机",
    "电脑 > 电脑整机 > 笔记本",
    "电脑 > 电脑整机 > 台式主机",
    "电脑 > 办公设备 > 打印机",
]
SHOP = [*TABLE_3, "家用电器 > 大家电 > 冰箱", "家用电器 > 大家电 > 空调", "服装 > 女装 > 连衣裙", "服装 > 男装 > 衬衫"]


def labelled(taxonomy, store, *categories):
    return [each.label for each in taxonomy.add_paths([StorePath(store, category, 1) for category in categories])]


def test_the_papers_table_2_becomes_one_label(taxonomy):
    labels = taxonomy.add_paths([StorePath(*pair) for pair in TABLE_2.items()], base="gome")
    assert {(each.label_id, each.label) for each in labels} == {("001001001", "手机 > 手机通讯 > 手机")}
    assert len(taxonomy.labels()) == 3


@pytest.mark.parametrize("method", ["blend", "wmd"])
def test_the_papers_table_2_maps_and_merges_into_its_table_3(taxonomy, method):
    matches = taxonomy.map_paths(list(TABLE_2.values()), TABLE_3, method=method)
    assert {match.candidates[0].target for match in matches} == {PHONE}
    taxonomy.rebuild(Rebuild(standard=tuple(TABLE_3), method=method))
    assert {labelled(taxonomy, *pair)[0] for pair in TABLE_2.items()} == {PHONE}
    assert labelled(taxonomy, "farm", "生鲜 > 水果 > 芒果") == ["生鲜 > 水果 > 芒果"]


def test_the_same_is_merged_and_the_new_goes_under_the_right_parent(taxonomy):
    labelled(taxonomy, "gome", *SHOP)
    expected = {
        "电脑/办公 > 電腦整機 > 笔记本电脑": "电脑 > 电脑整机 > 笔记本",
        "家电 > 大 家 电 > 电冰箱": "家用电器 > 大家电 > 冰箱",
        "家电 > 大 家 电 > 洗衣机": "家用电器 > 大家电 > 洗衣机",
        "服饰 > 女装 > 当季热卖": "服装 > 女装",
        "服饰 > 女装 > 女装 > 连衣裙": "服装 > 女装 > 连衣裙",
        "生鲜 > 水果 > 芒果": "生鲜 > 水果 > 芒果",
    }
    assert dict(zip(expected, labelled(taxonomy, "jd", *expected), strict=True)) == expected
    assert {each.label for each in taxonomy.labels() if len(each.label_id) == 3} == {
        *("手机数码", "电脑", "家用电器", "服装", "生鲜")
    }


def test_a_small_catalogues_siblings_are_not_taken_for_each_other(taxonomy):
    labelled(taxonomy, "gome", "母婴 > 奶粉 > 1段奶粉", "运动 > 体育用品 > 足球", "生鲜 > 水果 > 苹果")
    found = labelled(
        taxonomy, "jd", "母婴用品 > 奶粉 > 2段奶粉", "运动户外 > 体育用品 > 排球", "生鲜食品 > 水果 > 芒果"
    )
    assert found == ["母婴 > 奶粉 > 2段奶粉", "运动 > 体育用品 > 排球", "生鲜 > 水果 > 芒果"]


def test_a_stores_own_paths_stay_apart_on_a_later_import(taxonomy):
    labelled(taxonomy, "gome", *SHOP)
    first = labelled(taxonomy, "jd", "电脑办公 > 电脑整机 > 笔记本")
    later = labelled(taxonomy, "jd", "电脑办公 > 电脑整机 > 游戏笔记本")
    own = labelled(taxonomy, "gome", "家用电器 > 大家电 > 电冰箱")
    assert first == ["电脑 > 电脑整机 > 笔记本"]
    assert later[0].startswith("电脑 > 电脑整机") and later[0].endswith("游戏笔记本")
    assert own[0].endswith("电冰箱")


@pytest.mark.parametrize("options", [{}, {"fixed": True}, {"method": "wmd"}])
def test_no_path_gains_or_loses_sensitivity(taxonomy, settings, options):
    standard = ("图书 > 人文社科 > 历史", "图书 > 人文社科 > 军事", "医药保健 > 保健茶 > 绿茶", "服装 > 女装 > 连衣裙")
    taxonomy.rebuild(Rebuild(standard=standard, **options))
    paths = [
        "图书 > 人文社科 > 政治/军事",
        "食品 > 茶 > 绿茶",
        "服装 > 女装 > 孕妇连衣裙",
        "图书 > 人文社科 > 宗教历史",
    ]
    sensitive = Sensitivity(settings).is_sensitive
    assert list(map(sensitive, labelled(taxonomy, "jd", *paths))) == list(map(sensitive, paths))
    assert list(map(sensitive, paths)) == [True, False, True, True]


def test_a_fixed_standard_gains_no_label(taxonomy):
    labelled(taxonomy, "jd", "家电 > 大家电 > 冰箱 > 对开门冰箱")
    revision = taxonomy.rebuild(Rebuild(standard=tuple(SHOP), fixed=True))
    assert [move.after.label for move in revision.moved] == ["家用电器 > 大家电 > 冰箱"]
    size = len(taxonomy.labels())
    assert labelled(taxonomy, "jd", "服饰 > 女装 > 半身裙")[0].startswith("服装 > 女装")
    assert len(taxonomy.labels()) == size


def test_item_titles_decide_where_the_name_says_little(taxonomy):
    titles = {
        SHOP[7]: ("海尔 对开门冰箱 风冷无霜", "美的 三门冰箱 无霜"),
        SHOP[8]: ("格力 变频冷暖 挂机空调", "美的 柜机空调"),
    }
    taxonomy.rebuild(Rebuild(standard=tuple(SHOP), fixed=True))
    taxonomy.add_paths([StorePath("gome", path, 2, each) for path, each in titles.items()])
    vague = [
        StorePath("jd", "家电 > 大家电 > 甲类", 2, ("容声 对开门冰箱 风冷无霜", "西门子 三门冰箱")),
        StorePath("jd", "家电 > 大家电 > 乙类", 2, ("奥克斯 变频冷暖 挂机空调", "海信 柜机空调")),
    ]
    assert [each.label for each in taxonomy.add_paths(vague)] == list(titles)


def test_english_falls_back_to_an_ancestor_and_knows_what_it_lacks(taxonomy):
    targets = [
        "Pets",
        "Automotive",
        "Sports",
        "Sports > Golf",
        "Sports > Tennis",
        "Food & Drink",
        "Food & Drink > Wine",
    ]
    sources = ["Pet Supplies > Dogs > Leashes", "Sporting Goods > Golf Clubs", "Alcohol > Wines", "Tax Law"]
    matches = taxonomy.map_paths(sources, targets, top=3)
    assert [match.candidates[0].target for match in matches[:3]] == ["Pets", "Sports > Golf", "Food & Drink > Wine"]
    assert not matches[3].confident
    for match in matches:
        scores = [each.score for each in match.candidates]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] <= 1


def test_explain_and_place(taxonomy):
    labelled(taxonomy, "gome", *SHOP)
    labelled(taxonomy, "amazon", TABLE_2["amazon"])
    found = taxonomy.explain(TABLE_2["amazon"], "amazon")
    assert (found.target, found.decision) == (PHONE, "merged")
    assert ("手机", "手机") in [(each.source_word, each.target_word) for each in found.flow]
    assert found.evidence and len(found.runners_up) == 4 and PHONE not in [each.target for each in found.runners_up]
    assert [each.label for each in taxonomy.place(["电冰箱", "printers", PHONE])] == [SHOP[7], SHOP[6], PHONE]
