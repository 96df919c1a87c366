"""Mapping and merging across languages, and what happens when the matcher is unsure."""

import pytest

from aislemap.ports.taxonomy import Rebuild, StorePath
from aislemap.settings import read_toml
from taxonomy_svc.matching.glossary import GLOSSARY_FILE, Glossary, gloss
from taxonomy_svc.names import plain

SHOP = {
    "Electronics > Audio > Speakers": "数码 > 影音 > 音箱",
    "Electronics > Audio > Headphones": "数码 > 影音 > 耳机",
    "Electronics > Phones > Cases": "数码 > 手机通讯 > 保护壳",
    "Electronics > Phones > Chargers": "数码 > 手机通讯 > 充电器",
    "Outdoors > Camping > Tents": "户外 > 露营 > 帐篷",
    "Outdoors > Camping > Sleeping bags": "户外 > 露营 > 睡袋",
    "Apparel > Clothing > Pants": "服装 > 衣服 > 裤子",
    "Apparel > Clothing > Dresses": "服装 > 衣服 > 连衣裙",
    "Apparel > Accessories > Leis": None,
    "Home > Furniture > Futons": None,
    "Home > Furniture > Desks": "家居 > 家具 > 书桌",
}
TREE = sorted({" > ".join(path.split(" > ")[:depth]) for path in SHOP for depth in (1, 2, 3)})


def labelled(taxonomy, store, categories):
    return [each.label for each in taxonomy.add_paths([StorePath(store, category, 1) for category in categories])]


def test_a_chinese_store_meets_its_english_twins_and_adds_what_is_new(taxonomy):
    labelled(taxonomy, "amazon", SHOP)
    expected = {chinese: english for english, chinese in SHOP.items() if chinese}
    expected["宠物 > 猫咪 > 猫粮"] = "宠物 > 猫咪 > 猫粮"
    assert dict(zip(expected, labelled(taxonomy, "jd", expected), strict=True)) == expected


def test_other_languages_kinds_and_others(taxonomy):
    expected = {
        "Audio > Home Audio y Bocinas > Bocinas": "Electronics > Audio > Speakers",
        "Thiết Bị Âm Thanh > Tai nghe": "Electronics > Audio > Headphones",
        "เสื้อผ้าผู้หญิง > กางเกงขายาว": "Apparel > Clothing > Pants",
        "Women Clothing > Skinny Jeans": "Apparel > Clothing > Pants",
        "Muebles > Otros": "Home > Furniture",
        "户外 > 露营 > 其他": "Outdoors > Camping",
    }
    assert {match.source: match.candidates[0].target for match in taxonomy.map_paths(list(expected), TREE)} == expected


def test_an_unsure_path_takes_a_label_that_holds_it(taxonomy):
    path = "Elektronik > Audio > Zubrix"
    [match] = taxonomy.map_paths([path], TREE, top=3)
    assert (match.candidates[0].target, match.confident) == ("Electronics > Audio", False)
    taxonomy.rebuild(Rebuild(standard=tuple(TREE), fixed=True))
    assert labelled(taxonomy, "otto", [path]) == ["Electronics > Audio"]


@pytest.mark.parametrize(
    ("name", "stem", "broader"),
    [("女士牛仔裤", "jean", "pant"), ("Zapatillas", "sneaker", "shoe"), ("เสื้อยืดผู้ชาย", "shirt", "top")],
)
def test_a_name_is_glossed_in_english(name, stem, broader):
    found = gloss(plain(name))
    assert stem in found.shares and broader in found.broader


def test_every_phrase_of_the_glossary_can_be_found():
    glossary = read_toml(GLOSSARY_FILE, Glossary)
    lost = [
        phrase
        for english, phrases in glossary.translations.items()
        for phrase in phrases.split(", ")
        if not gloss(plain(phrase)).shares.keys() & gloss(english).hints
    ]
    assert lost == []
