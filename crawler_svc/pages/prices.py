"""Tells the price to pay from the former or list price that a shop shows beside it."""

import re

from selectolax.lexbor import LexborNode

from crawler_svc.pages.page import matches, tidy, value_in

_STRUCK_TAGS = ("del", "s", "strike")
_STRUCK_CLASS = re.compile(
    r"line-through|strike|crossed|compare|(?<![a-z])(msrp|rrp|uvp)(?![a-z])"
    r"|(?<![a-z])(old|was|former|previous|original|origin|market|before)[-_]*price"
    r"|price[-_]*(old|was|former|previous|original|before)(?![a-z])",
    re.IGNORECASE,
)
_NOT_TO_PAY = re.compile(r"(StrikethroughPrice|ListPrice|MSRP|SRP|RegularPrice|InvoicePrice)$", re.IGNORECASE)
_CLASS_REACH = 3  # further up, a class such as "has-compare-price" describes the whole product


def is_former_price_type(price_type: str) -> bool:
    """For schema.org's `priceType`."""
    return bool(_NOT_TO_PAY.search(price_type))


def shown_price(node: LexborNode, selector: str) -> str:
    """The first text that the selector finds, without what is struck through."""
    found, attribute = matches(node, selector)
    texts = (value_in(one, attribute) if attribute else standing_text(one) for one in found if not is_struck(one))
    return next(filter(None, texts), "")


def is_struck(node: LexborNode) -> bool:
    ancestor: LexborNode | None = node
    height = 0
    while ancestor is not None and ancestor.is_element_node:
        if _strikes(ancestor, by_class=height < _CLASS_REACH):
            return True
        ancestor, height = ancestor.parent, height + 1
    return False


def standing_text(node: LexborNode) -> str:
    texts, left = [], [node]
    while left:
        one = left.pop()
        if one.is_text_node:
            texts.append(one.text())
        elif one.is_element_node and not _strikes(one) and "screen-reader-text" not in one.attrs.sget("class"):
            left += reversed(list(one.iter(include_text=True)))
    return tidy("".join(texts))


def _strikes(node: LexborNode, by_class: bool = True) -> bool:
    attributes = node.attrs
    if node.tag in _STRUCK_TAGS or "line-through" in attributes.sget("style") or "data-a-strike" in attributes:
        return True
    names = attributes.sget("class").split() if by_class else []
    return any(_STRUCK_CLASS.search(name) for name in names if not re.search(r"(^|[-_])(has|no|with|show)[-_]", name))
