"""What reaches a profile from outside the logs: live actions, feedback and declared interests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from aislemap.errors import LimitError
from aislemap.ports.profile import CATEGORY
from aislemap.privacy.sensitive import Sensitivity
from profile_svc.database import Counters, Database
from profile_svc.evidence import REPEAT_MICROSECONDS
from profile_svc.facts import MAX_LABELS, MICROSECONDS_A_DAY
from profile_svc.tree import Tree

FEEDBACK = "feedback"
_PAGE_ROWS = 50_000
# A note without a label still makes its subscriber one of the population.
_LABEL = f"coalesce(label, {MAX_LABELS})"
_EVIDENCE = f"id, subscriber, {_LABEL}, time / {MICROSECONDS_A_DAY}, action = 'view', dwell, score"
_EVIDENCE_SCHEMA = pl.Schema(
    {"id": pl.Int64(), "subscriber": pl.String(), "label": pl.UInt32(), "day": pl.UInt16(), "views": pl.UInt32()}
    | {"dwell": pl.Float32(), "score": pl.Float32()}
)
_DECLARED_SCHEMA = pl.Schema({"subscriber": pl.String(), "label": pl.UInt32(), "weight": pl.Float64()})


class Note(NamedTuple):
    """A row of the table `actions`."""

    subscriber: str
    session: str | None
    time: int
    action: str
    page: str | None = None
    store: str | None = None
    item_id: str | None = None
    label: int | None = None
    attribute: str | None = None  # with `value`, the feature that this is evidence of
    value: str | None = None
    dwell: float = 0.0
    score: float = 0.0

    def is_sensitive(self, tree: Tree, rules: Sensitivity) -> bool:
        """By today's rules, which may have grown since it was stored."""
        if self.value and rules.mentions(f"{self.attribute}, {self.value}"):
            return True
        if self.store and rules.covers_host(self.store):
            return True
        return rules.mentions(self.page or "") if self.label is None else not tree.shown[self.label]


class FeatureNotes(NamedTuple):
    """One subscriber's, by (attribute, value)."""

    evidence: dict[tuple[str, str], list[tuple[int, float]]]  # days and scores
    declared: dict[tuple[str, str], float]


def microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6)


def _whose(subscriber: str) -> str:
    return "subscriber = ?" if subscriber else "? = ''"


class Notes:
    def __init__(self, database: Database, suppresses: Callable[[str], bool]) -> None:
        self._database = database
        # Writers ask inside their transaction, so that nothing slips in behind a purge.
        self._suppresses = suppresses
        self._evidence = (-1, 0, _EVIDENCE_SCHEMA.to_frame())

    def add(self, notes: Iterable[Note]) -> list[bool | None]:
        """For each note: True if stored, False if it repeats one (whose dwell it may raise), None if suppressed."""
        now = microseconds(datetime.now(UTC))
        outcomes: list[bool | None] = []
        with self._database.writing() as connection:
            (change,) = connection.execute("UPDATE counters SET changes = changes + 1 RETURNING changes").fetchone()
            newest = 0
            for note in notes:
                if self._suppresses(note.subscriber) or (note.session and self._suppresses(note.session)):
                    outcomes.append(None)
                    continue
                repeats = note.action != FEEDBACK and connection.execute(
                    """UPDATE actions SET dwell = max(dwell, ?), score = max(score, ?), change = ?
                    WHERE subscriber = ? AND time BETWEEN ? AND ? AND action = ? AND page IS ? AND label IS ?
                    AND value IS ?""",
                    (note.dwell, note.score, change, note.subscriber, note.time - REPEAT_MICROSECONDS,
                     note.time + REPEAT_MICROSECONDS, note.action, note.page, note.label, note.value),
                ).rowcount  # fmt: skip
                if not repeats:
                    connection.execute(f"INSERT INTO actions VALUES (NULL{', ?' * 14})", (*note, now, change))
                if note.action != FEEDBACK:
                    newest = max(newest, note.time // MICROSECONDS_A_DAY)
                outcomes.append(not repeats)
            connection.execute("UPDATE counters SET newest_day = max(newest_day, ?)", [newest])
        return outcomes

    def declare(
        self, subscriber: str, attribute: str, value: str, label: int | None, weight: float | None, limit: int
    ) -> None:
        key = (subscriber, attribute, value)
        with self._database.writing() as connection:
            connection.execute("DELETE FROM declared WHERE (subscriber, attribute, value) = (?, ?, ?)", key)
            if weight is not None and not self._suppresses(subscriber):
                if len(self.declarations(subscriber)) >= limit:
                    raise LimitError(f"a subscriber declares at most {limit} interests: clear one first")
                row = (*key, label, weight, microseconds(datetime.now(UTC)))
                connection.execute("INSERT INTO declared VALUES (?, ?, ?, ?, ?, ?)", row)
            connection.execute("UPDATE counters SET changes = changes + 1")

    def evidence_of(self, subscriber: str) -> list[tuple[Any, ...]]:
        """Rows of (id, subscriber, label, day, views, dwell, score)."""
        query = f"SELECT {_EVIDENCE} FROM actions WHERE subscriber = ? AND label IS NOT NULL"
        return self._database.rows(query, [subscriber])

    def declared_by(self, subscriber: str) -> list[tuple[int, float]]:
        query = "SELECT label, weight FROM declared WHERE subscriber = ? AND attribute = ?"
        return self._database.rows(query, [subscriber, CATEGORY])

    def evidence(self, counters: Counters) -> pl.DataFrame:
        """Everyone's `evidence_of`. Only the rows that changed since the last call are read."""
        purges, seen, frame = self._evidence
        if purges != counters.purges:
            seen, frame = 0, frame.clear()
        query = f"SELECT {_EVIDENCE} FROM actions WHERE change > ?"
        if news := self._database.rows(query, [seen]):
            changed = pl.DataFrame(news, _EVIDENCE_SCHEMA, orient="row")
            frame = pl.concat([frame.join(changed, on="id", how="anti"), changed], rechunk=True)
        self._evidence = counters.purges, counters.changes, frame
        return frame

    def declared(self) -> pl.DataFrame:
        rows = self._database.rows(f"SELECT subscriber, {_LABEL}, weight FROM declared")
        return pl.DataFrame(rows, _DECLARED_SCHEMA, orient="row")

    def features(self, first: str, last: str) -> Iterator[tuple[str, FeatureNotes]]:
        """Of the subscribers from `first` to `last`."""
        rows = self._database.rows(
            f"""SELECT subscriber, attribute, value, time / {MICROSECONDS_A_DAY}, score FROM actions
            WHERE subscriber BETWEEN ? AND ? AND attribute IS NOT NULL UNION ALL
            SELECT subscriber, attribute, value, NULL, weight FROM declared
            WHERE subscriber BETWEEN ? AND ? AND label IS NULL ORDER BY subscriber""",
            [first, last] * 2,
        )
        for subscriber, own in groupby(rows, lambda row: row[0]):
            notes = FeatureNotes(defaultdict(list), {})
            for _, attribute, value, day, number in own:
                if day is None:
                    notes.declared[attribute, value] = number
                else:
                    notes.evidence[attribute, value].append((day, number))
            yield subscriber, notes

    def pages(self, subscriber: str = "") -> Iterator[list[tuple[int, Note]]]:
        """One subscriber's notes or everyone's, with their IDs, a page at a time so that writers are not held up."""
        query = f"""SELECT id, {", ".join(Note._fields)} FROM actions WHERE id > ? AND {_whose(subscriber)}
            ORDER BY id LIMIT {_PAGE_ROWS}"""
        after = 0
        while rows := self._database.rows(query, [after, subscriber]):
            yield [(row[0], Note(*row[1:])) for row in rows]
            after = rows[-1][0]

    def declarations(self, subscriber: str = "") -> list[tuple[int, str, str, int | None, float]]:
        """Rows of (ID, attribute, value, label, weight), one subscriber's or everyone's."""
        query = f"SELECT rowid, attribute, value, label, weight FROM declared WHERE {_whose(subscriber)}"
        return self._database.rows(query, [subscriber])

    def knows(self, subscriber: str) -> bool:
        query = "SELECT 1 FROM actions WHERE subscriber = ? UNION ALL SELECT 1 FROM declared WHERE subscriber = ?"
        return bool(self._database.rows(f"{query} LIMIT 1", [subscriber] * 2))

    def purge(self, table: str, subscribers: Iterable[str], before: datetime, ids: Iterable[int]) -> int:
        with self._database.writing() as connection:
            removed = connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", zip(ids)).rowcount
            removed += connection.executemany(f"DELETE FROM {table} WHERE subscriber = ?", zip(subscribers)).rowcount
            removed += connection.execute(f"DELETE FROM {table} WHERE stored < ?", [microseconds(before)]).rowcount
            connection.execute("UPDATE counters SET changes = changes + 1, purges = purges + 1")
        return removed
