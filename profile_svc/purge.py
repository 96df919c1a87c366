"""Removes the bytes of who withdrew or was erased, of what is past retention, and of what has become sensitive.

Each step swaps whole files or commits a transaction, so a purge that is killed loses nothing and can run again.
"""

from datetime import datetime

import numpy as np
import polars as pl

from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.progress import Progress
from aislemap.sorted_search import positions
from profile_svc.facts import Mask
from profile_svc.live import LookUp
from profile_svc.notes import without_sensitive
from profile_svc.population import Population

_ITEM = ("store", "item_id")


def purge_log(population: Population, look_up: LookUp, before: datetime, progress: Progress) -> dict[str, int]:
    """Events, waiting records and staged parts, and then the facts that were folded from them."""
    judge = _Judge(population.labels.sensitivity(), look_up)
    removed = population.log.purge(before, judge.without_sensitive, progress)
    population.facts.purge(progress)
    return dict(removed)


def purge_notes(population: Population, look_up: LookUp, before: datetime) -> dict[str, int]:
    """Live actions, feedback and declared interests."""
    notes, rules = population.notes, population.labels.sensitivity()
    judge = _Judge(rules, look_up)
    actions = []
    for page in notes.pages():
        harmless = dict(without_sensitive(page, population.labels.tree(), rules))
        suppressed = population.ledger.suppressed_among({note.session for _, note in page if note.session})
        items = pl.DataFrame(
            [(note.store, note.item_id) for _, note in page], dict.fromkeys(_ITEM, pl.String), orient="row"
        )
        allowed = set(judge.without_sensitive(items.unique()).iter_rows())
        actions += [
            number
            for number, note in page
            if note.session in suppressed or (note.store, note.item_id) not in allowed or number not in harmless
        ]
    declarations, tree = notes.declarations(), population.labels.tree()
    features = [f"{attribute}, {value}" if label is None else None for _, attribute, value, label, _ in declarations]
    topics = rules.topics_in_texts(pl.Series(features, dtype=pl.String))
    declared = [
        number
        for (number, _, _, label, _), topic in zip(declarations, topics, strict=True)
        if topic or (label is not None and not tree.shown[label])
    ]
    return {
        "live actions": notes.purge("actions", before, actions),
        "declared interests": notes.purge("declared", before, declared),
    }


class _Judge:
    """Holds stored rows against today's sensitive rules: their label, their host, and their item's verdict."""

    def __init__(self, rules: Sensitivity, look_up: LookUp) -> None:
        self._rules = rules
        self._look_up = look_up
        self._harmless = np.zeros(0, np.uint64)  # sorted hashes, so that a purge asks about each item once

    def without_sensitive(self, rows: pl.DataFrame) -> pl.DataFrame:
        subjects = rows.select(name for name in (*_ITEM, "label") if name in rows.columns)
        hashes = subjects.hash_rows()
        is_new = positions(self._harmless, hashes.to_numpy()) < 0
        if not is_new.any():
            return rows
        new = subjects.with_columns(hash=hashes).filter(is_new).unique("hash").with_row_index("row")
        marked = self._marked(new)
        harmless = np.sort(new["hash"].filter(~marked).to_numpy())
        self._harmless = np.insert(self._harmless, self._harmless.searchsorted(harmless), harmless)
        return rows.filter(~hashes.is_in(new["hash"].filter(marked).implode())) if marked.any() else rows

    def _marked(self, subjects: pl.DataFrame) -> Mask:
        stores = subjects["store"].drop_nulls().unique()
        hosts = stores.filter(self._rules.topics_of_hosts(stores) != "").implode()
        marked: Mask = subjects["store"].is_in(hosts).fill_null(False).to_numpy() | withheld(subjects, self._rules)
        for (store,), items in subjects.drop_nulls(_ITEM).group_by("store"):
            marked[items["row"].to_numpy()] |= withheld(self._look_up(str(store), items["item_id"]), self._rules)
        return marked
