"""Records whose item has no label yet."""

import polars as pl

from aislemap.storage.events import EventLog


def missing_items(log: EventLog) -> pl.DataFrame:
    """(store, item_id, records, subscribers), the most wanted first."""
    return (
        log.scan("waiting")
        .group_by("store", "item_id")
        .agg(records=pl.len(), subscribers=pl.col("subscriber").n_unique())
        .sort("subscribers", "records", "store", "item_id", descending=[True, True, False, False])
        .collect()
    )
