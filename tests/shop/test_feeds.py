import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.feeds import rss
from aislemap.formats.feeds.category_cells import CategoryCells
from aislemap.formats.offers import amount, is_in_stock
from aislemap_app.wiring.extractor import embedded_extractor
from tests.shop.exports import EXPORTS, HOODIES, HOST, MUGS, RSS, TEA


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_imports_as_it_is(import_text, catalogue, form):
    summary = import_text(EXPORTS[form].content, store=f"https://www.{HOST}/")
    assert (summary.skipped, summary.notes) == (0, [])
    items = pl.DataFrame([catalogue(HOST)[item_id] for item_id in EXPORTS[form].ids])
    assert items.select("title", "category", amount(pl.col("price")), is_in_stock(pl.col("availability"))).rows() == [
        ("Zip Hoodie", HOODIES, 39, True),
        ("Café Mug", MUGS, 9.5, True),
        ("Green Tea & Mint", TEA, 4, False),
    ]
    assert import_text(EXPORTS[form].content, store=HOST).unchanged == summary.added == len(catalogue(HOST))


@pytest.mark.parametrize(
    ("cells", "paths"),
    [
        (
            ["Home -> Kitchen -> Mugs", "Home › Kitchen", "Home|Woks"],
            ["Home > Kitchen > Mugs", "Home > Kitchen", "Home > Woks"],
        ),
        (["Men/Tops", "Men/Shoes/Boots", "Bags"], ["Men > Tops", "Men > Shoes > Boots", "Bags"]),
        (["Books > Political/Military", "T/V"], ["Books > Political/Military", "T/V"]),
        (
            ["Clothing > Hoodies, Sale", "Clothing > Accessories, Kitchen > Mugs", "Body > Perfume\\, Cologne"],
            ["Clothing > Hoodies", "Clothing > Accessories", "Body > Perfume, Cologne"],
        ),
        (["A > B, Sale", "A > C, Kitchen > Mugs", "Kitchen > Pans"], ["A > B", "A > C", "Kitchen > Pans"]),
        (["Food, Beverages & Tobacco > Tea", "Beverages", "Home > Pots, Pans"], None),
        (["A > B|A > C > D"], ["A > C > D"]),
        (
            ['["Home","Pans"]', "['Home', 'Pots']", '["A > B", "C"]', "[]"],
            ["Home > Pans", "Home > Pots", "A > B", None],
        ),
        (["Home &amp;amp; Garden &gt; R&D", "Uncategorized"], ["Home & Garden > R&D", None]),
    ],
)
def test_category_cells(cells, paths):
    reader = CategoryCells(cells)
    assert [next(iter(reader.paths(cell)), None) for cell in cells] == (paths or cells)


@pytest.mark.parametrize(
    "header",
    [
        "ID,Type,Name,In stock?,Regular price,Categories,Parent",
        "ID,Typ,Name,Vorrätig?,Regulärer Preis,Kategorien,Übergeordnetes Produkt",
        "ID,Type,Nom,En stock\xa0?,Tarif régulier,Catégories,Parent",
        "ID,Tipo,Nombre,¿Existencias?,Precio normal,Categorías,Superior",
    ],
)
def test_a_woocommerce_export_in_any_language_or_width_is_found_by_each_link(settings, import_text, catalogue, header):
    import_text(f"{header}\n4,variable,'+Cap,1,,Hats,\n5,ｖａｒｉａｔｉｏｎ,Cap S,０,９．５,,ｉｄ：４\n", store=HOST)
    [item] = catalogue(HOST).values()
    assert (item["title"], item["price"], item["availability"]) == ("+Cap", "9.5", "out_of_stock")
    paths = ["/product/cap/", "/?product=cap", "/?post_type=product&p=4", "/cart/?add-to-cart=5", "/?product=hat"]
    found = embedded_extractor(settings).extract([f"https://{HOST}{path}" for path in paths])
    assert found["item_ids"].to_list() == [["4"], ["4"], ["4"], ["4"], []]


def test_googles_category_stands_in_for_shopifys(import_text, catalogue):
    header = "Handle,Title,Type,Variant SKU,Google Shopping / Google Product Category"
    import_text(f"{header}\nboot,Boot,,'007,Apparel > Shoes\nmug,Mug,Mugs,M,2169\n", store=HOST)
    items = [(item["category"], item["sku"]) for item in catalogue(HOST).values()]
    assert items == [("Apparel > Shoes", "007"), ("Mugs", "M")]


def test_a_doubtful_comma_is_named_and_can_be_settled(import_text, catalogue):
    table = 'id,category,link\n1,"Home > Pots, Gifts",/p/pot\n'
    assert "--several" in import_text(table, store=HOST).notes[0]
    assert not import_text(table, store=HOST, several=",").notes
    assert catalogue(HOST)["1"]["category"] == "Home > Pots"


def test_a_harmless_category_cannot_hide_a_sensitive_one(import_text, catalogue):
    import_text('id,category\n1,"Home > Bath > Extras|Health > Medicine"\n', store=HOST)
    assert catalogue(HOST)["1"]["sensitive"]


@given(st.integers(0, 10**9), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["{} USD", "${}", "{} €"]))
def test_prices_as_shops_write_them(cents, marks, form):
    written = form.format(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)))
    assert pl.select(amount(pl.lit(written))).item() == pytest.approx(cents / 100)


def test_what_is_no_plain_price():
    prices = pl.Series(["3.9E+01", "#DIV/0!", "on request", "1,299"])
    assert pl.select(amount(pl.lit(prices))).to_series().to_list() == [39, None, None, 1299]


@pytest.mark.parametrize("form", ["shopify", "woocommerce", "tsv"])
def test_an_export_of_no_products_changes_nothing(import_text, form):
    assert import_text(EXPORTS[form].content.splitlines()[0], store=HOST).rows == 0


def test_any_table_by_naming_its_columns(import_text, catalogue):
    line = '{"title":"Pan","store":"Acme","categories":["Home & Kitchen","Cookware"],"parent_asin":"B055500001"}'
    with pytest.raises(BadInputError, match=r"it has title, store, categories, parent_asin.*--column item_id="):
        import_text(line)
    import_text(line, {"item_id": "parent_asin"}, store="amazon")
    assert catalogue("amazon")["B055500001"]["category"] == "Home & Kitchen > Cookware"


def test_a_row_with_an_empty_list_of_categories_is_left_out(import_text, catalogue):
    lines = '{"item_id":"B055500001","category":["Home","Pans"]}\n{"item_id":"B055500002","category":[]}'
    assert "row 2" in import_text(lines, store="amazon").notes[-1]
    assert list(catalogue("amazon")) == ["B055500001"]


BOMB = '<!DOCTYPE rss [<!ENTITY a "aaaaaaaaaa">' + "".join(
    f'<!ENTITY {b} "{f"&{a};" * 10}">' for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("store,item_id,category\namazon,555000109,Books", {}, "row 2: '555000109' is no ID that a URL of amazon"),
        ("store,item_id,category\namazon,not-an-asin,Books", {}, "'not-an-asin'"),
        ("item_id,category\nhttps://a.example/1,Books", {"store": HOST}, "fits in no URL"),
        ('store|item_id|title|category\njd|100001|"Best|A\njd|100002|Mug|B\njd|100003|27"|C', {}, "line 2: a quote"),
        ("id,category\n1,Books", {}, "--store"),
        ("store,item_id,category\njd,100001,Books", {"store": HOST}, "names jd"),
        ("id,department\n1,Books", {"store": HOST}, "department.*--column category="),
        (BOMB + "]><rss><channel><item><title>&i;</title></item></channel></rss>", {"store": HOST}, "entit"),
        ('<!DOCTYPE rss [<!ENTITY a SYSTEM "feed">]><rss><item><id>&a;</id></item></rss>', {"store": HOST}, "entities"),
        ("<rss>" + "<a>" * 300 + "</a>" * 300 + "</rss>", {"store": HOST}, "depth"),
        ("<urlset><url/></urlset>", {"store": HOST}, "not an RSS or Atom"),
        (RSS[:-30], {"store": HOST}, "cannot be read as XML"),
    ],
)
def test_what_cannot_be_right_is_refused_whole(import_text, catalogue, content, options, message):
    with pytest.raises(BadInputError, match=message):
        import_text(content, **options)
    assert not any(map(catalogue, ("amazon", "jd", HOST)))


def test_an_endless_item_is_refused(import_text, monkeypatch):
    monkeypatch.setattr(rss, "MAX_ITEM_BYTES", 100_000)
    with pytest.raises(LimitError):
        import_text("<rss><item>" + "<a>b</a>" * 30_000 + "</item></rss>", store=HOST)


def test_a_replacing_import_removes_the_rest_but_never_everything(import_text, catalogue):
    import_text("id,category\n1,Tea\n2,Tea\n3,Mugs", store=HOST)
    summary = import_text("id,category\n2,\n3,Tea\n4,Mugs", store=HOST, replace=True)
    assert (summary.added, summary.changed, summary.unchanged, summary.removed) == (1, 1, 1, 1)
    with pytest.raises(BadInputError):
        import_text("id,category\n", store=HOST, replace=True)
    assert {item_id: item["category"] for item_id, item in catalogue(HOST).items()} == {
        "2": "Tea",
        "3": "Tea",
        "4": "Mugs",
    }


def test_the_remove_command(cli, import_text, catalogue):
    import_text("id,category\n1,Tea\n2,Tea", store=HOST)
    assert cli("catalog", "remove", HOST, stdin="1 7").stdout == "removed\tunknown\n1\t1\n"
    assert list(catalogue(HOST)) == ["2"]
