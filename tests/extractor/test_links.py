import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.formats.links import link_items
from aislemap.ports.stores import Store
from aislemap_app.wiring.extractor import embedded_extractor
from aislemap_app.wiring.labeler import open_labeler
from extractor_svc import item_labels
from tests.extractor.batches import outcomes, stages, through
from tests.extractor.shops import import_links

SHOPS = {
    "Shopify": (
        {
            "A": "https://www.shop.example/products/blue-shirt?variant=1&utm_source=google",
            "B": "/products/茶杯",
            "C": "/products/水壶",
        },
        {
            "/products/blue-shirt": "A",
            "/products/Blue-Shirt/?variant=2&gclid=x#reviews": "A",
            "/en-ca/collections/sale/products/blue-shirt?_pos=1": "A",
            "/products/blue-shirt.js": "A",
            "/products/%E8%8C%B6%E6%9D%AF": "B",
            "/collections/all/products/水壶": "C",
            "/collections/blue-shirt": "",
            "/pages/blue-shirt": "",
            "/blogs/news/blue-shirt": "",
            "/cdn/shop/products/blue-shirt.jpg": "",
            "/search?q=/products/blue-shirt": "",
            "/products/blue-shirt-2": "",
            "/": "",
        },
    ),
    "WooCommerce": (
        {"A": "https://shop.example/product/hoodie/", "B": "/?p=12", "2": "/product/2"},
        {
            "/product/hoodie/?attribute_pa_color=red": "A",
            "/shop/clothing/hoodie/": "A",
            "/?post_type=product&p=12": "B",
            "/shop/?add-to-cart=12": "B",
            "/?p=13": "",
            "/blog/?p=12": "",
            "/product-category/clothing/hoodie/": "",
            "/shop/page/2": "",
        },
    ),
    "slugs in folders": (
        {
            "A": "http://shop.example/men/Blue%20Shirt.html",
            "B": "/men/cap.html",
            "C": "/women/cap.html",
            "D": "/red-hat/p?skuId=7",
        },
        {
            "/sale/blue%20shirt.html": "A",
            "/blue shirt.html;jsessionid=1F": "A",
            "/women/cap.html": "C",
            "/sale/cap.html": "",
            "/red-hat/p": "D",
            "/de/red-hat/p?skuId=8": "D",
        },
    ),
    "pages named by their query": (
        {"A": "https://shop.example/artikel?nr=9", "B": "/catalog/view-item?sku=7", "C": "/catalog/view-item?sku=8"},
        {"/artikel?nr=9": "A", "/artikel?nr=11": "", "/catalog/view-item?sku=8": "C", "/catalog/view-item?sku=9": ""},
    ),
    "one script": (
        {
            name: f"https://shop.example/index.php?route=product/product&language=en&product_id={number}&utm_term={name}&src=feed"
            for name, number in (("A", 42), ("B", 43))
        },
        {
            "/index.php?product_id=43&path=20&route=product%2Fproduct": "B",
            "/index.php?route=account/wishlist&product_id=42": "",
            "/index.php?route=product/product&product_id=4": "",
            "/index.php": "",
        },
    ),
}


@pytest.mark.parametrize("shop", SHOPS)
def test_an_item_is_found_by_its_link_in_any_dress(settings, shop):
    links, expected = SHOPS[shop]
    import_links(settings, links)
    urls = [f"https://m.shop.example{path}" for path in expected]
    found = embedded_extractor(settings).extract(urls)
    assert dict(zip(expected, found["item_ids"].list.join(","), strict=True)) == expected
    assert embedded_extractor(settings).extract(urls * 600).rows() == found.rows() * 600


def test_kinds_and_the_wait_for_a_new_item(settings):
    import_links(settings, SHOPS["WooCommerce"][0])
    paths = ["/product/hoodie", "/product/hoodie.json", "/?add-to-cart=12", "/de/product/new?token=x", "/reset/f00"]
    paths.append("/product/early-pregnancy-test")
    labelled = through(stages(settings), *({"url": f"shop.example{path}"} for path in paths))
    assert outcomes(labelled) == {"labelled": 3, "awaiting_label": 1, "store_page": 1, "sensitive": 1}
    assert labelled.rows.select("kind", "item_id").rows() == [
        ("view", "A"),
        ("call", "A"),
        ("cart", "B"),
        ("view", "/products/new"),
    ]
    import_links(settings, {"N": "/product/new/"})
    found = item_labels.look_up(
        open_labeler(settings), "shop.example", pl.Series(["/products/new", "A", "/products/x"])
    )
    assert found.select("item_id", pl.col("label").is_not_null()).rows() == [
        ("N", True),
        ("A", True),
        ("/products/x", False),
    ]


def test_variants_share_their_page_and_links_name_the_hosts():
    links = [
        "https://www.a.example/p/x?variant=1",
        "https://de.a.example/p/x?variant=2",
        "https://büro.example/p/y",
        "z",
    ]
    store, keys = link_items(Store([], name="a"), pl.DataFrame({"item_id": list("1234"), "link": links}))
    assert (sorted(store.domains), store.link_parameters) == (["a.example", "xn--bro-hoa.example"], [])
    assert dict(keys.rows()) == {"/p/x": "1", "/products/x": "1", "/p/y": "3", "/products/y": "3", "/z": "4"}


def test_links_of_different_categories_are_no_variants():
    links = ["https://a.example/anzeige?nr=1", "/anzeige?nr=2", "/shirt?nr=3", "/shirt?nr=4"]
    items = pl.DataFrame({"item_id": list("1234"), "link": links, "category": ["Pans", "Rugs", "Tops", "Tops"]})
    _, keys = link_items(Store([], name="a"), items)
    assert dict(keys.rows()) == {"/anzeige/?&nr=1": "1", "/anzeige/?&nr=2": "2", "/shirt": "3"}


def test_a_new_store_needs_a_host():
    with pytest.raises(BadInputError, match="give the store as a host"):
        link_items(Store([], name="mine"), pl.DataFrame({"item_id": ["1"], "link": ["/products/x"]}))
