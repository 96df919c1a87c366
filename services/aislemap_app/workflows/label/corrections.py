"""Keeps stored rows in step with the catalogue: a waiting row becomes an event, and an event takes its new label."""

from collections.abc import Callable
from functools import partial

import polars as pl

from aislemap.ports.labeler import Labeler
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import VERDICT, withheld
from aislemap.storage.events import EventLog
from aislemap.storage.events.edit import Edit
from aislemap.storage.events.rows import LABEL_COLUMNS
from extractor_svc import item_labels

LookUp = Callable[[pl.DataFrame], pl.DataFrame]
"""For each `store` and `item_id`, in order: `item_id`, the label's columns, and perhaps a verdict."""

_KEY = ["store", "item_id", "label_id", "label"]
_IS_SITE = pl.col("item_id").is_null()


def follow_catalog(
    log: EventLog,
    labeler: Labeler,
    sensitivity: Sensitivity,
    relabel_live_actions: Callable[[], None],
    only_added_since: str = "",
) -> int:
    """Call it inside `log.writer`. It counts the events that it adds.

    If no item has changed since the revision `only_added_since`, the events need not be looked at.
    """
    revision, followed = labeler.revision(), log.state["catalogue"]
    if revision == followed:
        return 0
    edit = log.edit()
    change = _change(edit, partial(with_item_labels, labeler=labeler, sensitivity=sensitivity))
    if not only_added_since or only_added_since != followed:
        relabel_live_actions()
        edit.rewrite(edit.parts(["events"]), change)
    before = edit.growth("events")
    edit.rewrite(edit.parts(["waiting", "duplicates"]), change)
    edit.commit(partial(log.state.__setitem__, "catalogue", revision))
    return edit.growth("events") - before


def follow_sites(log: EventLog, look_up: Callable[[pl.Series], pl.DataFrame], sensitivity: Sensitivity) -> None:
    """Call it inside `log.writer`. `look_up` gives each domain's label."""

    def of_sites(sites: pl.DataFrame) -> pl.DataFrame:
        return look_up(sites["store"]).with_columns(item_id=sites["item_id"])

    edit = log.edit()
    change = _change(edit, lambda rows: _relabelled(rows, _IS_SITE, of_sites, sensitivity))
    edit.rewrite(edit.parts(["events", "duplicates"]), change)
    edit.commit()


def with_item_labels(rows: pl.DataFrame, labeler: Labeler, sensitivity: Sensitivity) -> pl.DataFrame:
    """The rows as the catalogue now labels them, without those of items that are now sensitive."""

    def of_items(items: pl.DataFrame) -> pl.DataFrame:
        stores = items.partition_by("store", as_dict=True).items()
        return pl.concat(item_labels.look_up(labeler, str(store), of["item_id"]) for (store,), of in stores)

    return _relabelled(rows, ~_IS_SITE, of_items, sensitivity)


def _relabelled(rows: pl.DataFrame, chosen: pl.Expr, look_up: LookUp, sensitivity: Sensitivity) -> pl.DataFrame:
    """A row keeps its label where there is no new one, as for an item that has left the catalogue."""
    stored = rows.lazy().filter(chosen).select(_KEY).unique().sort("store").collect()
    if stored.is_empty():
        return rows
    found = look_up(stored)
    new = found.select("item_id", *LABEL_COLUMNS, pl.Series(VERDICT, withheld(found, sensitivity)))
    changes = stored.hstack(new.rename(lambda name: f"new_{name}"))
    has_label = pl.col("new_label_id").is_not_null()
    differs = [pl.col(name).ne_missing(pl.col(f"new_{name}")) for name in ("item_id", "label_id", "label")]
    changes = changes.filter(pl.col(f"new_{VERDICT}") | differs[0] | has_label & pl.any_horizontal(differs))
    if changes.is_empty():
        return rows
    labels = {name: pl.when(has_label).then(f"new_{name}").otherwise(name) for name in LABEL_COLUMNS}
    return (
        rows.join(changes, on=_KEY, how="left", nulls_equal=True, maintain_order="left")
        .remove(pl.col(f"new_{VERDICT}"))
        .with_columns(item_id=pl.coalesce("new_item_id", "item_id"), **labels)
        .select(rows.columns)
    )


def _change(edit: Edit, relabel: Callable[[pl.DataFrame], pl.DataFrame]) -> Callable[[pl.DataFrame], pl.DataFrame]:
    def change(rows: pl.DataFrame) -> pl.DataFrame:
        changed = relabel(rows)
        edit.erases |= changed.height < rows.height  # no copy of a sensitive row is left
        return changed

    return change
