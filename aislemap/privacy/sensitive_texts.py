"""Judges titles, search terms and the parts of a path's levels: by the lists, then by meaning."""

from typing import NamedTuple

import numpy as np
import polars as pl

from aislemap.privacy.folding import FOREIGN, Folded, fold, kinds_of
from aislemap.privacy.sensitive_meaning import Bar, Meaning, Weighing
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
    weighing: Weighing

    def in_free_text(self) -> Topics:
        allowed = ~self.roles[:, Role.UNLESS]
        listed = (self.roles[:, Role.WORDS] | self.roles[:, Role.NAMES]) & allowed
        return np.where(listed, listed, self.meant & allowed)


class Reader(NamedTuple):
    vocabulary: Vocabulary
    meaning: Meaning

    def read(self, texts: pl.Series, bar: Bar) -> Reading:
        folded = fold(texts)
        found = self.vocabulary.find(folded)
        roles = found.by_row(len(texts))
        # Only the shipped lists may call a phrase harmless: users' terms weaken nothing.
        harmless = (found.roles[:, Role.HARMLESS] & self.vocabulary.shipped_topics) != 0
        weighing = self.meaning.weigh(folded, found.starts[harmless], found.ends[harmless])
        meant = weighing.meant(bar)
        foreign = folded.rows_at(np.flatnonzero(kinds_of(folded.points) == FOREIGN))
        enough = np.maximum(_FOREIGN_LETTERS, _FOREIGN_SHARE * np.diff(folded.starts, append=len(folded.points)))
        meant[np.bincount(foreign, minlength=len(texts)) >= enough] |= UNREADABLE
        return Reading(roles, meant, folded, found, weighing)

    def evidence(self, text: str, bit: int) -> str:
        """Why a text has this topic, in words."""
        if 1 << bit == UNREADABLE:
            return "it is in a script that aislemap cannot judge"
        reading = self.read(pl.Series([text]), Bar.TITLE)
        whole, found = reading.folded.text(), reading.found
        for at in np.flatnonzero((found.roles[:, : Role.HARMLESS] >> bit & 1).any(axis=1)):
            return f"{whole[found.starts[at] : found.ends[at]].strip('| ')!r} is on the lists"
        if word := whole[reading.weighing.starts[0] : reading.weighing.ends[0]].strip():
            return f"{word!r} has that meaning"
        return "its name is on the lists"
