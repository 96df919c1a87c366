"""Keeps the live actions on items in step with the catalogue."""

import polars as pl

from aislemap.privacy.consent import ConsentLedger
from aislemap.settings import Settings
from aislemap.storage.database import open_database
from profile_svc.database import SCHEMA
from profile_svc.live import LookUp
from profile_svc.notes import Notes
from profile_svc.tree import Labels


def relabel_actions(settings: Settings, ledger: ConsentLedger, look_up: LookUp) -> None:
    """Gives each the label that its item has now. It needs only the database."""
    database = open_database(settings, SCHEMA)
    notes, labels = Notes(database, ledger), Labels(settings, database, list)
    moved: dict[tuple[str, str], int] = {}
    for (store,), items in notes.items().group_by("store"):
        found = look_up(str(store), items["item_id"]).select(
            "label_id", "label", pl.col("taxonomy_version").fill_null(0)
        )
        codes = labels.add(found.drop_nulls().unique().iter_rows()).codes
        for item_id, code, label_id in zip(items["item_id"], items["label"], found["label_id"], strict=True):
            if label_id and codes[label_id] != code:
                moved[str(store), item_id] = codes[label_id]
    notes.relabel(moved)
