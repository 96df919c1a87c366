import io

import polars as pl
import pytest

from aislemap import spill
from aislemap.errors import BadInputError
from aislemap.formats import link_keys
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


def link_items(store, *batches):
    store, keys = link_keys.link_items(store, batches, io.BytesIO())
    return store, pl.concat(keys)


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


@pytest.mark.parametrize("seed", range(3))
def test_links_are_weighed_alike_however_few_are_held_at_once(monkeypatch, seed):
    forms = ["/p/x{}", "/p/x{}?variant=7", "/a/p/x{}", "/b/y{}", "/c/y{}", "/y{}", "/anzeige{}?nr=1", "/anzeige{}?nr=2"]
    rare = [form.format(number) for form in forms for number in range(seed, 40, len(form) % 3 + 1)]
    links = pl.DataFrame({"link": [*rare, *rare[::3], *(f"/list?utm_id=1&nr={number}" for number in range(700))]})
    number = pl.int_range(pl.len()).shuffle(seed)
    links = links.with_columns(item_id=number.cast(pl.String), rank=number % 2, category=(number % 3).cast(pl.String))
    links = pl.concat([links.head(-400).sample(fraction=1, shuffle=True, seed=seed), links.tail(400)])
    store, keys = link_items(Store(["a.example"], name="a"), links)
    monkeypatch.setattr(spill, "PART_BYTES", 2000)
    in_parts = link_items(Store(["a.example"], name="a"), *links.iter_slices(150))
    assert (in_parts[0], sorted(in_parts[1].rows())) == (store, sorted(keys.rows()))
    assert keys["key"].is_unique().all()
    assert keys["key"].str.starts_with("/list/?&nr=").sum() == 700


def test_a_slug_finds_no_item_if_two_claim_it_or_it_is_a_page():
    links = ["/a/mug", "/b/mug", "/a/cup", "/cup", "/a/pot", "/b/pot"]
    items = pl.DataFrame({"item_id": list("123455"), "link": links})
    _, keys = link_items(Store(["a.example"], name="a"), items)
    assert dict(keys.rows()) == {**dict(zip(links, "123455", strict=True)), "/pot": "5"}
