"""Checks an order, and works out what its process must be told."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.hosts import covering_domain, host_of
from aislemap.ports.crawler import Order
from crawler_svc.addresses import web_url
from crawler_svc.catalogue import Catalogue, StoreRule
from crawler_svc.config import CrawlerSettings
from crawler_svc.messages import Brief
from crawler_svc.pages.page import check_selector
from crawler_svc.store_files import StoreFiles


def brief_for(order: Order, settings: CrawlerSettings, store_files: StoreFiles, catalogue: Catalogue) -> Brief:
    """Its order has the URL and the store's name in full."""
    if order.kind == "form":
        return _form_brief(replace(order, url=web_url(order.url)), settings)
    rules, files = catalogue.rules(), store_files.all()
    order = replace(order, store=order.store.strip().lower())
    domains: tuple[str, ...] = ()
    if order.kind == "shop":
        url = web_url(order.url)
        order = replace(order, url=url, store=_shop_name(order.store, _site(url), rules))
        domains = (_site(url),)
    store_file, rule = files.get(order.store), rules.get(order.store, StoreRule((), ""))
    if order.kind == "store" and not store_file:
        known = ", ".join(sorted(files))
        raise NotFoundError(f"there is no store file for {order.store!r}, only for {known}: try `crawl shop URL`")
    if order.kind != "shop":
        domains = (*(store_file.domains if store_file else ()), *rule.domains)
    brief = Brief(
        settings,
        order,
        store_file=store_file,
        domains=domains,
        item_url=rule.item_url,
        ids_in_urls=bool(rule.id_pattern) and any(covering_domain(domain, rule.domains) for domain in domains),
        origin=settings.origin_of(order.store),
    )
    if (
        order.kind in ("missing", "recrawl")
        and not can_fetch_items(brief)
        and not (store_file and order.kind != "missing")
    ):
        raise BadInputError(f"single items of {order.store!r} cannot be fetched: it needs an item_url and breadcrumbs")
    if store_file and order.kind != "shop" and not (store_file.lists.link or rule.item_url):
        raise BadInputError(f"the store file of {order.store} has no lists.link, and the store's rules no item_url")
    return brief


def can_fetch_items(brief: Brief) -> bool:
    return bool(brief.item_url and (brief.store_file is None or brief.store_file.item.breadcrumb))


def _form_brief(order: Order, settings: CrawlerSettings) -> Brief:
    options = order.options
    for selector in filter(None, (options.form, options.rows, options.more)):
        check_selector(selector, "the form's options", elements=True)
    if options.max_queries < 0:
        raise BadInputError("the limit of queries cannot be negative")
    return Brief(settings, order, domains=(_site(order.url),))


def _site(url: str) -> str:
    return host_of(url).removeprefix("www.")


def _shop_name(given: str, site: str, rules: Mapping[str, StoreRule]) -> str:
    from aislemap.ports.stores import STORE_NAME

    known = (store for store, rule in rules.items() if covering_domain(site, rule.domains))
    name = given or next(known, re.sub(r"[^a-z0-9]+", "-", site.encode("idna").decode()).strip("-")[:64])
    if not re.fullmatch(STORE_NAME, name):
        raise BadInputError("a store's name has at most 64 letters, digits, - and _")
    return name
