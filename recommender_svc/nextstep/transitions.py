"""Counts what follows what: for the crowd, and for each subscriber."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aislemap.ordering import run_starts, stable_order
from recommender_svc.nextstep.views import Views, session_starts
from recommender_svc.ragged import Array, best_of_rows, distinct, find, row_starts, run_ranks, sorted_set, take_rows

ROW_LENGTH = 200
WINDOW = 5
RECENT_SHARE = 0.1


class Table(NamedTuple):
    """For each key, its likeliest items first."""

    keys: Array
    starts: Array
    items: Array
    shares: Array
    totals: Array  # of each key: the weight that its shares rest on

    def look_up(self, keys: Array, most: int) -> tuple[Array, Array, Array]:
        """The place of the key asked, the item and its share, for the first entries of each key."""
        rows, found = find(self.keys, keys)
        asked = np.flatnonzero(found)
        which, entries = take_rows(self.starts, rows[asked], most)
        return asked[which], self.items[entries], self.shares[entries]

    def total(self, keys: Array) -> Array:
        rows, found = find(self.keys, keys)
        totals = np.zeros(len(keys), np.float32)
        totals[found] = self.totals[rows[found]]
        return totals


def table_of(arrays: Mapping[str, Array], name: str) -> Table:
    return Table(*(arrays[f"{name}.{field}"] for field in Table._fields))


def pair(first: Array, second: Array, size: int) -> Array:
    """One key for two numbers, the second under `size`; -1 where either is missing."""
    return np.where((first >= 0) & (second >= 0), first.astype(np.int64) * size + second, -1)


def count_transitions(views: Views, crowd: int) -> dict[str, Array]:
    """All that the model looks up. What others may be shown rests on `crowd` users or more."""
    size = len(views.names)
    items, users, depths = views.items.astype(np.int64), views.users.astype(np.int64), run_ranks(views.sessions)

    def table(keys: Array, places: Array, weights: Array, shared: bool = True) -> Table:
        return _table(keys, items[places], weights, size, users[places], crowd if shared else 1)

    steps, third = np.flatnonzero(depths >= 1), np.flatnonzero(depths >= 2)
    later = [np.flatnonzero(depths >= gap) for gap in range(1, WINDOW + 1)]
    gaps = np.arange(1, WINDOW + 1).repeat([len(places) for places in later])
    near, everywhere = np.concatenate(later), np.arange(len(items))
    known = everywhere[users < len(views.pseudonyms)]
    own = steps[users[steps] < len(views.pseudonyms)]
    tables = {
        "follows": table(items[steps - 1], steps, views.weights[steps]),
        "follows_two": table(pair(items[third - 2], items[third - 1], size), third, views.weights[third]),
        "soon": table(items[near - gaps], near, gaps**-0.5),
        "before": table(items[near], near - gaps, gaps**-0.5),
        "own": table(pair(users[own], items[own - 1], size), own, views.weights[own], shared=False),
        "habits": table(users[known], known, views.weights[known], shared=False),
    }
    viewers = np.bincount(sorted_set(users * size + items) % size, minlength=size)
    rarity = np.log1p(views.session_count / np.maximum(viewers, 1)).astype(np.float32)
    tables["tastes"], tables["fans"] = _tastes(tables["habits"], rarity)
    counts = np.bincount(items, minlength=size) * (viewers >= crowd)
    lately = np.bincount(items[-int(len(items) * RECENT_SHARE) - 1 :], minlength=size) * (viewers >= crowd)
    firsts = ~_seen_before(views.sessions.astype(np.int64) * size + items)
    newest_first = np.flatnonzero(firsts)[::-1]
    last_sessions = np.full(len(views.pseudonyms), -1)
    np.maximum.at(last_sessions, users[known], views.sessions[known])
    return {
        **{f"{name}.{field}": array for name, table in tables.items() for field, array in table._asdict().items()},
        "counts": counts.astype(np.float32),
        "lately": lately.astype(np.float32),
        "repeats": (np.bincount(items[~firsts], minlength=size) / (counts + 3) * (counts > 0)).astype(np.float32),
        "rarity": rarity,
        "session_starts": session_starts(views),
        "sighting_starts": row_starts(items[newest_first], size),
        "sightings": newest_first[stable_order(items[newest_first])].astype(np.int32),
        "last_sessions": last_sessions,
    }


def _seen_before(keys: Array) -> Array:
    order = stable_order(keys)
    seen = np.empty(len(keys), bool)
    seen[order] = ~run_starts(keys[order])
    return seen


def _table(keys: Array, items: Array, weights: Array, size: int, users: Array, crowd: int) -> Table:
    """Each row is normalised after weighting."""
    keys, rows = distinct(keys)
    cells, cell_of = distinct(rows * size + items)
    sums, totals = np.bincount(cell_of, weights), np.bincount(rows, weights)
    if crowd > 1:
        shared = np.bincount(sorted_set(cell_of << 32 | users) >> 32) >= crowd
        cells, sums = cells[shared], sums[shared]
    rows, items = np.divmod(cells, size)
    return _ranked(keys, rows, items, sums / totals[rows], totals)


def _ranked(keys: Array, rows: Array, items: Array, shares: Array, totals: Array) -> Table:
    best = best_of_rows(rows, shares, ROW_LENGTH)
    heads = np.flatnonzero(run_starts(rows[best]))
    used = rows[best][heads]
    items, shares = items[best].astype(np.int32), shares[best].astype(np.float32)
    return Table(keys[used], np.append(heads, len(best)), items, shares, totals[used].astype(np.float32))


def _tastes(habits: Table, rarity: Array) -> tuple[Table, Table]:
    """Each user's interests as a unit vector over items, by user and by item, so that a dot product is a cosine."""
    rows = np.arange(len(habits.keys)).repeat(np.diff(habits.starts))
    weights = np.log1p(habits.shares * habits.totals[rows]) * rarity[habits.items]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    by_item = _ranked(np.arange(len(rarity)), habits.items, habits.keys[rows], weights, rarity)
    return _ranked(habits.keys, rows, habits.items, weights, habits.totals), by_item
