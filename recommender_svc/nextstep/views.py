"""Views as arrays: what the next-step model learns from, and what it is asked."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from aislemap.ordering import run_starts
from recommender_svc.model_files import Texts
from recommender_svc.ragged import Array, distinct, row_starts, run_ranks, spans

CONTEXT = 20  # the latest views of a session that bear on the next
_TEXTS = ("names", "titles", "pseudonyms")


class Views(NamedTuple):
    """Sessions in order of their start, each with its views together and in order."""

    names: list[str]  # of items, sorted
    titles: list[str]
    pseudonyms: list[str]  # sorted; a session of nobody known has a user of its own, numbered after these
    items: Array
    sessions: Array
    users: Array
    weights: Array
    stored_at: Array  # seconds since 1970, from which retention counts

    @property
    def session_count(self) -> int:
        return int(self.sessions[-1]) + 1 if len(self.sessions) else 0

    def columns(self) -> tuple[Array, ...]:
        return self.items, self.sessions, self.users, self.weights, self.stored_at

    def split(self, share: float, most_later: int) -> tuple["Views", "Views"]:
        """The earlier and the later sessions. Both keep the numbers of items and users."""
        cut = max(int(len(self.items) * share), len(self.items) - most_later)
        cut = int(self.sessions.searchsorted(self.sessions[cut])) or cut
        earlier, later = [column[:cut] for column in self.columns()], [column[cut:] for column in self.columns()]
        later[1] = later[1] - later[1][0]
        return Views(*self[:3], *earlier), Views(*self[:3], *later)

    def only(self, kept: Array) -> "Views":
        """These views, with no name left of an item or a user that the others alone had."""
        items, sessions, users, weights, stored_at = (column[kept] for column in self.columns())
        (named, items), (known, users) = distinct(items), distinct(users)
        used = np.bincount(named, minlength=len(self.names)).tolist()
        pseudonyms = [self.pseudonyms[user] for user in known[known < len(self.pseudonyms)].tolist()]
        names, titles = list(compress(self.names, used)), list(compress(self.titles, used))
        return Views(names, titles, pseudonyms, items, run_starts(sessions).cumsum() - 1, users, weights, stored_at)

    def packed(self) -> dict[str, Array]:
        kinds = (np.int32, np.int32, np.int32, np.float32, np.uint32)
        arrays = {name: getattr(self, name).astype(kind) for name, kind in zip(self._fields[3:], kinds, strict=True)}
        for name in _TEXTS:
            arrays |= Texts.packed(name, getattr(self, name))
        return arrays

    @classmethod
    def unpacked(cls, arrays: Mapping[str, Array]) -> "Views":
        names, titles, pseudonyms = (Texts(arrays, name).all() for name in _TEXTS)
        return cls(names, titles, pseudonyms, *(arrays[name] for name in cls._fields[3:]))


class Cases(NamedTuple):
    """Sessions so far."""

    recent: Array  # a row each: the last item, the one before, and so on, then -1
    users: Array  # -1 for nobody known

    def rows(self, rows: slice) -> "Cases":
        return Cases(self.recent[rows], self.users[rows])


def cases_before(items: Array, ends: Array, lengths: Array, users: Array) -> Cases:
    """The sessions that run up to, and leave out, these places."""
    recent = np.full((len(ends), CONTEXT), -1, np.int64)
    rows, ages = spans(np.zeros_like(ends), np.minimum(lengths, CONTEXT))
    recent[rows, ages] = items[ends[rows] - 1 - ages]
    return Cases(recent, users.astype(np.int64))


def held_out_steps(views: Views, most: int) -> tuple[Cases, Array]:
    """Prefixes of the sessions, shuffled, and the item that followed each."""
    depths = run_ranks(views.sessions)
    places = np.random.default_rng(0).permutation(np.flatnonzero(depths))[:most]
    return cases_before(views.items, places, depths[places], views.users[places]), views.items[places]


def session_starts(views: Views) -> Array:
    return row_starts(views.sessions, views.session_count)
