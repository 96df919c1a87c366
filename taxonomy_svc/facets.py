"""Tells the promotions, facets and repeats in a store's menu from its categories."""

import re
from functools import cache
from pathlib import Path

from aislemap.settings import Section, read_toml
from taxonomy_svc.names import Levels, name_key, plain


class FacetRules(Section, frozen=True):
    skipped: list[str]
    headings: list[str]
    examples: dict[str, list[str]]


def facet_rules() -> FacetRules:
    return read_toml(Path(__file__).with_name("facets.toml"), FacetRules)


def essence(levels: Levels) -> Levels:
    """The levels that name categories, each once in a row. A path that has none is kept whole."""
    skipped, heading = _patterns()
    kept: list[str] = []
    for name in levels:
        if heading.fullmatch(plain(name)):
            break
        if not skipped.fullmatch(plain(name)) and not (kept and name_key(kept[-1]) == name_key(name)):
            kept.append(name)
    return tuple(kept) or levels


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    rules = facet_rules()
    return re.compile("|".join(rules.skipped)), re.compile("|".join(rules.headings))
