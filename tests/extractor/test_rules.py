import csv
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap_app.wiring.extractor import embedded_extractor
from extractor_svc.extractor import Extractor
from extractor_svc.rules import shipped_stores

STORES = shipped_stores()
EXTRACTOR = Extractor(STORES)
SHOP = """
domains = ["shop.example"]
id = '[a-z]{2}-\\d+'

[[rules]]
kind = "view"
path = '/(de|en)/p/{id}'
"""


def extracted(urls, extractor=EXTRACTOR):
    return [(store or "", ",".join(item_ids)) for store, item_ids in extractor.extract(urls).rows()]


def test_the_url_table():
    with Path(__file__).with_name("urls.tsv").open(encoding="utf-8") as file:
        expected = {row[0]: (row[1], row[2]) for row in list(csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE))[1:]}
    assert len(expected) == 158
    assert dict(zip(expected, extracted(list(expected)), strict=True)) == expected


@pytest.mark.parametrize("store", STORES.values(), ids=list(STORES))
def test_every_rule_has_examples_that_hold(store):
    assert all(rule.examples for rule in store.rules)
    examples = dict.fromkeys(store.no_item, "") | {
        url: ids for rule in store.rules for url, ids in rule.examples.items()
    }
    expected = {url: (store.name if ids else "", ids) for url, ids in examples.items()}
    assert dict(zip(examples, extracted(list(examples)), strict=True)) == expected


@pytest.mark.parametrize("store", STORES.values(), ids=list(STORES))
def test_the_canonical_url_gives_its_item_back(store):
    item_id = next(ids for rule in store.rules for ids in rule.examples.values() if ids and "," not in ids)
    assert extracted([store.item_url.format(id=item_id)]) == [(store.name, item_id)]


@pytest.mark.parametrize(
    "url",
    [
        "//item.jd.com/123456.html",
        "item.jd.com/123456.html",
        "HTTPS://ITEM.JD.COM:443/123456.html",
        "http://item.jd.com./123456.html#comment",
        "http%3A//item.jd.com/123456.html",
        "https%3a%2f%2fitem.jd.com%2f123456.html%3fa%3d1",
        "http://user:secret@item.jd.com/123456.html",
        "http://item.jd.com/123456.html?q=%2s%u624B%CA%D6%",
    ],
)
def test_spellings_of_one_url(url):
    assert extracted([url]) == [("jd", "123456")]


@pytest.mark.parametrize(
    "url",
    [
        "http://item.jd.com@evil.example/123456.html",
        "http://evil.example?item.jd.com/123456.html",
        "http://evil.example#.jd.com/123456.html",
        "http://evil.example\\.item.jd.com/123456.html",
        "http://search.jd.com/Search?ref=http%3A%2F%2Fcd.jd.com%2Fa%3Fx%3D1%26skuId%3D123456",
        "http://passport.jd.com/login?ReturnUrl=https%3A%2F%2Fitem.taobao.com%2Fitem.htm%3Fid%3D555000100001",
        "",
        "\0",
    ],
)
def test_no_item(url):
    assert extracted([url]) == [("", "")]


def test_several_ids_keep_their_order_without_repeats():
    assert extracted(["p.3.cn/prices/mgets?skuIds=J_222222,J_111111,J_222222"]) == [("jd", "222222,111111")]


def test_wrappers_nest_to_a_limit():
    urls = ["https://item.jd.com/123456.html"]
    for _ in range(5):
        urls.append("https://passport.jd.com/login?ReturnUrl=" + quote(urls[-1], safe=""))
    assert [store for store, _ in extracted(urls)] == ["jd"] * 4 + [""] * 2


@given(st.lists(st.text(st.characters() | st.sampled_from('%/?&=."\\:@#'), max_size=80), max_size=30))
def test_any_text_gets_one_row_and_leaves_its_neighbours_alone(texts):
    urls = [url for text in texts for url in (f"http://other.example/{text}", text, "item.jd.com/123456.html")]
    found = extracted(urls)
    assert found[::3] == [("", "")] * len(texts)
    assert found[2::3] == [("jd", "123456")] * len(texts)


def test_a_user_adds_a_store_with_a_file(settings, cli):
    (settings.folder("stores") / "shop.toml").write_text(SHOP)
    output = cli("extract", stdin="https://www.shop.example/de/p/Ab-12?x\r\n\nhttp://a.example/\n").stdout
    assert output == "url\tstore\titem_ids\nhttps://www.shop.example/de/p/Ab-12?x\tshop\tAb-12\nhttp://a.example/\t\t\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{id}", "", "rule 1"),
        ("shop.example", "https://shop.example", "bare domains"),
        ("shop.example", "jd.com", "both claim"),
        ("kind", "sort", "sort"),
        ("(de|en)", "(de", "not a usable pattern"),
    ],
)
def test_a_faulty_store_file_is_named(settings, old, new, message):
    (settings.folder("stores") / "shop.toml").write_text(SHOP.replace(old, new))
    with pytest.raises(BadInputError, match=message):
        extracted(["shop.example/de/p/ab-1"], embedded_extractor(settings))
