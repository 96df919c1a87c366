"""Answers for one plain URL in microseconds, where a batch of one takes milliseconds. It runs the same patterns."""

import re
from functools import cache

from extractor_svc.extractor import NO_STORE, Extractor
from extractor_svc.items import rule_patterns
from extractor_svc.rules import shipped_stores

NO_ITEM = ("", "")
_MAX_CHARACTERS = 1000  # Python's patterns backtrack, so they get neither long URLs nor users' rules
# The reader would leave such a URL as it is, but for its scheme.
_PLAIN_URL = re.compile(
    r"(?:https?://)?(((?:[a-z0-9-]+\.)+[a-z]+)/(?:[!$&-\[\]-z|~]|%(?:2[356F]|3[DF]|[89A-F][0-9A-F]))*+)"
)


def only_item(extractor: Extractor, url: str) -> tuple[str, str] | None:
    """The store and the item's ID, or NO_ITEM; None where only `Extractor.extract` can tell."""
    if len(url) > _MAX_CHARACTERS or not (plain := _PLAIN_URL.fullmatch(url)):
        return None
    if (number := extractor.store_number(plain[2])) == NO_STORE:
        return NO_ITEM
    store, name = extractor.stores[number], extractor.store_names[number]
    if store is not shipped_stores().get(name):
        return None
    for rule, pattern in zip(store.rules, _compiled(name), strict=True):
        if found := pattern.match(plain[1]):
            if rule.kind == "none":
                return NO_ITEM
            if rule.kind == "wrapper" or rule.each or re.search("[,;|]", found["found"]):
                return None
            return name, found["found"].upper() if store.upper_case else found["found"]
    return NO_ITEM


@cache
def _compiled(shipped: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.ASCII | re.IGNORECASE) for pattern in rule_patterns(shipped_stores()[shipped])]
