"""Records whose item has no label yet. They become events once the catalogue has it."""

import polars as pl

from aislemap.batching import grouped
from aislemap.ports.labeler import Labeler
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from aislemap.settings import Settings
from aislemap.storage.events import EventLog, Part, scan_parts, stage_parts
from aislemap_app.wiring.labeler import open_labeler

REVISION = "catalog_revision"
"""In a commit's details: all that waits was looked up in this revision of the catalogue."""

_GROUP_ROWS = 1_000_000


def settle(settings: Settings) -> int:
    """Counts the events that it adds."""
    log = EventLog(settings)
    with log.writer():
        return settle_locked(settings, log, open_labeler(settings))


def settle_locked(settings: Settings, log: EventLog, labeler: Labeler) -> int:
    revision = labeler.revision()
    tried = [commit.details[REVISION] for commit in log.commits() if REVISION in commit.details]
    parts = log.parts("waiting")
    if not parts or tried[-1:] == [revision]:
        return 0
    sensitivity, suppressed = Sensitivity(settings), ConsentLedger(settings).suppressed()
    added: list[Part] = []
    removed: list[str] = []
    for group in grouped(sorted(parts, key=lambda part: part.day), lambda part: part.rows, _GROUP_ROWS):
        by_store = scan_parts(log.root, "waiting", group).collect().partition_by("store", as_dict=True)
        rows = pl.concat(
            rows.hstack(labeler.look_up(str(store), rows["item_id"])) for (store,), rows in by_store.items()
        )
        if rows["label_id"].null_count() == rows.height:
            continue
        rows = rows.filter(~withheld(rows, sensitivity)).filter(~pl.col("subscriber").is_in(suppressed.implode()))
        waits = rows["label_id"].is_null()
        added += stage_parts(log.root, "events", rows.filter(~waits))
        added += stage_parts(log.root, "waiting", rows.filter(waits))
        removed += [part.path for part in group]
    if removed:
        log.commit("settle", added, removed, {REVISION: revision})
    return sum(part.rows for part in added if part.area == "events")


def missing_items(settings: Settings) -> pl.DataFrame:
    """(store, item_id, records, subscribers), the most wanted first."""
    return (
        EventLog(settings)
        .scan("waiting")
        .group_by("store", "item_id")
        .agg(records=pl.len(), subscribers=pl.col("subscriber").n_unique())
        .sort("subscribers", "records", "store", "item_id", descending=[True, True, False, False])
        .collect()
    )
