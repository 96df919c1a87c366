"""Stages a run's new rows, in parts of a bounded size."""

from pathlib import Path

import polars as pl

from aislemap.storage.events.parts import Part, stage_by_label
from aislemap.storage.events.rows import Period, covering, periods_by

PART_ROWS = 200_000


class Intake:
    def __init__(self, root: Path, run: str) -> None:
        self._root, self._run = root, run
        self._held: list[pl.DataFrame] = []
        self.parts: list[Part] = []
        self.periods: dict[int, Period] = {}  # by span

    def add(self, rows: pl.DataFrame) -> None:
        """They have a `span` and `labelled_at`. One record's rows come together, and have one `line`."""
        if rows.is_empty():
            return
        waits = rows["label_id"].is_null()
        if rows["line"].n_unique() == rows.height:
            counted = pl.lit(True)
        else:  # a record counts as labelled if any of its rows is
            rows, counted = pl.concat([rows.filter(~waits), rows.filter(waits)]), pl.col("line").is_first_distinct()
        self._held.append(rows.with_columns(counted=counted, run=pl.lit(self._run)))
        if sum(map(len, self._held)) >= PART_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        rows, self._held = pl.concat(self._held), []
        self.parts += stage_by_label(self._root, rows)
        for span, period in periods_by(rows, "span").items():
            self.periods[span] = covering([self.periods.get(span), period]) or period
