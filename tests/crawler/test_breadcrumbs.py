"""Saved product pages."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import LimitError
from aislemap.ports.crawler import Product
from crawler_svc.pages.numbers import read_number
from crawler_svc.pages.page import Page
from crawler_svc.pages.products import ProductPage
from tests.crawler.conftest import crawler_with
from tests.crawler.stores import LEAVES, STORES

HERE = "https://www.acme.test/p/steel-kettle-k200"
HEAD = f'<link rel="canonical" href="{HERE}"><h1>Bosch Steel Kettle K200, 1.7 l</h1>'
TRAIL = [("Home", "/"), ("Kitchen & Dining", "/kitchen"), ("Kettles", "/kettles"), ("Bosch Steel Kettle K200", HERE)]
PATH = "Kitchen & Dining > Kettles"


def category(html):
    return ProductPage(Page(html)).read().category


def script(value):
    return f'<script type="application/ld+json">{value if isinstance(value, str) else json.dumps(value)}</script>'


def json_ld(trail):
    crumbs = [{"position": n, "name": name, "item": url} for n, (name, url) in enumerate(trail)]
    return script({"@type": "BreadcrumbList", "itemListElement": crumbs})


def each(template, joint=""):
    return joint.join(template.format(n=n, name=name, url=url) for n, (name, url) in enumerate(TRAIL, 1))


LISTED = {"@type": ["BreadcrumbList"], "itemListElement": [[{"@id": f"#{n}"} for n in (2, 0, 3, 1)]]}
NAMED = [{"@id": f"#{n}", "position": n + 9, "item": {"@id": url, "name": name}} for n, (name, url) in enumerate(TRAIL)]
SLOPPY = json_ld(TRAIL)[35:-9].replace("}]", "},]").replace("&", "&amp;amp;")
MENU = '<ul><li><a href="/x">X</a><li><a href="/y">Y</a></ul>'
MARKUPS = {
    "json-ld": json_ld(TRAIL),
    "json-ld by reference, out of order": script({"@graph": [{"@type": "WebPage", "breadcrumb": LISTED}, *NAMED]}),
    "broken json-ld": script(f"//<![CDATA[\n{SLOPPY};\n//]]>"),
    "microdata": '<ol itemscope itemtype="http://schema.org/BreadcrumbList">'
    + each('<li itemprop="itemListElement" itemscope><a href="{url}"><meta itemprop="name" content="{name}"></a>'),
    "rdfa": '<ol typeof="schema:BreadcrumbList">'
    + each('<li typeof="schema:ListItem"><a href="{url}"><span property="schema:name">{name}</span></a>'),
    "data-vocabulary, twice": each('<b typeof="v:Breadcrumb"><a href="{url}" property="v:title">{name}</a></b>') * 2,
    "a list with menus": '<body class="has-breadcrumbs"><nav aria-label="Breadcrumb"><ol>'
    + each('<li><a href="{url}"><svg><title>arrow</title></svg>{name}</a>' + MENU),
    "text": '<div class="crumbs-bar"><div id="breadcrumbs">You are here: '
    + each('<a href="{url}">{name}</a>', " » ")
    + '</div><a href="/share">Share</a></div>',
    "no holder": each('<a class="crumb" href="{url}">{name}</a>', " / "),
    "no name": "<div>当前位置: " + each('<a href="{url}">{name}</a>', " <code>&gt;</code> ") + "</div>",
    "links that scripts follow": '<ol class="breadcrumb">' + each('<li><a href="#">{name}</a>'),
    "no links": '<p class="breadcrumb">' + each("{name}", " &gt; "),
    "words for screen readers, and icon fonts": '<ol class="breadcrumb">'
    + each('<li><a href="{url}"><i class="sr-only">Go to</i> {name}</a><li class="material-symbols-sharp">east'),
    "cafe24": '<div class="xans-product-headcategory"><span>현재 위치</span><ol>'
    + each('<li><a href="{url}">{name}</a>'),
    "the product's category": script({"@type": "Product", "category": "Kitchen & Dining/Kettles"}),
}


@pytest.mark.parametrize("name", MARKUPS)
def test_markups(name):
    assert category(HEAD + MARKUPS[name]) == PATH


@pytest.mark.parametrize(
    ("trail", "path"),
    [
        ([("Acme", "/en-gb/"), ("All products", "/all"), *TRAIL[1:3]], PATH),
        ([("Back to results", "/s"), ("ГЛАВНАЯ", ""), *TRAIL[1:3]], PATH),
        ([("Home", "/"), ("Home", "/home-goods"), ("Kettles", "/k")], "Home > Kettles"),
        ([("Home & Garden", "/hg"), ("Shop", "/hg/shop")], "Home & Garden > Shop"),
        ([("TV", "/tv/"), ("OLED", "/tv/oled")], "TV > OLED"),
        ([("图书", "https://book.acme.test/"), ("小 说", "/n"), ("5 > 3", "/m")], "图书 > 小说 > 5 › 3"),
        ([*TRAIL[:3], ("Bosch", "/kettles?brand=7")], PATH),
        ([TRAIL[0], ("Brands", "/b"), ("Bosch", "/b/1"), TRAIL[2]], "Kettles"),
        ([*TRAIL[:3], ("Bosch Steel Ke...", "")], PATH),
        ([*TRAIL[:3], ("Item 88123", "")], PATH),
        ([*TRAIL[:3], ("Bosch Steel Kettle K200 1.7 l", "/other-url")], PATH),
        ([*TRAIL[:3], ("Steel Kettle", "/steel")], f"{PATH} > Steel Kettle"),
        ([*TRAIL[:3], ("Kettle K200", "/kitchen/p/steel-kettle-k200")], PATH),
        ([*TRAIL[:2], ("Kettle", "")], "Kitchen & Dining > Kettle"),
        ([*TRAIL[:3], ("Cordless", "")], f"{PATH} > Cordless"),
        ([("Kitchen", ""), ("Kettle", "")], "Kitchen > Kettle"),
        ([TRAIL[0], TRAIL[3]], ""),
        ([("Bullseye", "/"), ("Home", "/c/home/-/N-5"), TRAIL[2]], "Home > Kettles"),
        ([("Listed in category:", ""), *TRAIL[1:3], ("See more Bosch Steel K...", "/p/1")], PATH),
        ([*TRAIL[:3], ("BSK2", "/product_info.php?cPath=1_9&products_id=3")], PATH),
    ],
)
def test_which_crumbs_are_categories(trail, path):
    assert category(HEAD + json_ld(trail)) == path


@pytest.mark.parametrize("title", ["Orvo A3 5G 手机", "Orvo 手机", "智能手机"])
@pytest.mark.parametrize("url", ["", "/c"])
def test_a_chinese_title_may_hold_its_category(title, url):
    assert category(f"<h1>{title}</h1>" + json_ld([("数码", url), ("手机", "")])) == "数码 > 手机"


@pytest.mark.parametrize(
    "html",
    [
        '<p><a href="/">Home</a> | <a href="/about">About us</a> | <a href="/jobs">Jobs</a>',
        '<p><a href="/cart">Basket</a> » <a href="/pay">Payment</a>',
        '<ul class="crumb-cake"><li>Flour<li>Sugar</ul>',
    ],
)
def test_menus_steps_and_lists_are_no_trails(html):
    assert category(HEAD + html) == ""


def test_a_brand_that_only_the_text_names():
    trail = json_ld([*TRAIL[:3], ("Bosch", "/kettles/b")])
    assert category(f"{HEAD}{trail}<table><tr><th>Brand<td>Bosch</table>") == PATH


def test_facts_are_the_products_own():
    html = """<div itemscope itemtype="https://schema.org/Product">
      <div itemprop="brand" itemscope itemtype="https://schema.org/Brand"><b itemprop="name">华为</b></div>
      <h2 itemprop="name">Mate 80</h2><p itemprop="offers" itemscope><span itemprop="price">¥ 5,499.00</span></div>"""
    trail = json_ld([("手机", "/a"), ("华为（HUAWEI）", "/b")])
    assert ProductPage(Page(html + trail)).read() == Product("手机", "Mate 80", "华为", "5499.00")


@pytest.mark.parametrize("name", ["jd", "suning", "gome", "dangdang", "amazon"])
def test_saved_pages_of_the_stores_need_no_url(name):
    store = STORES[name]()
    assert crawler_with().read_product(store.detail(store.items[1], LEAVES[1]).encode()).category == " > ".join(
        LEAVES[1]
    )


def test_the_command(cli, tmp_path):
    page = tmp_path / "page.html"
    page.write_bytes('<meta charset="gb2312"><p class="crumb"><a href="/">首页</a><a href="/m">陶喆</a>'.encode("gbk"))
    assert cli("crawl", "breadcrumb", page).stdout == "陶喆\n"
    page.write_text('<div class="bread"><a href="/a">Rye</a></div>')
    assert cli("crawl", "breadcrumb", page).stdout == ""
    assert "gone.html" in cli("crawl", "breadcrumb", tmp_path / "gone.html", status=2).stderr


@given(
    st.recursive(
        st.none()
        | st.integers()
        | st.text(max_size=9)
        | st.sampled_from(["BreadcrumbList", "Product", "http://[", "\ud83d"]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["@type", "@id", "name", "item", "position", "url", "price"]), inner)
        ),
    )
)
def test_no_json_ld_breaks_the_reader(value):
    things = [
        {"@type": "BreadcrumbList", "itemListElement": value},
        {"@type": "Product", "offers": value, "brand": value},
    ]
    assert "\n" not in category(script(things) + script(value))


def test_a_page_nested_past_the_limit_is_refused():
    assert category("<div><p>x</div>" * 20_000 + MARKUPS["json-ld"] + HEAD) == PATH
    with pytest.raises(LimitError, match="10,000 open"):
        category("<div>" * 50_000)


def test_numbers_as_pages_show_them():
    texts = ["$1,299.50", "1.299,50 €", "1\xa0299,5", "1299.5", "CHF 1'299.50", "1.2995e3"]
    assert set(map(read_number, texts)) == {Decimal("1299.5")}
    assert list(map(read_number, ["-$5", "$0.125", "12,345", "n/a", ""])) == [-5, Decimal("0.125"), 12345, None, None]


def offer(markup):
    return f'<div itemscope itemtype="https://schema.org/Product"><p itemprop="offers" itemscope>{markup}</p></div>'


SPECIFIED = [{"price": 30, "priceType": "https://schema.org/StrikethroughPrice"}, {"price": 20}]


@pytest.mark.parametrize(
    "body",
    [
        offer('<del><b itemprop="price">$30</b></del> <ins itemprop="price">$20</ins>'),
        offer('<span itemprop="price"><s>$30</s> $20</span>'),
        offer('<b style="text-decoration: line-through" itemprop="price" content="30"></b><b itemprop="price">20</b>'),
        offer('<i class="old-price"><b itemprop="price">30</b></i><i class="has-old-price" itemprop="price">20</i>'),
        offer(
            '<i itemscope typeof="x"><link itemprop="priceType" href="https://schema.org/ListPrice">'
            '<b itemprop="price">30</b></i><b itemprop="price">20</b>'
        ),
        '<script type="application/ld+json">'
        + json.dumps({"@type": "Product", "offers": {"priceSpecification": SPECIFIED}})
        + "</script>",
        '<meta property="product:price:amount" content="30"><meta property="product:sale_price:amount" content="20">',
    ],
)
def test_a_former_price_is_not_the_price(body):
    assert ProductPage(Page(HEAD + body)).read().price == "20"


def test_a_page_with_only_a_struck_price_has_none():
    assert ProductPage(Page(offer('<s itemprop="price">30</s>'))).read().price == ""
