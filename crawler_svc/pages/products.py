"""Reads a product page: its category path, title, brand and price."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import urlsplit

from aislemap.formats.categories import join_path
from aislemap.ports.crawler import Product
from crawler_svc.pages import markup, trails
from crawler_svc.pages.crumbs import Subject, category_path, site_names, starts_at_home
from crawler_svc.pages.numbers import read_number
from crawler_svc.pages.page import Page, pick, picks, resolve, tidy
from crawler_svc.pages.prices import is_former_price_type, is_struck, shown_price, standing_text
from crawler_svc.store_files import ItemPage, StoreFile

MAX_TEXT_CHARACTERS = 1000
_PRODUCT_TYPES = ("Product", "ProductGroup", "IndividualProduct", "ProductModel", "Book", "Vehicle", "Car")


class ProductPage:
    def __init__(self, page: Page, stores: Sequence[StoreFile] = ()) -> None:
        """`stores` are those whose markup the page may have."""
        self._page = page
        self._stores = stores
        self._linked = markup.JsonLd(page)
        self._things = self._linked.of_type(*_PRODUCT_TYPES)
        self._scopes = markup.scopes(page.root, "Product")

    @cached_property
    def urls(self) -> list[str]:
        """Where the page says it stands, and then where it was found."""
        page = self._page
        named = [pick(page.root, "link[rel~=canonical] @href"), page.meta("og:url"), page.url]
        return [resolved for url in named if url and (resolved := resolve(page.url, url))]

    def is_product(self) -> bool:
        """Whether the markup says that the page is of one product. A list marks up many."""
        if self._linked.of_type("CollectionPage", "SearchResultsPage"):
            return False
        if re.fullmatch(r"(og:)?product(\.item)?", self._page.meta("og:type").lower()):
            return True
        names = {self._linked.text(thing, "name") for thing in self._things}
        names |= {markup.value_of(node) for scope in self._scopes for node in markup.own_properties(scope, "name")[:1]}
        headings = picks(self._page.root, "h1")
        if len(names - {""}) > 1 or self._linked.of_type("ItemList"):
            return not names.isdisjoint(headings) or bool(self._linked.of_type("ProductGroup", "ItemPage"))
        return bool(self._things or self._scopes)

    def read(self) -> Product:
        page, own = self._page, self._own_markup()
        named = pick(page.root, own.title) or self._fact("name")
        headings = [heading for heading in picks(page.root, "h1")[:8] if heading]
        tab_titles = [re.split(r" [|–—-] |\|", title)[0] for title in (page.meta("og:title"), pick(page.root, "title"))]
        titles = [title[:MAX_TEXT_CHARACTERS] for title in (named, *headings, *tab_titles) if title]
        brand = pick(page.root, own.brand) or self._fact("brand") or page.meta("product:brand", "og:brand")
        sku = self._fact("sku") or self._fact("productID") or page.meta("product:retailer_item_id")
        subject = Subject(page, self.urls, titles, self._site_names(), brand[:MAX_TEXT_CHARACTERS], sku)
        path = self._own_path(own, subject) or next(
            filter(None, (category_path(t, subject) for t in self._trails())), []
        )
        price = read_number(
            shown_price(page.root, own.price)
            or self._offered("price")
            or self._offered("lowPrice")
            or page.meta("product:sale_price:amount", "product:price:amount", "og:price:amount")
        )
        return Product(
            category=join_path(path),
            title=next(iter(titles), ""),
            brand=subject.brand,
            price="" if price is None else f"{price:f}",
            currency=self._offered("priceCurrency") or page.meta("product:price:currency", "og:price:currency"),
            sku=sku,
        )

    def _own_markup(self) -> ItemPage:
        hosts = [urlsplit(url).hostname or "" for url in self.urls]
        for store in self._stores:
            if any(map(store.covers, hosts)) or (
                store.item.landmark and self._page.root.css_first(store.item.landmark)
            ):
                return store.item
        return ItemPage()

    def _own_path(self, own: ItemPage, subject: Subject) -> list[str]:
        trail = trails.selected_trail(self._page, own.breadcrumb) if own.breadcrumb else []
        return category_path(trail, subject, may_end_in_product=not own.levels)[: own.levels or None]

    def _trails(self) -> Iterator[trails.Trail]:
        """The most trustworthy first."""
        yield from trails.marked_trails(self._page, self._linked)
        yield from trails.shown_trails(self._page)
        yield trails.split_trail(self._fact("category") or self._page.meta("product:category"))
        if not self.urls:  # a saved page that does not say whose it is
            selectors = (store.item.breadcrumb for store in self._stores if store.item.breadcrumb)
            yield from (trails.selected_trail(self._page, selector) for selector in selectors)
        yield from filter(starts_at_home, trails.doubtful_trails(self._page))

    def _fact(self, name: str) -> str:
        for thing in self._things[:1]:
            if text := self._linked.text(thing, name):
                return text
        for node in (node for scope in self._scopes[:1] for node in markup.own_properties(scope, name)):
            inner = markup.own_properties(node, "name")
            if text := markup.value_of(inner[0] if inner else node):
                return text
        return ""

    def _offered(self, name: str) -> str:
        linked = self._linked
        holders = [one for thing in self._things[:2] for one in linked.values(thing, "offers") if isinstance(one, dict)]
        holders += [one for offer in holders for one in linked.values(offer, "priceSpecification")]
        to_pay = (
            one for one in holders if isinstance(one, dict) and not is_former_price_type(linked.text(one, "priceType"))
        )
        texts = [linked.text(holder, name) for holder in to_pay]
        nodes = (node for scope in self._scopes[:1] for node in markup.properties(scope, name))
        texts += [
            tidy(node.attrs.sget("content")) or standing_text(node)
            for node in nodes
            if not is_struck(node) and not is_former_price_type(markup.beside(node, "priceType"))
        ]
        return next(filter(None, texts), "")

    def _site_names(self) -> list[str]:
        sites = self._linked.of_type("WebSite", "OnlineStore")
        named = [self._page.meta("og:site_name", "application-name"), *(self._linked.text(s, "name") for s in sites)]
        return [part for name in named for part in (name, name.partition("|")[0])] + site_names(self.urls)
