"""Removes the bytes of who withdrew or was erased, of what is past retention, and of what has become sensitive.

Each step swaps whole files or commits a transaction, so a purge that is killed loses nothing and can run again.
"""

from datetime import datetime

import polars as pl

from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.progress import Progress
from aislemap.storage.events import EventLog
from profile_svc.live import LookUp
from profile_svc.population import Population

_ITEM = ("store", "item_id")


def purge_log(population: Population, look_up: LookUp, before: datetime, progress: Progress) -> dict[str, int]:
    """Events, waiting records and staged parts, and then the facts that were folded from them."""
    judge = _Judge(population.labels.sensitivity(), look_up)
    removed = EventLog(population.settings).purge(before, judge.without_sensitive, progress)
    population.folder.purge(progress)
    return dict(removed)


def purge_notes(population: Population, look_up: LookUp, before: datetime) -> dict[str, int]:
    """Live actions, feedback and declared interests."""
    notes, rules = population.notes, population.labels.sensitivity()
    judge = _Judge(rules, look_up)
    actions = []
    for page in notes.pages():
        tree = population.labels.tree()
        suppressed = population.ledger.suppressed_among({note.session for _, note in page if note.session})
        items = pl.DataFrame(
            [(note.store, note.item_id) for _, note in page], dict.fromkeys(_ITEM, pl.String), orient="row"
        )
        allowed = set(judge.without_sensitive(items.unique()).iter_rows())
        actions += [
            number
            for number, note in page
            if note.session in suppressed or (note.store, note.item_id) not in allowed or note.is_sensitive(tree, rules)
        ]
    declarations, tree = notes.declarations(), population.labels.tree()
    declared = [
        number
        for number, attribute, value, label, _ in declarations
        if (rules.mentions(f"{attribute}, {value}") if label is None else not tree.shown[label])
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

    def without_sensitive(self, rows: pl.DataFrame) -> pl.DataFrame:
        if hosts := list(filter(self._rules.covers_host, rows["store"].drop_nulls().unique())):
            rows = rows.filter(~pl.col("store").is_in(hosts).fill_null(False))
        if "label" in rows.columns:
            rows = rows.filter(~withheld(rows.select("label"), self._rules))
        for (store,), items in rows.select(_ITEM).drop_nulls().unique().group_by("store"):
            sensitive = items.filter(withheld(self._look_up(str(store), items["item_id"]), self._rules))
            if sensitive.height:
                rows = rows.join(sensitive, on=_ITEM, how="anti", maintain_order="left")
        return rows
