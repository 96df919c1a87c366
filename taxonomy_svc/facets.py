"""Tells the promotions, facets, repeats and "Others" in a store's menu from its categories."""

import re
from functools import cache
from pathlib import Path

from aislemap.settings import Section, read_toml
from taxonomy_svc.names import Levels, name_key, plain


class FacetRules(Section, frozen=True):
    skipped: list[str]
    headings: list[str]
    others: list[str]
    examples: dict[str, list[str]]


def facet_rules() -> FacetRules:
    return read_toml(Path(__file__).with_name("facets.toml"), FacetRules)


def essence(levels: Levels) -> Levels:
    """The levels that name categories, each once in a row. A path that has none is kept whole."""
    skipped, heading, other = _patterns()
    kept: list[str] = []
    for name in levels:
        if heading.fullmatch(plain(name)):
            break
        if not skipped.fullmatch(plain(name)) and not (kept and name_key(kept[-1]) == name_key(name)):
            kept.append(name)
    while kept and other.fullmatch(plain(kept[-1])):
        kept.pop()
    return tuple(kept) or levels


def is_left_out(levels: Levels) -> bool:
    """Whether the last level adds nothing: it is a promotion, a facet, an "Other" or a repeat of its parent."""
    return len(levels) > 1 and essence(levels) == essence(levels[:-1])


@cache
def _patterns() -> list[re.Pattern[str]]:
    rules = facet_rules()
    return [re.compile("|".join(each)) for each in (rules.skipped, rules.headings, rules.others)]
