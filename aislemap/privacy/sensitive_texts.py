"""Judges titles, search terms and the parts of a path's levels: by the lists, then by the meaning of other words."""

from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.privacy.folding import FOREIGN, LETTER, SPACE, Folded, Positions, fold, kinds_of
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
        starts, topics = self.meaning.find(_without_known_words(folded, found))
        np.bitwise_or.at(meant, folded.rows_at(starts), topics)
        foreign = folded.rows_at(np.flatnonzero(kinds_of(folded.points) == FOREIGN))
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


def _without_known_words(folded: Folded, found: Found) -> np.ndarray:
    """The lists have the last word on what they hold, so the words that a term touches are blanked."""
    points = folded.points.copy()
    sizes = found.ends - found.starts
    points[np.repeat(found.starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())] = SPACE
    for edge, step in ((found.starts, -1), (found.ends - 1, 1)):
        while len(edge := edge[kinds_of(folded.points[edge]) == LETTER]):
            points[edge := edge + step] = SPACE
    return points
