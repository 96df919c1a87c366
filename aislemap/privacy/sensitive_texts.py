"""Judges titles, search terms and the parts of a path's levels: by the lists, then by the meaning of other words."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aislemap.privacy.folding import FOREIGN, LETTER, Folded, Positions, fold, kinds_of
from aislemap.privacy.sensitive_meaning import Meaning
from aislemap.privacy.sensitive_words import Found, Role, Topics, Vocabulary

UNREADABLE = 1 << 62
"""The bit of a text with letters that neither judge knows."""

_FOREIGN_LETTERS, _FOREIGN_SHARE = 3, 0.15  # fewer are ornaments, or one broken sign


class Reading(NamedTuple):
    """What each of some texts holds."""

    roles: Topics  # by the lists, a column for each Role
    meant: Topics  # by meaning, or UNREADABLE
    folded: Folded
    found: Found
    meant_at: Positions

    def in_free_text(self) -> Topics:
        named = self.roles[:, Role.WORDS] | self.roles[:, Role.NAMES] | self.meant
        topics: Topics = named & ~self.roles[:, Role.UNLESS]
        return topics


class Reader(NamedTuple):
    vocabulary: Vocabulary
    meaning: Meaning

    def read(self, texts: pl.Series) -> Reading:
        folded = fold(texts)
        found = self.vocabulary.find(folded)
        roles = found.by_row(len(texts))
        meant = roles[:, Role.MEANT].copy()
        kinds = kinds_of(folded.points)
        starts, topics = self.meaning.find(folded.points)
        # The shipped lists have the last word on what they hold. Users' terms do not: they may weaken nothing.
        shipped = (found.roles & self.vocabulary.shipped_topics).any(axis=1)
        kept = _untouched(starts, np.flatnonzero(kinds != LETTER), found.starts[shipped], found.ends[shipped])
        starts, topics = starts[kept], topics[kept]
        np.bitwise_or.at(meant, folded.rows_at(starts), topics)
        foreign = folded.rows_at(np.flatnonzero(kinds == FOREIGN))
        enough = np.maximum(_FOREIGN_LETTERS, _FOREIGN_SHARE * np.diff(folded.starts, append=len(folded.points)))
        meant[np.bincount(foreign, minlength=len(texts)) >= enough] |= UNREADABLE
        return Reading(roles, meant, folded, found, starts)

    def evidence(self, text: str, bit: int) -> str:
        """Why a text has this topic, in words."""
        if 1 << bit == UNREADABLE:
            return "it is in a script that aislemap cannot judge"
        reading = self.read(pl.Series([text]))
        whole, found = reading.folded.text(), reading.found
        for roles, reason in ((range(Role.HARMLESS), "is on the lists"), ([Role.MEANT], "has that meaning")):
            for at in np.flatnonzero((found.roles[:, roles] >> bit & 1).any(axis=1)):
                return f"{whole[found.starts[at] : found.ends[at]].strip('| ')!r} {reason}"
        meant = (f"{whole[at:].split()[0]!r} has that meaning" for at in reading.meant_at)
        return next(meant, "its name is on the lists")


def _untouched(words: Positions, gaps: Positions, starts: Positions, ends: Positions) -> NDArray[np.bool_]:
    """Marks the words that lie outside all these spans, which are in order. `gaps` are the places of non-letters."""
    word_ends = gaps[gaps.searchsorted(words, "right")]
    reach = np.concatenate([[0], np.maximum.accumulate(ends)])
    return np.asarray(reach[starts.searchsorted(word_ends)] <= words + 1)
