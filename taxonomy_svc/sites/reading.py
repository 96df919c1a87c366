"""The text of a page, by the place where it stands, with that of its frames and of what its scripts write."""

from typing import NamedTuple

from selectolax.lexbor import LexborNode

from aislemap.formats.frames import documents
from aislemap.ports.sites import Page

MAX_HTML_CHARACTERS = 4 << 20
MAX_PLACE_CHARACTERS = 50_000
_MAX_HEADINGS, _MAX_LINKS, _MAX_NODE_CHARACTERS = 100, 400, 1_000

_UNSEEN = ["script", "style", "template", "svg", "iframe", "noframes", "title"]
_META_PLACES = {"keywords": "keywords", "description": "description", "og:description": "description"}
_META_PLACES |= {"og:title": "title", "og:site_name": "title"}


class PageText(NamedTuple):
    title: str
    keywords: str
    description: str
    headings: str
    links: str
    body: str


def read_page(page: Page) -> PageText:
    found: dict[str, list[str]] = {place: [] for place in PageText._fields}
    for tree in documents((page.html or "")[:MAX_HTML_CHARACTERS], page.url, page.frames):
        for node in tree.css("title:not(svg *), meta[content], img[alt]"):
            if node.tag == "title":
                found["title"].append(node.text())
                continue
            attributes = node.attributes
            if node.tag == "img":
                found["links"].append(attributes["alt"] or "")
            elif place := _META_PLACES.get((attributes.get("name") or attributes.get("property") or "").lower()):
                found[place].append(attributes["content"] or "")
        tree.strip_tags(_UNSEEN)
        found["headings"] += [_short_text(node) for node in tree.css("h1, h2, h3")[:_MAX_HEADINGS]]
        found["links"] += [_short_text(node) for node in tree.css("a:not(:empty)")[:_MAX_LINKS]]
        if tree.body:
            found["body"].append(tree.body.text(separator=" "))
    return PageText(*map(_joined, found.values()))


def _short_text(node: LexborNode) -> str:
    """An unclosed heading or link holds all the rest of the page."""
    return node.text(separator=" ")[:_MAX_NODE_CHARACTERS]


def _joined(pieces: list[str]) -> str:
    text = " ".join(pieces)
    return text if len(text) <= MAX_PLACE_CHARACTERS else " ".join(text.split())[:MAX_PLACE_CHARACTERS]
