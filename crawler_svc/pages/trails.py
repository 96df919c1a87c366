"""Finds a page's breadcrumb trails, as they stand."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from crawler_svc.pages import markup
from crawler_svc.pages.markup import JsonLd
from crawler_svc.pages.page import Page, text_of, tidy

MAX_CRUMBS = 16

# What class names, IDs and labels call a trail.
_NAMES = ("crumb", "ariane", "ariadne", "brotkr", "kruimel", "migas", "miga-", "briciol", "okruszki", "drobec", "drobk")
_WEAK_NAMES = (
    "bread", "pathway", "navigation_path", "nav-path", "navpath", "topicpath", "topic-path", "pankuzu", "headcategory",
)  # fmt: skip
_ATTRIBUTES = ("class", "id", "aria-label", "itemprop", "data-testid", "data-test", "data-qa", "data-component")
_ARROW = re.compile("[>›»→＞❯]")
_SEPARATOR = re.compile(rf"\s*{_ARROW.pattern}\s*|(?:^|\s)[/|\\](?:\s|$)")
_SKIPPED = {"script", "style", "svg", "select", "option", "form", "input", "template", "noscript", "button", "img"}
_MENU = re.compile(
    r"drop-?down-?(menu|option|content|list)|sub-?menu|flyout|popover|tooltip|sr-only|-icons|material-symbols|hidden$"
)
_ICON_SELECTOR = "svg, style, [class*=-icons], [class*=material-symbols]"
_SPOKEN_SELECTOR = ".sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text"


class Crumb(NamedTuple):
    name: str
    url: str = ""


Trail = list[Crumb]


def marked_trails(page: Page, linked: JsonLd) -> Iterator[Trail]:
    """Those in structured data."""
    for thing in linked.of_type("BreadcrumbList"):
        elements = linked.values(thing, "itemListElement") or linked.values(thing, "ItemListElement")
        yield _in_order(_json_crumb(page, linked, element) for element in elements if isinstance(element, dict))
    for scope in markup.scopes(page.root, "BreadcrumbList")[:5]:
        items = markup.properties(scope, "itemListElement") or markup.scopes(scope, "ListItem")
        yield _in_order(_marked_crumb(page, item, "name") for item in items)
    # The older data-vocabulary.org has a scope for each crumb, and none around them.
    crumbs = [_marked_crumb(page, scope, "title")[1] for scope in markup.scopes(page.root, "Breadcrumb")]
    yield crumbs[: crumbs.index(crumbs[0], 1)] if crumbs and crumbs[0] in crumbs[1:] else crumbs


def shown_trails(page: Page) -> Iterator[Trail]:
    """Those in elements that are named as trails."""
    for names in (_NAMES, _WEAK_NAMES):
        selector = _selector(names)
        holders = _holders(page, selector)
        # The innermost holder of several crumbs leaves out the headings and buttons that wrappers also have.
        trails = {node: trail for node in holders if 1 < len(trail := list(_crumbs(page, node))) <= MAX_CRUMBS}
        for node, trail in trails.items():
            inner = (trails[other] for other in node.css(selector) if other != node and other in trails)
            linked = {crumb for crumb in trail if crumb.url}
            if linked and not any(len(linked.intersection(other)) > max(1, len(linked) / 2) for other in inner):
                yield trail
        # Some shops name each crumb, and nothing around them.
        if len(siblings := [node for node in holders if node.parent == holders[0].parent]) > 1:
            yield [crumb for node in siblings for crumb in _crumbs(page, node) if crumb.url][: MAX_CRUMBS + 1]


def doubtful_trails(page: Page) -> Iterator[Trail]:
    """Those that are trails only if they start at home: named ones with no link, and unnamed links between arrows."""
    for node in _holders(page, _selector(_NAMES)):
        trail = list(_crumbs(page, node))
        if not any(crumb.url for crumb in trail):
            yield trail
    parents = Counter(anchor.parent for anchor in page.root.css("a[href]"))
    for parent, links in parents.items():
        if parent and 1 < links <= MAX_CRUMBS:
            between = (child.text() for child in parent.iter(include_text=True) if child.tag != "a")
            if sum(bool(_ARROW.fullmatch(text.strip())) for text in between) >= links - 1:
                yield list(_crumbs(page, parent))


def selected_trail(page: Page, selector: str) -> Trail:
    return [Crumb(text_of(node), page.link(node.attrs.get("href"))) for node in dict.fromkeys(page.root.css(selector))]


def split_trail(text: str) -> Trail:
    """A path written as one text, as in a product's `category`."""
    names = _SEPARATOR.split(text) if _SEPARATOR.search(text) else text.split("/")
    return [] if "://" in text else [Crumb(name) for name in names if not name.isdigit()]


def _selector(names: Iterable[str]) -> str:
    return ",".join(f'[{attribute}*="{name}" i]' for name in names for attribute in _ATTRIBUTES)


def _holders(page: Page, selector: str) -> list[LexborNode]:
    found = dict.fromkeys(node for node in page.root.css(selector) if node.tag not in {"html", "body", "main"})
    return [node for node in islice(found, 200) if len(node.css("a")) < 400]


def _in_order(crumbs: Iterable[tuple[str, Crumb]]) -> Trail:
    listed = list(crumbs)
    if all(position.isdecimal() and len(position) < 9 for position, _ in listed):
        listed.sort(key=lambda pair: int(pair[0]))
    return [crumb for _, crumb in listed]


def _json_crumb(page: Page, linked: JsonLd, element: dict[str, Any]) -> tuple[str, Crumb]:
    item: object = next(iter(linked.values(element, "item")), {})
    inner = item if isinstance(item, dict) else {"url": item}
    url = linked.text(inner, "url") or linked.text(inner, "@id") or linked.text(inner, "id")
    name = linked.text(element, "name") or linked.text(inner, "name")
    return linked.text(element, "position"), Crumb(name, page.link(url or linked.text(element, "url")))


def _marked_crumb(page: Page, item: LexborNode, name_property: str) -> tuple[str, Crumb]:
    names = markup.properties(item, name_property) or markup.properties(item, "name")
    anchor = item.css_first("a[href], link[href]")
    name = next(filter(None, map(markup.value_of, names)), "") or text_of(anchor or item) or text_of(item)
    targets = (node.attrs.get("itemid") or node.attrs.get("content") for node in markup.properties(item, "item"))
    href = anchor.attrs.get("href") if anchor else next(targets, "")
    position = next(map(markup.value_of, markup.properties(item, "position")), "")
    return position, Crumb(name, page.link(href))


def _crumbs(page: Page, node: LexborNode, depth: int = 0, in_item: bool = False) -> Iterator[Crumb]:
    """Each link and each run of text, but for the menus that drop from a crumb."""
    if node.is_text_node:
        yield from (Crumb(name) for name in _SEPARATOR.split(tidy(node.text())) if re.search(r"\w", name))
    elif node.tag == "a":
        yield Crumb(_link_text(node), page.link(node.attrs.get("href")))
    elif not node.is_element_node or node.tag in _SKIPPED or depth > 20 or (depth and _is_menu(node, in_item)):
        return
    elif depth and node.tag in {"li", "h1", "strong"} and not node.css_first("a, script, style, svg, ul"):
        yield from (Crumb(name) for name in [text_of(node)] if re.search(r"\w", name))
    else:
        for child in node.iter(include_text=True):
            yield from _crumbs(page, child, depth + 1, in_item or node.tag == "li")


def _is_menu(node: LexborNode, in_item: bool) -> bool:
    is_list = node.tag in {"ul", "ol"} and sum(child.tag == "li" for child in node.iter()) > 1
    return bool(_MENU.search(node.attrs.sget("class"))) or (in_item and is_list)


def _link_text(anchor: LexborNode) -> str:
    """Words for screen readers count only where the link shows none."""
    return _text_without(anchor, f"{_ICON_SELECTOR}, {_SPOKEN_SELECTOR}") or _text_without(anchor, _ICON_SELECTOR)


def _text_without(anchor: LexborNode, selector: str) -> str:
    if anchor.css_first(selector):
        anchor = anchor.clone()
        for part in reversed(list(dict.fromkeys(anchor.css(selector)))):
            if part != anchor:
                part.decompose(recursive=False)
    return text_of(anchor)
