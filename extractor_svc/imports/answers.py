"""The choices that people made in a consent dialogue, as an export records them among their events."""

import polars as pl

from extractor_svc.imports.actions import NO, YES

_IDS = ("subscriber", "device")


class Answers:
    """A choice holds for the person and for the device that it was made on, until their next one."""

    def __init__(self, actions: pl.DataFrame) -> None:
        given = pl.concat(actions.select("start", "answer", id=name) for name in _IDS).drop_nulls()
        # Of two choices at one moment the no comes last, and stands.
        self._given = given.sort("start", pl.col("answer") != YES)

    def against(self, actions: pl.DataFrame) -> pl.Series:
        """Marks the actions that follow anything but a yes, or come before a first choice that is one."""
        refused = pl.repeat(False, actions.height, eager=True)
        first = self._given.group_by("id").agg(first_is_yes=pl.col("answer").first() == YES)
        for name in _IDS if self._given.height else ():
            asked = actions.select("start", id=name).with_row_index("row").drop_nulls().sort("start")
            found = asked.join_asof(self._given, on="start", by="id", check_sortedness=False).join(first, on="id")
            refused.scatter(found.filter((pl.col("answer") != YES).fill_null(pl.col("first_is_yes")))["row"], True)
        return refused

    def standing_refusals(self) -> pl.DataFrame:
        """The `id` and `start` of each last choice that is a no."""
        return self._given.unique("id", keep="last").filter(answer=NO).select("id", "start")
