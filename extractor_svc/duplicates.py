"""The reduce step: of rows with one identity, the first is the event and the others are duplicates.

A task holds the keys of its own new rows, and streams past them only the parts that share their time.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
import polars as pl

from aislemap.hashes import hash_positions
from aislemap.progress import Progress
from aislemap.storage.events import EventLog, Part
from aislemap.storage.events.expired import DIGEST
from aislemap.storage.events.parts import stage
from aislemap.storage.events.rows import ALL_TIME, AREAS, IDENTITY, IDENTITY_NAMES, STORED_SCHEMA, Folder, covering
from extractor_svc.revisits import VISIT_MICROSECONDS, VISIT_NAMES, repeats, visit_columns

_KEYS = (*IDENTITY, pl.col("span").fill_null(0), pl.col("labelled_at"))
_SHARED = ("moment", "visitor")


class ReduceTask(msgspec.Struct, frozen=True):
    log: str  # the identity of the driver's event log
    parts: list[Part]  # staged
    rivals: list[Part]  # staged too, and ahead of them
    leaving: list[int]  # spans whose stored rows this commit removes
    doubted: list[int]  # spans of a last line that may be the first half of one that is stored
    store_of_domain: dict[str, str] | None  # given where there are site events
    behind: list[Part]  # staged parts that later tasks take, and that may hold more of a visit


class Reduced(msgspec.Struct):
    parts: list[Part] = []  # in place of the task's
    duplicates: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(AREAS, 0))  # records
    site_events: int = 0  # that were duplicates
    overlaps: set[tuple[int, int]] = set()  # a new span, and another with an event that it has too

    def add(self, other: "Reduced") -> None:
        self.parts += other.parts
        self.duplicates = {area: count + other.duplicates[area] for area, count in self.duplicates.items()}
        self.site_events += other.site_events
        self.overlaps |= other.overlaps


def reduce_parts(task: ReduceTask, log: EventLog, progress: Progress) -> Reduced:
    return _Reduction(task, log).run(progress)


class _Reduction:
    def __init__(self, task: ReduceTask, log: EventLog) -> None:
        self._task, self._log = task, log
        self._margin = 0 if task.store_of_domain is None else VISIT_MICROSECONDS
        self._period = (covering(part.period for part in task.parts) or ALL_TIME).widened(self._margin)
        self._keys = _KEYS if task.store_of_domain is None else (*_KEYS, *visit_columns(task.store_of_domain))

    def run(self, progress: Progress) -> Reduced:
        new = self._columns(self._task.parts, self._keys).with_row_index()
        progress(1, 3)
        stored = self._matching(self._stored(AREAS), new, self._task.leaving)
        rivals = self._matching(self._task.rivals, new)
        losers = self._losers(new, pl.concat([stored, rivals]))
        if self._task.store_of_domain is not None:
            ahead = pl.concat([stored.with_columns(shown=True), rivals])
            repeated = _repeats(ahead, new, self._matching(self._task.behind, new), losers["index"])
            losers = pl.concat([losers, repeated], how="diagonal")
        if losers.is_empty():
            return Reduced(self._task.parts)
        progress(2, 3)
        overlaps = losers.filter(pl.col("winner") != pl.col("span")).select(pl.col("span", "winner").abs()).unique()
        reduced, offset = Reduced(overlaps=set(overlaps.iter_rows())), 0
        for part in self._task.parts:
            own = losers.filter(pl.col("index").is_between(offset, offset + part.rows, "left"))
            reduced.parts += self._without(part, own.with_columns(pl.col("index") - offset), reduced)
            offset += part.rows
        return reduced

    def _losers(self, new: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
        """The new rows that are no events: `index`, the `winner`'s span, and `kept_from` for those worth keeping."""
        contest = pl.concat([earlier, new], how="diagonal", rechunk=False)
        moments = np.sort(contest["moment"].to_numpy())  # several times as fast as `is_duplicated`
        shared = pl.Series(moments[1:][moments[1:] == moments[:-1]])
        contest = contest.filter(pl.col("moment").is_in(shared.implode())) if len(shared) else contest.clear()
        is_first = contest.select(pl.struct(IDENTITY_NAMES).is_first_distinct()).to_series()
        winners = contest.filter(is_first).select(*IDENTITY_NAMES, winner="span", winner_at="labelled_at")
        losers = contest.filter(~is_first, pl.col("index").is_not_null()).join(winners, on=IDENTITY_NAMES)

        # One duplicate from each span is enough to stand in for the event, and it expires with the event.
        stored = self._stored(["duplicates"]) if losers.height else []
        known = self._matching(stored, contest, self._task.leaving)
        places = [*IDENTITY_NAMES, "span"]
        kept = losers.filter(pl.col("span") != pl.col("winner")).unique(places).join(known, on=places, how="anti")
        kept = kept.select("index", kept_from=pl.min_horizontal("labelled_at", "winner_at"))
        losers = losers.select("index", "span", "winner").join(kept, on="index", how="left")

        halves = new.filter(pl.col("span").is_in(self._task.doubted)).join(earlier, on="moment", how="semi")
        dropped = pl.concat([halves.select("index"), *self._expired()])
        return pl.concat([dropped, losers], how="diagonal").unique("index", keep="first")

    def _expired(self) -> Iterator[pl.DataFrame]:
        """The `index` of new rows whose events retention removed."""
        days = {part.day for part in self._task.parts}
        if expired := [part for part in self._log.listed.of(["expired"]) if part.day in days]:
            new = self._columns(self._task.parts, [DIGEST]).with_row_index()
            for _, rows in self._log.listed.read(expired):
                yield new.join(rows.collect(), on="digest", how="semi").select("index")

    def _without(self, part: Part, losers: pl.DataFrame, reduced: Reduced) -> list[Part]:
        if losers.is_empty():
            return [part]
        rows = self._columns([part], [pl.all()])
        losers = losers.sort("index")
        lost = rows[losers["index"]].with_columns(losers["kept_from"])
        reduced.duplicates[part.folder] += int(lost["counted"].sum())
        reduced.site_events += int((lost["kind"] == "site").sum())
        events = rows.filter(_all_but(losers["index"], rows.height))
        duplicates = lost.drop_nulls("kept_from").with_columns(labelled_at="kept_from")
        return stage(self._log.root, part.folder, events) + stage(self._log.root, "duplicates", duplicates)

    def _stored(self, folders: Iterable[Folder]) -> list[Part]:
        near, own = self._log.listed.of(folders, self._period), self._task.parts
        return [part for part in near if any(part.period.widened(self._margin).meets(each.period) for each in own)]

    def _matching(self, parts: list[Part], wanted: pl.DataFrame, leaving: Sequence[int] = ()) -> pl.DataFrame:
        """The keys of the parts' rows that share a moment or a visit with a wanted one; of all, if they are few."""
        are_many = sum(part.rows for part in parts) > wanted.height
        hashes = {name: np.sort(wanted[name].to_numpy()) for name in _SHARED if are_many and name in wanted.columns}
        found = [STORED_SCHEMA.to_frame().select(self._keys)]
        is_near = pl.col("start").dt.epoch("us").is_between(*self._period)
        for _, rows in self._log.listed.read(parts):
            keys = rows.remove(pl.col("span").is_in(leaving)).filter(is_near).select(self._keys).collect()
            matches = [hash_positions(ordered, keys[name].to_numpy()) >= 0 for name, ordered in hashes.items()]
            found.append(keys.filter(np.logical_or.reduce(matches)) if matches else keys)
        return pl.concat(found)

    def _columns(self, parts: list[Part], columns: Sequence[pl.Expr]) -> pl.DataFrame:
        return pl.concat(rows.select(columns).collect() for _, rows in self._log.listed.read(parts))


def _repeats(ahead: pl.DataFrame, new: pl.DataFrame, behind: pl.DataFrame, lost: pl.Series) -> pl.DataFrame:
    """The `index` of the new site events, other than those `lost` already, whose visit has its event elsewhere."""
    new = new.select("index", *VISIT_NAMES).filter(_all_but(lost, new.height))
    marks = repeats(pl.concat(rows.select(VISIT_NAMES) for rows in (ahead, new, behind)))
    return new.select("index").filter(marks[ahead.height :][: new.height])


def _all_but(positions: pl.Series, count: int) -> pl.Series:
    return pl.repeat(True, count, eager=True).scatter(positions, False)
