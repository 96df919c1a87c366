"""One small shop, as each platform exports it, and the URLs that its pages are asked for by."""

from typing import NamedTuple

HOST = "shop.example"
HOODIES, MUGS, TEA = "Clothing > Hoodies", "Kitchen > Mugs, Cups & Glasses", "Pantry > Tea"

SHOPIFY = f"""\
Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
zip-hoodie,Zip Hoodie,"<p>Warm,
and soft</p>",Acme,{HOODIES},Hoodie,,true,Size,S,H-S,shopify,0,deny,45.00,a.jpg,active
zip-hoodie,,,,,,,,,M,H-M,shopify,3,deny,39.00,,
zip-hoodie,,,,,,,,,,,,,,,b.jpg,
café-mug,Café Mug,,Acme,"{MUGS}",,,true,Title,Default Title,M-1,,0,deny,9.50,,active
green-tea,Green Tea &amp; Mint,,Leaf,Uncategorized,{TEA},,true,Title,Default Title,T-1,shopify,0,deny,4.00,,active
"""

WOOCOMMERCE = """\
\ufeffID,Type,SKU,Name,Published,"Short description","In stock?","Sale price","Regular price",Categories,Parent
44,variable,hoodie,"Zip Hoodie",1,"Warm,\\nand soft",1,,,"Sale, Clothing, Clothing > Hoodies",
45,variation,hoodie-s,"Zip Hoodie - S",1,,0,,45,,hoodie
46,variation,,"Zip Hoodie - M",1,,1,39,45,,id:44
47,simple,mug,"Café Mug",1,,1,,"9,50","Kitchen > Mugs\\, Cups &amp; Glasses",
48,"simple, virtual",tea,"Green Tea &amp; Mint",1,,0,,4,"Pantry > Tea",
"""

_MERCHANT = [
    ("H-S", "Zip Hoodie", "zip-hoodie?variant=1", "45.00 USD", "out of stock", HOODIES),
    ("H-M", "Zip Hoodie", "zip-hoodie?variant=2", "39.00 USD", "in stock", HOODIES),
    ("M 1", "Café Mug", "caf%C3%A9-mug?utm_source=google", "9.50 USD", "in_stock", MUGS),
    ("T-1", "Green Tea &amp; Mint", "green-tea", "4.00 USD", "out_of_stock", TEA),
]
_GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'


def _entries(tag, link):
    return "".join(
        f"<{tag}><g:id>{sku}</g:id><title><![CDATA[{title}]]></title>{link.format(f'https://www.{HOST}/products/{page}')}"
        "<g:shipping><g:price>99.00 USD</g:price></g:shipping>"
        f"<g:price>{price}</g:price><g:availability>{stock}</g:availability>"
        "<g:google_product_category>166</g:google_product_category>"
        f"<g:product_type>{path.replace('&', '&amp;').replace('>', '&gt;')}</g:product_type></{tag}>\n"
        for sku, title, page, price, stock, path in _MERCHANT
    )


RSS = f'<?xml version="1.0"?>\n<rss version="2.0" {_GOOGLE}><channel><title>Shop</title>\n'
RSS += _entries("item", "<link>{}</link>") + "</channel></rss>"
ATOM = f'<feed xmlns="http://www.w3.org/2005/Atom" {_GOOGLE}>' + _entries("entry", '<link href="{}"/>') + "</feed>"
TSV = "id\ttitle\tlink\tprice\tavailability\tproduct type\tgoogle product category\n" + "".join(
    f"{sku}\t{title}\thttps://www.{HOST}/products/{page}\t{price}\t{stock}\t{path}\t166\n"
    for sku, title, page, price, stock, path in _MERCHANT
)


class Export(NamedTuple):
    content: str
    ids: tuple[str, str, str]  # of the hoodie, the mug and the tea, which is sold out
    paths: tuple[str, str, str]


_PRODUCTS = (
    "/collections/sale/products/zip-hoodie?variant=7",
    "/products/caf%C3%A9-mug?fbclid=x",
    "/products/green-tea",
)
EXPORTS = {
    "shopify": Export(SHOPIFY, ("zip-hoodie", "caf%C3%A9-mug", "green-tea"), _PRODUCTS),
    "woocommerce": Export(
        WOOCOMMERCE, ("44", "47", "48"), ("/product/zip-hoodie/?attribute_size=m", "/product/cafe-mug/", "/?p=48")
    ),
    **{
        name: Export(feed, ("H-M", "M%201", "T-1"), _PRODUCTS)
        for name, feed in {"rss": RSS, "atom": ATOM, "tsv": TSV}.items()
    },
}
