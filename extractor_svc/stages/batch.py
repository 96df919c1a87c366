"""The one batch that flows through the stages: the records that have no outcome yet, and the counts of the others."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from aislemap.ports.labeler import LABEL_SCHEMA
from aislemap.privacy.withholding import VERDICT
from aislemap.storage.events.left_out import Unconsented
from extractor_svc.outcomes import Counts, Outcome, StoreCounts
from extractor_svc.reading.batch import RECORD_SCHEMA

FOUND = {"item_id": pl.String(), "kind": pl.String(), **LABEL_SCHEMA, VERDICT: pl.String()}
"""What is known of a record once its item or site is found; all null until then."""

BATCH_SCHEMA = pl.Schema(
    {
        **RECORD_SCHEMA,
        **FOUND,
        "store_number": pl.Int16(),  # in the extractor, or NO_STORE
        "store": pl.String(),  # as the event will have it
        # Only imported events have these:
        "declined": pl.Boolean(),
        "title": pl.String(),
        "order_id": pl.String(),
    }
)
"""Every column that a batch may have. Stages add those that they work out, and drop those that they are done with."""

Mask = pl.Series | np.ndarray


class Batch:
    """A record is the rows with one `line`: one row, or a row an item once it is found to name several."""

    def __init__(self, records: pl.DataFrame) -> None:
        self.rows = records
        self.counts = Counts()
        self.rejects: dict[str, list[int]] = {}  # lines, by reason
        self.unconsented = Unconsented(pl.DataFrame(), [])
        self._has_several = "item_id" in records.columns

    def __getitem__(self, column: str) -> pl.Series:
        return self.rows[column]

    def __len__(self) -> int:
        return self.rows["line"].n_unique() if self._has_several else self.rows.height

    def check(self) -> None:
        if wrong := {name: kind for name, kind in self.rows.schema.items() if BATCH_SCHEMA.get(name) != kind}:
            raise TypeError(f"a batch cannot have the columns {wrong}")

    def end(self, outcome: Outcome, which: Mask) -> None:
        self.end_each({outcome: which})

    def end_each(self, reasons: Mapping[Outcome, Mask]) -> None:
        """Takes out the rows of each mask in turn. A record has its outcome when its last row goes."""
        stays, records = np.ones(self.rows.height, bool), len(self)
        for outcome, which in reasons.items():
            if which.any():
                stays &= ~np.asarray(which)
                left = self["line"].filter(stays).n_unique() if self._has_several else int(np.count_nonzero(stays))
                self.counts.outcomes[outcome.name.lower()] += records - left
                records = left
        if not stays.all():
            self.rows = self.rows.filter(stays)

    def reject(self, reason: str, which: Mask) -> None:
        if which.any():
            self.rejects.setdefault(reason, []).extend(self["line"].filter(which).unique(maintain_order=True))
            self.end(Outcome.MALFORMED, which)

    def set(self, **columns: pl.Series) -> None:
        self.rows = self.rows.with_columns(**columns)

    def drop(self, *columns: str) -> None:
        self.rows = self.rows.drop(columns, strict=False)

    def fill(self, found: pl.DataFrame) -> None:
        """Sets columns at the positions in `found`'s `row`. A position that it has twice gets a second row."""
        if found.is_empty():
            lacking = [name for name in found.columns if name not in ("row", *self.rows.columns)]
            self.rows = self.rows.with_columns(pl.lit(None, found.schema[name]).alias(name) for name in lacking)
            return
        rows, positions = found["row"].to_numpy(), np.arange(found.height)
        source = np.full(self.rows.height, -1)
        source[rows] = positions
        if len(further := positions[source[rows] != positions]):
            self.rows = pl.concat([self.rows, self.rows[rows[further]]], rechunk=True)
            source, self._has_several = np.concatenate([source, further]), True
        is_found = pl.Series(source >= 0)
        values = found.rechunk().select(pl.exclude("row").gather(pl.Series(source).set(~is_found, None)))
        # Merging texts is slow, and most often there is nothing to keep.
        kept = {} if is_found.all() else {column.name: column for column in self.rows if column.count()}
        self.rows = self.rows.with_columns(
            column.zip_with(is_found, kept[column.name]) if column.name in kept else column for column in values
        )

    def count_by_store(self, field: str, names: list[str], which: Mask | None = None) -> None:
        """Adds the rows of each store to a field of its StoreCounts."""
        numbers = self["store_number"] if which is None else self["store_number"].filter(which)
        for name, count in zip(names, np.bincount(numbers.to_numpy() + 1)[1:].tolist(), strict=False):
            if count:
                counts = self.counts.stores.setdefault(name, StoreCounts())
                setattr(counts, field, getattr(counts, field) + count)
