"""Reads a store's page of all categories, and its lists of items, as its store file directs."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from selectolax.lexbor import LexborNode

from crawler_svc.pages.crumbs import category_name, plain
from crawler_svc.pages.numbers import read_number
from crawler_svc.pages.page import Page, pick, text_of, tidy
from crawler_svc.pages.prices import shown_price
from crawler_svc.store_files import Categories, Level, Lists


class Aisle(NamedTuple):
    path: tuple[str, ...]
    link: str
    list_id: str


class Tile(msgspec.Struct, frozen=True):
    item_id: str
    url: str
    title: str
    price: str


class Listing(msgspec.Struct, frozen=True):
    tiles: list[Tile]
    next_url: str = ""


def read_aisles(page: Page, categories: Categories) -> list[Aisle]:
    """The deepest categories that have a list."""
    skipped = set(map(plain, categories.skip))

    def below(node: LexborNode, levels: Sequence[Level], path: tuple[str, ...]) -> Iterator[Aisle]:
        level = levels[0]
        for element in dict.fromkeys(node.css(level.each)):
            name = category_name(pick(element, level.name) if level.name else text_of(element))
            if plain(name) in skipped:
                continue
            here = (*path, name) if name else path
            if deeper := list(below(element, levels[1:], here)) if levels[1:] else []:
                yield from deeper
                continue
            anchor = element.css_first(level.link or "a[href]") if level.link or not levels[1:] else None
            link = page.link(anchor.attrs.get("href")) if anchor else ""
            found = re.search(categories.list_id, link) if categories.list_id else None
            if name and link and (found or not categories.list_id):
                yield Aisle(here, link, found[1] if found else "")

    return list(below(page.root, categories.levels, ()))


def read_listing(page: Page, lists: Lists) -> Listing:
    wanted = (lists.id, lists.link, lists.title, lists.price)
    if lists.script:
        entries = _at(_variable(page.html, lists.script), lists.each)
        entries = entries if isinstance(entries, list) else []
        found = [[tidy(str(_at(entry, path) or "")) if path else "" for path in wanted] for entry in entries]
    else:
        nodes = page.root.css(lists.each)
        found = [[*(pick(node, one) for one in wanted[:-1]), shown_price(node, lists.price)] for node in nodes]
    tiles = [Tile(item_id, page.link(link), title, _price(price)) for item_id, link, title, price in found]
    onward = page.link(pick(page.root, lists.next)) if lists.next else page.next_link()
    return Listing([tile for tile in tiles if tile.item_id or tile.url], onward)


def _price(text: str) -> str:
    return "" if (price := read_number(text)) is None else f"{price:f}"


def _variable(html: str, name: str) -> Any:
    assigned = re.search(rf"\b{re.escape(name)}\s*=\s*(?=[{{\[])", html)
    try:
        return json.JSONDecoder(strict=False).raw_decode(html, assigned.end())[0] if assigned else None
    except (ValueError, RecursionError):
        return None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
