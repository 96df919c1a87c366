"""A parsed page, and the selectors that read it."""

import re
from functools import cached_property
from urllib.parse import urldefrag, urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from aislemap.errors import BadInputError, LimitError

# Parsing takes quadratic time in the depth of unclosed tags.
MAX_TAGS = 200_000
MAX_UNCLOSED = 10_000

_NESTING = re.compile(r"<(/?)(?!(?:a|br|d[dt]|hr|img|input|li|link|meta|option|p|path|source|t[dhr])\b)[a-z]", re.I)
_ATTRIBUTE = re.compile(r"(.*?)\s*@([\w-]+)")
_NEXT = re.compile(r"(next( page)?|下一页|下页|weiter|suivant|další)\W*", re.IGNORECASE)


class Page:
    def __init__(self, html: str, url: str = "") -> None:
        tags = html.count("<")
        marks = _NESTING.findall(html) if MAX_UNCLOSED < tags <= MAX_TAGS else []
        if tags > MAX_TAGS or marks.count("") - marks.count("/") > MAX_UNCLOSED:
            raise LimitError(f"the page has more than {MAX_TAGS:,} tags, or leaves more than {MAX_UNCLOSED:,} open")
        self.html = html
        self.url = url
        self.tree = LexborHTMLParser(html)
        root = self.tree.root
        assert root is not None  # an HTML parser makes one even of nothing
        self.root = root

    @cached_property
    def base(self) -> str:
        return resolve(self.url, pick(self.root, "base @href")) or self.url

    def link(self, href: str | None) -> str:
        """The absolute URL without its fragment, or nothing where `href` leads to no other page."""
        href = (href or "").strip()
        if not href or href.lower().startswith(("#", "javascript:", "mailto:", "tel:", "data:")):
            return ""
        return resolve(self.base, href)

    def meta(self, *names: str) -> str:
        return next((content for name in names if (content := self._metas.get(name))), "")

    def next_link(self) -> str:
        """Where a pager leads."""
        if marked := pick(self.root, "a[rel~=next], link[rel~=next] @href"):
            return self.link(marked)
        if not _NEXT.search(self.html):
            return ""
        anchors = (anchor for anchor in self.root.css("a[href]") if _NEXT.fullmatch(text_of(anchor)))
        return next((self.link(anchor.attrs.get("href")) for anchor in anchors), "")

    @cached_property
    def _metas(self) -> dict[str, str]:
        metas = (node.attrs for node in reversed(self.root.css("meta[content]")))
        return {(meta.sget("property") or meta.sget("name")).lower(): tidy(meta.sget("content")) for meta in metas}


def resolve(base: str, href: str) -> str:
    try:
        return urldefrag(urljoin(base, href)).url
    except ValueError:
        return ""


def tidy(text: str) -> str:
    """On one line, and without the half characters that JSON can spell."""
    return " ".join(text.split()).encode(errors="ignore").decode()


def text_of(node: LexborNode) -> str:
    return " ".join(node.text().split())


def picks(node: LexborNode, selector: str) -> list[str]:
    """The text of each match of a CSS selector. One that ends in `@name` gives that attribute; alone, the node's."""
    found, attribute = matches(node, selector)
    return [value_in(match, attribute) if attribute else text_of(match) for match in found]


def matches(node: LexborNode, selector: str) -> tuple[list[LexborNode], str]:
    """The elements, and the attribute that the selector names."""
    css, attribute = _parts(selector)
    return node.css(css) if css else [node] if attribute else [], attribute


def value_in(node: LexborNode, attribute: str) -> str:
    return tidy(node.attrs.sget(attribute))


def pick(node: LexborNode, selector: str) -> str:
    return next(filter(None, picks(node, selector)), "")


def check_selector(selector: str, origin: str, elements: bool = False) -> None:
    """One of `elements` cannot end in an attribute."""
    try:
        root = Page("").root
        _ = root.css(selector) if elements else picks(root, selector)
    except SelectolaxError as error:
        raise BadInputError(f"{origin}: {selector!r} is not a CSS selector") from error


def _parts(selector: str) -> tuple[str, str]:
    found = _ATTRIBUTE.fullmatch(selector)
    return (found[1], found[2]) if found else (selector, "")
