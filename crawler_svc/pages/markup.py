"""schema.org data in a page, in JSON-LD, microdata or RDFa, as shops really write it."""

import html
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborNode

from crawler_svc.pages.page import Page, text_of, tidy

Thing = dict[str, Any]

_MOST_MARKED = 40  # elements of one type or property that are looked at
_TRAILING_COMMA = re.compile(r",\s*(?=[\]}])")
_COMMENT = re.compile(r"/\*.{0,500}?\*/|^[ \t]*//.*?$|<!\[CDATA\[|\]\]>", re.DOTALL | re.MULTILINE)
_JSON = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


class JsonLd:
    def __init__(self, page: Page) -> None:
        scripts = page.root.css('script[type*="ld+json" i]')
        self._things = [thing for script in scripts for thing in _objects(_documents(script.text()))]

    def of_type(self, *names: str) -> list[Thing]:
        """The outermost first."""
        wanted = {name.lower() for name in names}
        return [thing for thing in self._things if wanted & _types(thing)]

    def values(self, thing: Thing, name: str) -> list[Any]:
        """A property's values, with references to other things followed."""
        value = thing.get(name)
        found = [one for part in _listed(value) for one in _listed(part)]
        return [self._by_id.get(str(one["@id"]), one) if _is_reference(one) else one for one in found]

    def text(self, thing: Thing, name: str) -> str:
        """A property's text; of a thing, its name."""
        for value in self.values(thing, name):
            text = value.get("name") or value.get("@value") if isinstance(value, dict) else value
            if isinstance(text, str) and text.strip():
                return tidy(_TAG.sub("", html.unescape(html.unescape(text))))
        return ""

    @cached_property
    def _by_id(self) -> dict[str, Thing]:
        return {str(thing["@id"]): thing for thing in reversed(self._things) if "@id" in thing and len(thing) > 1}


def _documents(text: str) -> list[Any]:
    """A script may hold several documents, and comments and commas that JSON forbids."""
    for attempt in (text, _TRAILING_COMMA.sub("", _COMMENT.sub("", text)).replace("\\'", "'")):
        documents, end = [], 0
        try:
            while start := re.compile(r"[\[{]").search(attempt, end):
                document, end = _JSON.raw_decode(attempt, start.start())
                documents.append(document)
        except (ValueError, RecursionError):
            continue
        break
    return documents


def _objects(documents: list[Any]) -> Iterator[Thing]:
    queue = list(documents)
    for value in queue:
        if isinstance(value, dict):
            yield value
        if isinstance(value, dict | list):
            queue.extend(value.values() if isinstance(value, dict) else value)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _types(thing: Thing) -> set[str]:
    return {_term(str(name)) for name in _listed(thing.get("@type") or thing.get("type"))}


def _is_reference(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"@id"}


def _term(name: str) -> str:
    """`https://schema.org/Product`, `schema:Product` and `product` are one type."""
    return re.split(r"[/:#]", name.strip().rstrip("/"))[-1].lower()


def _marked(node: LexborNode, name: str, attributes: tuple[str, ...]) -> list[LexborNode]:
    selector = ",".join(f'[{attribute}*="{name}" i]' for attribute in attributes)
    return [
        match
        for match in dict.fromkeys(node.css(selector)[:_MOST_MARKED])
        if any(_term(term) == name.lower() for key in attributes for term in match.attrs.sget(key).split())
    ]


def scopes(node: LexborNode, type_name: str) -> list[LexborNode]:
    """The elements that microdata or RDFa give a type."""
    return _marked(node, type_name, ("itemtype", "typeof"))


def properties(scope: LexborNode, name: str) -> list[LexborNode]:
    """The elements that hold a property, at any depth."""
    return _marked(scope, name, ("itemprop", "property", "rel"))


def own_properties(scope: LexborNode, name: str) -> list[LexborNode]:
    """Those that are not of another thing nested in this one."""
    return [node for node in properties(scope, name) if _owner(node) == scope]


def beside(node: LexborNode, name: str) -> str:
    """Another property of the thing that this one belongs to, also where it is a link."""
    found = own_properties(owner, name) if (owner := _owner(node)) else []
    return next((one.attrs.sget("href") or value_of(one) for one in found), "")


def value_of(node: LexborNode) -> str:
    return tidy(node.attrs.sget("content")) or text_of(node) or tidy(node.attrs.sget("alt"))


def _owner(node: LexborNode) -> LexborNode | None:
    parent = node.parent
    while parent is not None and parent.is_element_node:
        if "itemtype" in parent.attrs or "typeof" in parent.attrs:
            return parent
        parent = parent.parent
    return None
