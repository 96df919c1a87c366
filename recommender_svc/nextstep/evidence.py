"""Gathers each session's candidates for the next step, and what speaks for each."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from aislemap.ordering import run_starts
from recommender_svc.nextstep.transitions import ROW_LENGTH, pair, table_of
from recommender_svc.nextstep.views import CONTEXT, Cases
from recommender_svc.ragged import Array, best_of_rows, distinct, find, sorted_set, spans, take_rows

SIMILAR_SUBSCRIBERS = 20
SIMILAR_SESSIONS = 40
_SIGHTINGS = 150  # the latest sessions of each item, among which similar ones are sought
_MATCHED_VIEWS = 6
_LOOK_BACK, _LOOK_AHEAD = 5, 7
_DECAY = 0.6 ** np.arange(CONTEXT)


class Kind(NamedTuple):
    weight: float  # in the blend, until one is learned
    why: str


KINDS = {
    "follows": Kind(1.0, "{share:.0%} of the steps from {last} lead here"),
    "follows_two": Kind(0.3, "{share:.0%} of the steps after the last two lead here"),
    "follows_earlier": Kind(0.2, "often follows an earlier step of this session"),
    "soon": Kind(0.2, "often comes soon after {last}"),
    "soon_earlier": Kind(0.2, "often comes soon after earlier steps of this session"),
    "before": Kind(0.1, "is often viewed near the steps of this session"),
    "sessions": Kind(0.2, "is in similar sessions"),
    "sessions_after": Kind(0.1, "comes later in similar sessions"),
    "sessions_next": Kind(0.2, "comes next in similar sessions"),
    "again": Kind(0.3, "was viewed earlier in this session"),
    "own": Kind(0.8, "{share:.0%} of this subscriber's steps from {last} lead here"),
    "similar": Kind(0.3, "similar subscribers went here from {last}"),
    "habits": Kind(0.3, "this subscriber often views it"),
    "popular": Kind(0.05, "is popular"),
}
"""Each kind of evidence is a share, from 0 to about 1."""

CIRCUMSTANCES = ("views", "lately", "repeats", "is_last", "is_second", "is_third", "times_viewed")
OF_THE_CASE = ("length", "repeated", "went_back", "last_known", "two_known", "subscriber_known")
FEATURES = {name: row for row, name in enumerate((*KINDS, *CIRCUMSTANCES, *OF_THE_CASE))}

Found = tuple[Array, Array, Array]
"""Cases, items and values."""


class Candidates(NamedTuple):
    """Sorted by case and item."""

    cases: Array
    items: Array
    features: Array  # a row for each of FEATURES


class Evidence:
    def __init__(self, arrays: Mapping[str, Array], crowd: int) -> None:
        self._arrays, self._crowd, self._size = arrays, crowd, len(arrays["counts"])
        names = [name.removesuffix(".keys") for name in arrays if name.endswith(".keys")]
        self._tables = {name: table_of(arrays, name) for name in names}
        self._by_views = np.argsort(-arrays["counts"], kind="stable")[: np.count_nonzero(arrays["counts"])]

    def gather(self, cases: Cases, top: int, allowed: Array | None = None) -> Candidates:
        """An item that the model does not know has a number past those that it does."""
        known = np.where(cases.recent < self._size, cases.recent, -1)
        rows, ages = np.nonzero(cases.recent >= 0)
        viewed = cases.recent[rows, ages]
        if self._crowd > 1:  # what a caller names is not echoed, as it may be sensitive
            shown = (known[rows, ages] >= 0) & (self._arrays["counts"].take(viewed, mode="clip") > 0)
            rows, ages, viewed = rows[shown], ages[shown], viewed[shown]
        found = {
            **dict(self._of_the_crowd(known, top if allowed is None or allowed.mean() > 0.5 else max(top, ROW_LENGTH))),
            "popular": self._popular(len(known), top, allowed),
            **self._within_the_crowd(known, {**self._of_sessions(known), **self._of_similar(known, cases.users)}),
            "own": self._tables["own"].look_up(pair(cases.users, known[:, 0], self._size), max(top, 30)),
            "habits": self._tables["habits"].look_up(cases.users, max(top, 20)),
            "again": (rows, viewed, 0.3 * _DECAY[ages] ** 0.5),
        }
        keys, places = distinct(np.concatenate([asked << 32 | items for asked, items, _ in found.values()]))
        candidates = Candidates(keys >> 32, keys & 0xFFFFFFFF, np.zeros((len(FEATURES), len(keys)), np.float32))
        start = 0
        for name, (_, _, values) in found.items():
            at = places[start : (start := start + len(values))]
            np.add.at(candidates.features[FEATURES[name]], at, values.astype(np.float32, copy=False))
        self._add_circumstances(candidates, cases, known, places[len(places) - len(ages) :], ages)
        return candidates

    def published(self, cases: Cases) -> dict[str, Found]:
        """The rows of the subscriber's own matrix and of the similar subscribers', entry by entry."""
        known = np.where(cases.recent < self._size, cases.recent, -1)
        asked, users, _ = self._similar_subscribers(cases.users)
        which, items, shares = self._tables["own"].look_up(pair(users, known[asked, 0], self._size), ROW_LENGTH)
        own = self._tables["own"].look_up(pair(cases.users, known[:, 0], self._size), ROW_LENGTH)
        return {"own": own, **self._within_the_crowd(known, {"similar": (asked[which], items, shares)})}

    def _of_the_crowd(self, known: Array, top: int) -> Iterator[tuple[str, Found]]:
        def from_ages(name: str, first: int, last: int, most: int) -> Found:
            asked, items, shares = self._tables[name].look_up(known[:, first:last].ravel(), most)
            rows, ages = np.divmod(asked, last - first)
            return rows, items, shares * _DECAY[ages]

        yield "follows", self._tables["follows"].look_up(known[:, 0], max(top, 60))
        yield "follows_two", self._tables["follows_two"].look_up(pair(known[:, 1], known[:, 0], self._size), 20)
        yield "follows_earlier", from_ages("follows", 1, 3, 12)
        yield "soon", self._tables["soon"].look_up(known[:, 0], max(top, 25))
        yield "soon_earlier", from_ages("soon", 1, 4, 15)
        yield "before", from_ages("before", 0, 2, 15)

    def _popular(self, cases: int, top: int, allowed: Array | None) -> Found:
        """They fill a short list, so they are the most viewed of the items that may be offered."""
        items = (self._by_views if allowed is None else self._by_views[allowed[self._by_views]])[:top]
        return np.arange(cases).repeat(len(items)), np.tile(items, cases), np.zeros(cases * len(items))

    def _of_sessions(self, known: Array) -> dict[str, Found]:
        """Session kNN: sessions are alike by the rare and recent items that they share."""
        arrays = self._arrays
        latest = known[:, :_MATCHED_VIEWS]
        repeated = np.tril(latest[:, :, None] == latest[:, None, :], -1).any(axis=2)
        rows, ages = np.nonzero((latest >= 0) & ~repeated)
        items = latest[rows, ages]
        which, entries = take_rows(arrays["sighting_starts"], items, _SIGHTINGS)
        sightings = arrays["sightings"][entries]
        keys, neighbour_of = distinct((rows << 32)[which] | arrays["sessions"][sightings])
        rows, sessions = keys >> 32, keys & 0xFFFFFFFF
        starts, ends = arrays["session_starts"][sessions], arrays["session_starts"][sessions + 1]
        likeness = np.bincount(neighbour_of, (_DECAY[ages] * arrays["rarity"][items])[which]) / (ends - starts) ** 0.25
        anchors = np.full(len(keys), len(entries))  # the sighting of the most recent item that they share
        np.minimum.at(anchors, neighbour_of, np.arange(len(entries)))
        best = best_of_rows(rows, likeness, SIMILAR_SESSIONS)
        rows, anchors, likeness = rows[best], anchors[best], likeness[best] ** 2
        likeness /= np.bincount(rows, likeness)[rows]
        at, on_last = sightings[anchors], ages[which[anchors]] == 0
        first = np.maximum(starts[best], at - _LOOK_BACK)
        neighbours, places = spans(first, np.minimum(ends[best], at + _LOOK_AHEAD + 1) - first)
        rows, items, likeness = rows[neighbours], arrays["items"][places], likeness[neighbours]
        gaps = places - at[neighbours]
        after, following = np.flatnonzero(gaps > 0), np.flatnonzero((gaps == 1) & on_last[neighbours])
        return {
            "sessions": (rows, items, likeness),
            "sessions_after": (rows[after], items[after], likeness[after] / gaps[after]),
            "sessions_next": (rows[following], items[following], likeness[following]),
        }

    def _similar_subscribers(self, users: Array) -> Found:
        """For each case, the nearest other subscribers and their cosines, over each one's strongest interests."""
        asked = sorted_set(users)
        rows, items, weights = self._tables["tastes"].look_up(asked, 30)
        which, others, their_weights = self._tables["fans"].look_up(items, 50)
        keys, places = distinct((rows << 32)[which] | others)
        cosines, rows, others = np.bincount(places, weights[which] * their_weights), keys >> 32, keys & 0xFFFFFFFF
        best = np.flatnonzero(others != asked[rows])
        best = best[best_of_rows(rows[best], cosines[best], SIMILAR_SUBSCRIBERS)]
        cases, entries = take_rows(rows[best].searchsorted(np.arange(len(asked) + 1)), asked.searchsorted(users))
        return cases, others[best[entries]], cosines[best[entries]]

    def _of_similar(self, known: Array, users: Array) -> dict[str, Found]:
        if users.max() < 0:
            return {}
        cases, others, cosines = self._similar_subscribers(users)
        which, items, shares = self._tables["own"].look_up(pair(others, known[cases, 0], self._size), 10)
        cases, weights = cases[which], cosines[which] * shares
        return {"similar": (cases, items, weights / (np.bincount(cases, weights)[cases] + 0.5))}

    def _within_the_crowd(self, known: Array, found: dict[str, Found]) -> dict[str, Found]:
        """What single sessions and subscribers did counts only for steps that a crowd took too."""
        if self._crowd <= 1:
            return found
        rows, items, _ = self._tables["follows"].look_up(known[:, 0], ROW_LENGTH)
        common = np.sort(rows << 32 | items)
        kept = {name: find(common, rows << 32 | items)[1] for name, (rows, items, _) in found.items()}
        return {name: (rows[kept[name]], items[kept[name]], v[kept[name]]) for name, (rows, items, v) in found.items()}

    def _add_circumstances(
        self, candidates: Candidates, cases: Cases, known: Array, viewed: Array, ages: Array
    ) -> None:
        row = {name: candidates.features[at] for name, at in FEATURES.items()}
        unknown = candidates.items >= self._size
        for name, source in (("views", "counts"), ("lately", "lately"), ("repeats", "repeats")):
            self._arrays[source].take(candidates.items, mode="clip", out=row[name])
            row[name][unknown] = 0
        row["popular"][:] = row["views"] / max(len(self._arrays["items"]), 1)
        for age, name in enumerate(("is_last", "is_second", "is_third")):
            row[name][viewed[ages == age]] = 1
        np.add.at(row["times_viewed"], viewed, np.float32(1))
        recent = cases.recent
        ordered = np.sort(recent, axis=1)
        of_the_case = {
            "length": (recent >= 0).sum(axis=1),
            "repeated": (~run_starts(ordered.ravel()).reshape(ordered.shape) & (ordered >= 0))[:, 1:].sum(axis=1),
            "went_back": (recent[:, 1:] == recent[:, :1]).any(axis=1),
            "last_known": self._tables["follows"].total(known[:, 0]),
            "two_known": self._tables["follows_two"].total(pair(known[:, 1], known[:, 0], self._size)),
            "subscriber_known": self._tables["habits"].total(cases.users),
        }
        lengths = np.bincount(candidates.cases, minlength=len(recent))
        for name, values in of_the_case.items():
            row[name][:] = values.repeat(lengths)
