"""Spots a page whose subject is sensitive, though neither the model nor the tree has a category for it."""

import re
from collections import Counter

import polars as pl

from aislemap.privacy.sensitive import Sensitivity
from taxonomy_svc.sites.reading import PageText

_PIECE = re.compile(r"[^\W\d_](?:[^\W\d_]|'| (?! )){1,60}")
_READ_CHARACTERS = 4_000
_SHARE = 0.2  # a general shop has a health aisle too, among many


def sensitive_subject(text: PageText, sensitivity: Sensitivity) -> str:
    """The topic that the title names, or that a fifth of the page's phrases do; else ""."""
    parts = (f"{text.keywords}. {text.description}", text.body)
    for pieces in ([text.title[:_READ_CHARACTERS]], *(_PIECE.findall(part[:_READ_CHARACTERS]) for part in parts)):
        named = Counter(filter(None, sensitivity.topics_in_prose(pl.Series(pieces, dtype=pl.String))))
        if named and named.total() >= _SHARE * len(pieces):
            return str(named.most_common(1)[0][0])
    return ""
