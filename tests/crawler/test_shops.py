"""Any shop, by its sitemaps."""

import gzip
import json

import pytest

from aislemap.errors import BadInputError
from aislemap.ports.crawler import Order, State
from aislemap_app.wiring.labeler import open_labeler
from crawler_svc.pages.sitemaps import read_sitemap
from tests.crawler.conftest import catalogue, crawl, manners
from tests.crawler.web import redirect


def sitemap(urls, kind="url"):
    root = "urlset" if kind == "url" else "sitemapindex"
    entries = "".join(f"<{kind}><loc>{url}</loc></{kind}>" for url in urls)
    return f'<?xml version="1.0"?><{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'


def page(trail, *products):
    crumbs = [{"position": n, "name": name, "item": f"/c/{name}" if n else "/"} for n, name in enumerate(trail)]
    things = [
        {"@type": "BreadcrumbList", "itemListElement": crumbs},
        *({"@type": "Product", **one} for one in products),
    ]
    return f'<script type="application/ld+json">{json.dumps(things)}</script>'


KETTLE = {
    "name": "Steel kettle",
    "sku": "K-1",
    "brand": {"name": "Acme"},
    "offers": {"price": 19.90, "priceCurrency": "EUR"},
}


def test_products_are_kept_and_other_pages_are_not(web, settings, cli):
    server = web({})
    links = ["/", "/kettle", "/p?id=2&colour=red", "/c/Kitchen", "/account", "/login", "https://other.test/p"]
    server.answer |= {
        "/robots.txt": f"Sitemap: {server.url}/index.xml",
        "/index.xml": sitemap(["/index.xml", "/a.xml.gz", "/gone.xml"], "sitemap"),
        "/a.xml.gz": gzip.compress(sitemap(links).encode()),
        "/": "<h1>Welcome</h1>",
        "/kettle": page(["Home", "Kitchen", "Kettles", "Acme", "Steel kettle"], KETTLE),
        "/p": page(["Home", "Garden"], {"name": "Spade"}),
        "/c/Kitchen": page(["Home", "Kitchen"], KETTLE, {"name": "Pan"}),
        "/account": redirect("/login"),
    }
    done = cli("crawl", "shop", server.url, "--store", "Acme", env=manners())
    assert "gone.xml: HTTP 404" in done.stderr
    assert catalogue(settings, "acme") == {"K-1": "Kitchen > Kettles", "p?id=2&colour=red": "Garden"}
    [items] = open_labeler(settings).items("acme")
    kept = json.loads(items.filter(item_id="K-1")["attributes"][0])
    assert kept == {
        "title": "Steel kettle",
        "brand": "Acme",
        "price": "19.9",
        "currency": "EUR",
        "url": f"{server.url}/kettle",
    }
    assert not {"/account", "/login"} & set(server.paths())


def test_a_known_stores_items_get_the_ids_that_logs_give(web, settings):
    server = web(
        {
            "/sitemap.xml": sitemap(
                ["https://www.ebay.com/itm/kettle/302474151804", "https://www.ebay.com/b/Kitchen/1"]
            ),
            "/itm/kettle/302474151804": page(["eBay", "Kitchen"], KETTLE),
            "/b/Kitchen/1": page(["eBay", "Kitchen"]),
        }
    )
    assert crawl(Order("shop", url="www.ebay.com"), origins=f"ebay={server.url}").state is State.DONE
    assert catalogue(settings, "ebay") == {"302474151804": "Kitchen"}


def test_endless_nesting_ends(web):
    server = web(lambda visit: sitemap([f"/x{visit.path}"], "sitemap"))
    done = crawl(Order("shop", url=f"{server.url}/sitemap.xml"))
    assert (done.state, done.reason.endswith("nest more than 5 deep")) == (State.FAILED, True)


def test_sitemap_forms(tmp_path):
    assert read_sitemap(b"\xef\xbb\xbfhttp://a.test/1\r\nhttp://a.test/2\r\n").pages == [
        "http://a.test/1",
        "http://a.test/2",
    ]
    odd = (
        b"\n<urlset xmlns:i='i'><url><i:image><i:loc>x.jpg</i:loc></i:image><loc><![CDATA[ /p?a&b ]]></loc></url><url>"
    )
    assert read_sitemap(odd).pages == ["/p?a&b"]
    (tmp_path / "secret").write_text("secret")
    entity = f'<!DOCTYPE u [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    entity += "<urlset><url><loc>/&e;</loc></url></urlset>"
    assert read_sitemap(entity.encode()).pages == ["/"]
    for wrong in (b"<html>", b"", gzip.compress(odd)[:-9], gzip.compress(b" " * (65 << 20), 1)):
        with pytest.raises(BadInputError):
            read_sitemap(wrong)


@pytest.mark.parametrize(
    "body",
    [
        "<urlset><url><loc><![CDATA[{0}]]></loc></url></urlset>",
        "<rss><channel><link>https://s.test/</link><image><url>https://s.test/logo</url></image>"
        "<item><link><![CDATA[{0}]]></link><guid>7</guid></item></channel></rss>",
        "<rss><channel><item><guid>{0}</guid></item><item><guid isPermaLink='false'>x://1</guid></item></channel></rss>",
        "<feed xmlns='http://www.w3.org/2005/Atom'><link href='https://s.test/'/>"
        "<entry><link rel='enclosure' href='https://s.test/a.jpg'/><link href='{0}'/></entry></feed>",
    ],
)
def test_feeds_are_sitemaps_too(body):
    url = "https://s.test/p?size[]=m&id=7"
    assert read_sitemap(body.format(url).encode()) == ([], [url])
