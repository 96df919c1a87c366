"""Spots a page whose subject is sensitive, though neither the model nor the tree has a category for it."""

import re
from collections import Counter

from aislemap.privacy.sensitive import Sensitivity
from taxonomy_svc.sites.reading import PageText

_PIECE = re.compile(r"[^\W\d_](?:[^\W\d_]|'| (?! )){1,60}")
_READ_CHARACTERS = 4_000
_SHARE = 0.2  # a general shop has a health aisle too, among many


def sensitive_subject(text: PageText, sensitivity: Sensitivity) -> str:
    """The topic that the title names, or that a fifth of the page's phrases do; else ""."""
    if topic := sensitivity.topic_in(text.title[:_READ_CHARACTERS]):
        return topic
    for part in (f"{text.keywords}. {text.description}", text.body):
        topics = [sensitivity.topic_in(piece) for piece in _PIECE.findall(part[:_READ_CHARACTERS])]
        if (named := Counter(filter(None, topics))) and named.total() >= _SHARE * len(topics):
            return named.most_common(1)[0][0]
    return ""
