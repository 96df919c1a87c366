"""Removes the bytes of who withdrew or was erased, of what is past retention, and of what has become sensitive.

Each step swaps whole files or commits a transaction, so a purge that is killed loses nothing and can run again.
"""

from datetime import datetime
from operator import attrgetter
from typing import get_args

import polars as pl

from aislemap.batching import grouped
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.progress import Progress
from aislemap.storage import filesystem
from aislemap.storage.events import PURGED_BEFORE, Area, EventLog, Part, scan_parts, stage_parts
from profile_svc.fold import SEGMENT_EVENTS
from profile_svc.live import LookUp
from profile_svc.population import Population

_ITEM = ("store", "item_id")


def purge_log(population: Population, look_up: LookUp, before: datetime, progress: Progress) -> dict[str, int]:
    """Events, waiting records and staged parts, and then the facts that were folded from them."""
    log = EventLog(population.settings)
    removed = dict.fromkeys(get_args(Area), 0)
    with log.writer():
        # Small parts are judged together, which spares the labeler a call for each.
        groups = [
            (area, parts)
            for area in get_args(Area)
            for parts in grouped(log.parts(area), attrgetter("rows"), SEGMENT_EVENTS)
        ]
        # No run is under way, so all that is staged was left by one that died.
        filesystem.remove_tree(log.staging)
        doomed = (pl.col("labelled_at") < before) | pl.col("subscriber").is_in(population.ledger.suppressed().implode())
        judge = _Judge(population.labels.sensitivity(), look_up)
        copies: list[Part] = []
        replaced: list[str] = []
        for done, (area, parts) in enumerate(groups):
            progress(done, len(groups))
            scans = (scan_parts(log.root, area, [part]).with_columns(part=pl.lit(part.path)) for part in parts)
            kept = judge.without_sensitive(pl.concat(scans).filter(~doomed.fill_null(False)).collect())
            left = dict(kept["part"].value_counts().iter_rows())
            shrunk = [part.path for part in parts if left.get(part.path, 0) < part.rows]
            copies += stage_parts(log.root, area, kept.filter(pl.col("part").is_in(shrunk)))
            replaced += shrunk
            removed[area] += sum(part.rows for part in parts) - kept.height
        with population.folder.purging(progress):
            if replaced:
                log.commit("purge", copies, replaced, {PURGED_BEFORE: before.timestamp()})
    return removed


def purge_notes(population: Population, look_up: LookUp, before: datetime) -> dict[str, int]:
    """Live actions, feedback and declared interests."""
    notes, rules = population.notes, population.labels.sensitivity()
    suppressed = set(population.ledger.suppressed())
    judge = _Judge(rules, look_up)
    actions = []
    for page in notes.pages():
        tree = population.labels.tree()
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
    removed = {
        "live actions": notes.purge("actions", suppressed, before, actions),
        "declared interests": notes.purge("declared", suppressed, before, declared),
    }
    population.database.compact()
    return removed


class _Judge:
    """Holds stored rows against today's sensitive rules: their label, their store's own path, and their host."""

    def __init__(self, rules: Sensitivity, look_up: LookUp) -> None:
        self._rules = rules
        self._look_up = look_up

    def without_sensitive(self, rows: pl.DataFrame) -> pl.DataFrame:
        hosts = list(filter(self._rules.covers_host, rows["store"].drop_nulls().unique()))
        rows = rows.filter(~pl.col("store").is_in(hosts).fill_null(False))
        rows = rows.filter(~withheld(rows, self._rules))
        for (store,), items in rows.select(_ITEM).drop_nulls().unique().group_by("store"):
            labels = self._look_up(str(store), items["item_id"])
            sensitive = items.filter(withheld(labels, self._rules))
            if sensitive.height:
                rows = rows.join(sensitive, on=_ITEM, how="anti", maintain_order="left")
        return rows
