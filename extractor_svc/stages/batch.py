"""The one batch that flows through the stages: the records that have no outcome yet, and the counts of the others."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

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


class _Column(NamedTuple):
    """Most rows end before most columns are needed, so a column's values are picked only when it is read."""

    values: pl.Series
    picks: pl.Series | None = None  # each row's position among the values, or null


class Batch:
    """A record is the rows with one `line`: one row, or a row an item once it is found to name several."""

    def __init__(self, records: pl.DataFrame) -> None:
        self.height = records.height
        self.counts = Counts()
        self.rejects: dict[str, list[int]] = {}  # lines, by reason
        self.unconsented = Unconsented(pl.DataFrame(), [])
        self.postponed = 0  # records that left for the next batch, less those that came from the last
        self._columns = {column.name: _Column(column) for column in records}
        self._has_several = "item_id" in self._columns

    def __getitem__(self, name: str) -> pl.Series:
        values, picks = self._columns[name]
        if picks is not None:
            self._columns[name] = _Column(values := values.gather(picks))
        return values.clone()  # as `scatter` changes a series in place

    def __len__(self) -> int:
        return self["line"].n_unique() if self._has_several else self.height

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def is_null(self, name: str) -> pl.Series:
        """Without reading the column, where it can."""
        values, picks = self._columns[name]
        return (self[name] if picks is None or values.has_nulls() else picks).is_null()

    def select(self, *names: str) -> pl.DataFrame:
        """Those of the columns that it has; with no names, all."""
        return pl.DataFrame({name: self[name] for name in names or self._columns if name in self._columns})

    def check(self) -> None:
        kinds = {name: column.values.dtype for name, column in self._columns.items()}
        if wrong := {name: kind for name, kind in kinds.items() if BATCH_SCHEMA.get(name) != kind}:
            raise TypeError(f"a batch cannot have the columns {wrong}")

    def end(self, outcome: Outcome, which: Mask) -> None:
        self.end_each({outcome: which})

    def end_each(self, reasons: Mapping[Outcome, Mask]) -> None:
        """Takes out the rows of each mask in turn. A record has its outcome when its last row goes."""
        stays, records = np.ones(self.height, bool), len(self)
        for outcome, which in reasons.items():
            if which.any():
                stays &= ~np.asarray(which)
                left = self["line"].filter(stays).n_unique() if self._has_several else int(np.count_nonzero(stays))
                self.counts.outcomes[outcome.name.lower()] += records - left
                records = left
        if not stays.all():
            self._keep(np.flatnonzero(stays))

    def postpone(self, which: np.ndarray) -> pl.DataFrame:
        """Takes out these rows, for the next batch to `resume`."""
        taken = copy(self)
        taken._keep(np.flatnonzero(which))
        self._keep(np.flatnonzero(~which))
        self.postponed += len(taken)
        # The texts lie in the reader's buffers, which the next batch overwrites.
        return taken.select().with_columns(pl.col(pl.String) + "")

    def resume(self, rows: pl.DataFrame) -> None:
        """Puts rows that the last batch postponed before its own."""
        if rows.is_empty():
            return
        first = pl.Series(np.arange(rows.height, dtype=np.uint32))
        shared = {id(picks): picks for _, picks in self._columns.values() if picks is not None}
        moved = {key: pl.concat([first, picks + rows.height], rechunk=True) for key, picks in shared.items()}
        for name, (values, picks) in self._columns.items():
            self._columns[name] = _Column(pl.concat([rows[name], values], rechunk=False), moved.get(id(picks)))
        records = rows["line"].n_unique()
        self.height, self.postponed = self.height + rows.height, self.postponed - records
        self._has_several |= records < rows.height

    def reject(self, reason: str, which: Mask) -> None:
        if which.any():
            self.rejects.setdefault(reason, []).extend(self["line"].filter(which).unique(maintain_order=True))
            self.end(Outcome.MALFORMED, which)

    def set(self, **columns: pl.Series) -> None:
        self._columns |= {name: _Column(values) for name, values in columns.items()}

    def drop(self, *names: str) -> None:
        self._columns = {name: column for name, column in self._columns.items() if name not in names}

    def fill(self, found: pl.DataFrame) -> None:
        """Sets columns at the positions in `found`'s `row`. A position that it has twice gets a second row."""
        rows, positions = found["row"].to_numpy(), np.arange(found.height, dtype=np.int32)
        source = np.full(self.height, -1, np.int32)
        source[rows] = positions
        if len(further := positions[source[rows] != positions]):
            self._keep(np.concatenate([np.arange(self.height), rows[further]]))
            source, self._has_several = np.concatenate([source, further]), True
        self.pick(found.drop("row"), source)

    def pick(self, found: pl.DataFrame, source: np.ndarray) -> None:
        """Sets columns to the row of `found` that `source` gives for each row, unless that is -1."""
        only_found = pl.Series(source).cast(pl.UInt32, strict=False)
        for new in found:
            old = self._columns.get(new.name)
            if not old or not old.values.count() or not only_found.has_nulls():
                self._columns[new.name] = _Column(new.rechunk(), only_found)
            elif found.height:
                picks = pl.Series(np.arange(self.height, dtype=np.uint32)) if old.picks is None else old.picks
                values = pl.concat([new, old.values], rechunk=True)
                self._columns[new.name] = _Column(values, only_found.fill_null(picks + found.height))

    def _keep(self, positions: np.ndarray) -> None:
        kept, self.height = pl.Series(positions.astype(np.uint32)), len(positions)
        shared = {id(picks): picks for _, picks in self._columns.values()}
        narrowed = {key: kept if picks is None else picks.gather(kept) for key, picks in shared.items()}
        self._columns = {name: _Column(values, narrowed[id(picks)]) for name, (values, picks) in self._columns.items()}

    def count_by_store(self, field: str, names: list[str], which: Mask | None = None) -> None:
        """Adds the rows of each store to a field of its StoreCounts."""
        numbers = self["store_number"] if which is None else self["store_number"].filter(which)
        for name, count in zip(names, np.bincount(numbers.to_numpy() + 1)[1:].tolist(), strict=False):
            if count:
                counts = self.counts.stores.setdefault(name, StoreCounts())
                setattr(counts, field, getattr(counts, field) + count)
