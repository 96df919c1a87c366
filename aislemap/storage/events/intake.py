"""Stages a run's new rows, in parts of a bounded size."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from aislemap.storage.events.left_out import Coincidence, Unconsented
from aislemap.storage.events.parts import Part, stage, stage_by_label
from aislemap.storage.events.rows import Period, covering, periods_by

PART_ROWS = 200_000


class Intake:
    def __init__(self, root: Path, run: str) -> None:
        self._root, self._run = root, run
        self._held: list[pl.DataFrame] = []
        self._doomed: list[pl.DataFrame] = []
        self._left_out: list[pl.DataFrame] = []
        self.parts: list[Part] = []
        self.periods: dict[int, Period] = {}  # by span
        self.coincidences: list[Coincidence] = []

    def add(self, rows: pl.DataFrame) -> None:
        """They have a `span` and `labelled_at`. One record's rows come together, and have one `line`.

        Rows that are marked `doomed` get parts of their own, so that dropping them rewrites no other.
        """
        if rows.is_empty():
            return
        waits = rows["label_id"].is_null()
        if rows["line"].n_unique() == rows.height:
            counted = pl.lit(True)
        else:  # a record counts as labelled if any of its rows is
            rows, counted = pl.concat([rows.filter(~waits), rows.filter(waits)]), pl.col("line").is_first_distinct()
        rows = rows.with_columns(counted=counted, run=pl.lit(self._run))
        if "doomed" in rows.columns and rows["doomed"].any():
            self._hold(self._doomed, rows.filter("doomed"))
            rows = rows.remove("doomed")
        self._hold(self._held, rows)

    def leave_out(self, unconsented: Unconsented, origins: Sequence[tuple[int, int]]) -> None:
        """`origins` has the span and the `labelled_at` of each piece."""
        self.coincidences += [each._replace(span=origins[each.span][0]) for each in unconsented.coincidences]
        if unconsented.records.height:
            counts = unconsented.records.group_by("piece", "start").len("records")
            of_pieces = pl.DataFrame(origins, {"span": pl.Int64, "labelled_at": pl.Int64}, orient="row")
            self._hold(self._left_out, counts.hstack(of_pieces[counts["piece"]]))

    def flush(self) -> None:
        for held in filter(None, (self._held, self._doomed)):
            rows = self._taken(held)
            # A part that joined the ends of two large logs would meet every part of the hours between them.
            joins_two = rows.height >= PART_ROWS and rows["span"].n_unique() == 2
            for alike in rows.partition_by("span") if joins_two else [rows]:
                self.parts += stage_by_label(self._root, alike)
        if self._left_out:
            self.parts += stage(self._root, "left_out", self._taken(self._left_out))

    def _hold(self, held: list[pl.DataFrame], rows: pl.DataFrame) -> None:
        held.append(rows)
        if sum(map(len, held)) >= PART_ROWS:
            self.flush()

    def _taken(self, held: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(held)
        held.clear()
        for span, period in periods_by(rows, "span").items():
            self.periods[span] = covering([self.periods.get(span), period]) or period
        return rows
