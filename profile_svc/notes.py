"""What reaches a profile from outside the logs: live actions, feedback and declared interests."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import polars as pl

from aislemap.errors import LimitError
from aislemap.ports.profile import CATEGORY
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.instants import microseconds
from aislemap.privacy.ledger_schema import SUPPRESSED
from aislemap.privacy.sensitive import Sensitivity
from aislemap.storage.database import Database
from profile_svc.database import Counters
from profile_svc.evidence import REPEAT_MICROSECONDS
from profile_svc.facts import MAX_LABELS, MICROSECONDS_A_DAY
from profile_svc.tree import Tree

FEEDBACK = "feedback"
_PAGE_ROWS = 20_000
# A note without a label still makes its subscriber one of the population.
_LABEL = f"coalesce(label, {MAX_LABELS})"
_VIEWS = "CASE action WHEN 'view' THEN 1 ELSE 0 END"
_EVIDENCE = f"{_LABEL}, time / {MICROSECONDS_A_DAY}, {_VIEWS}, dwell, score"
_EVIDENCE_SCHEMA = pl.Schema(
    {"id": pl.Int64(), "subscriber": pl.String(), "label": pl.UInt32(), "day": pl.UInt16(), "views": pl.UInt32()}
    | {"dwell": pl.Float32(), "score": pl.Float32(), "action": pl.String(), "store": pl.String(), "time": pl.Int64()}
)
_DECLARED_SCHEMA = pl.Schema({"subscriber": pl.String(), "label": pl.UInt32(), "weight": pl.Float64()})


class Note(NamedTuple):
    """A row of the table `profile_actions`."""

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
    page_key: str | None = None  # a keyed digest that tells pages apart


def without_sensitive(page: list[tuple[int, Note]], tree: Tree, rules: Sensitivity) -> list[tuple[int, Note]]:
    """By today's rules, which may have grown since the notes were stored."""
    features = [note.value and f"{note.attribute}, {note.value}" for _, note in page]
    item_pages = [note.page if note.label is None and note.item_id else None for _, note in page]
    other_pages = [note.page if note.label is None and not note.item_id else None for _, note in page]
    said, shown = (rules.topics_in_texts(pl.Series(texts, dtype=pl.String)) for texts in (features, item_pages))
    named = rules.topics_of_pages(pl.Series(other_pages, dtype=pl.String))
    hosts = rules.topics_of_hosts(pl.Series([note.store for _, note in page], dtype=pl.String))
    return [
        (number, note)
        for (number, note), *topics in zip(page, said, shown, named, hosts, strict=True)
        if not any(topics) and (note.label is None or tree.shown[note.label])
    ]


class FeatureNotes(NamedTuple):
    """One subscriber's, by (attribute, value)."""

    evidence: dict[tuple[str, str], list[tuple[int, float]]]  # days and scores
    declared: dict[tuple[str, str], float]


_NOTE = ", ".join(Note._fields)
_SAME_THING = attrgetter("subscriber", "action", "page", "page_key", "label", "value")


@dataclass(slots=True)
class _Row:
    id: int | None  # None until it is stored
    note: Note
    is_changed: bool = True


def _merge(note: Note, alike: list[_Row]) -> bool:
    """Adds the note to the rows about the same thing, unless it repeats one of them."""
    repeated = [row for row in alike if abs(row.note.time - note.time) <= REPEAT_MICROSECONDS]
    if note.action == FEEDBACK or not repeated:
        alike.append(_Row(None, note))
        return True
    for row in repeated:
        row.note = row.note._replace(dwell=max(row.note.dwell, note.dwell), score=max(row.note.score, note.score))
        row.is_changed = True
    return False


def _whose(subscriber: str) -> str:
    return "subscriber = ?" if subscriber else "'' = ?"


class Notes:
    def __init__(self, database: Database, ledger: ConsentLedger) -> None:
        self._database = database
        # Writers ask inside their transaction, so that nothing slips in behind a purge.
        self._ledger = ledger
        self._evidence = (-1, 0, _EVIDENCE_SCHEMA.to_frame())

    def add(self, notes: Sequence[Note]) -> list[bool | None]:
        """For each note: True if stored, False if it repeats one (whose dwell it may raise), None if suppressed."""
        if not notes:
            return []
        with self._database.transaction():
            named = {one for note in notes for one in (note.subscriber, note.session) if one}
            suppressed = self._ledger.suppressed_among(named)
            rows, outcomes = self._neighbours(notes), list[bool | None]()
            for note in notes:
                is_suppressed = note.subscriber in suppressed or note.session in suppressed
                outcomes.append(None if is_suppressed else _merge(note, rows[_SAME_THING(note)]))
            self._write([row for alike in rows.values() for row in alike if row.is_changed])
        return outcomes

    def _neighbours(self, notes: Sequence[Note]) -> defaultdict[object, list[_Row]]:
        """The stored notes that these may repeat."""
        subscribers, times = {note.subscriber for note in notes}, [note.time for note in notes]
        query = f"""SELECT id, {_NOTE} FROM profile_actions
            WHERE subscriber IN ({", ".join("?" * len(subscribers))}) AND time BETWEEN ? AND ?"""
        period = min(times) - REPEAT_MICROSECONDS, max(times) + REPEAT_MICROSECONDS
        rows = defaultdict[object, list[_Row]](list)
        for number, *columns in self._database.rows(query, *subscribers, *period):
            rows[_SAME_THING(note := Note(*columns))].append(_Row(number, note, False))
        return rows

    def _write(self, rows: list[_Row]) -> None:
        now, change = microseconds(datetime.now(UTC)), self._count_change()
        new = sorted((row.note for row in rows if row.id is None), key=attrgetter("time"))
        self._database.execute_many(
            f"INSERT INTO profile_actions ({_NOTE}, stored, change) VALUES ({'?, ' * len(Note._fields)}?, ?)",
            ((*note, now, change) for note in new),
        )
        self._database.execute_many(
            "UPDATE profile_actions SET dwell = ?, score = ?, change = ? WHERE id = ?",
            ((row.note.dwell, row.note.score, change, row.id) for row in rows if row.id is not None),
        )
        newest = max((note.time // MICROSECONDS_A_DAY for note in new if note.action != FEEDBACK), default=0)
        self._database.execute("UPDATE profile_counters SET newest_day = ? WHERE newest_day < ?", newest, newest)

    def _count_change(self) -> int:
        return int(self._database.value("UPDATE profile_counters SET changes = changes + 1 RETURNING changes"))

    def declare(
        self, subscriber: str, attribute: str, value: str, label: int | None, weight: float | None, limit: int
    ) -> None:
        key, database = (subscriber, attribute, value), self._database
        with database.transaction():
            database.execute("DELETE FROM profile_declared WHERE subscriber = ? AND attribute = ? AND value = ?", *key)
            if weight is not None and not self._ledger.suppresses(subscriber):
                if len(self.declarations(subscriber)) >= limit:
                    raise LimitError(f"a subscriber declares at most {limit} interests: clear one first")
                database.execute(
                    """INSERT INTO profile_declared (subscriber, attribute, value, label, weight, stored)
                    VALUES (?, ?, ?, ?, ?, ?)""",
                    *(*key, label, weight, microseconds(datetime.now(UTC))),
                )
            self._count_change()

    def items(self) -> pl.DataFrame:
        """(store, item_id, label) of the actions on items."""
        rows = self._database.rows(
            "SELECT DISTINCT store, item_id, label FROM profile_actions WHERE item_id IS NOT NULL"
        )
        return pl.DataFrame(rows, {"store": pl.String, "item_id": pl.String, "label": pl.Int64}, orient="row")

    def relabel(self, labels: Mapping[tuple[str, str], int]) -> None:
        """Gives the actions on each (store, item ID) this label."""
        for page in self.pages() if labels else ():
            moved = [(labels.get((note.store or "", note.item_id or "")), number) for number, note in page]
            with self._database.transaction():
                change = self._count_change()
                self._database.execute_many(
                    "UPDATE profile_actions SET label = ?, change = ? WHERE id = ?",
                    ((label, change, number) for label, number in moved if label is not None),
                )

    def evidence_of(self, subscriber: str) -> list[tuple[Any, ...]]:
        """Rows of (label, day, views, dwell, score)."""
        query = f"SELECT {_EVIDENCE} FROM profile_actions WHERE subscriber = ? AND label IS NOT NULL"
        return self._database.rows(query, subscriber)

    def declared_by(self, subscriber: str) -> list[tuple[int, float]]:
        query = "SELECT label, weight FROM profile_declared WHERE subscriber = ? AND attribute = ?"
        return self._database.rows(query, subscriber, CATEGORY)

    def evidence(self, counters: Counters) -> pl.DataFrame:
        """Everyone's `evidence_of`, with ID, action, store and time. Only the rows that changed are read again."""
        purges, seen, frame = self._evidence
        if purges != counters.purges or seen > counters.changes:
            seen, frame = 0, frame.clear()
        query = f"""SELECT id, subscriber, {_EVIDENCE}, action, store, time, change FROM profile_actions
            WHERE (change, id) > (?, ?) ORDER BY change, id LIMIT {_PAGE_ROWS}"""
        pages, after = [], (seen + 1, 0)
        while rows := self._database.rows(query, *after):
            pages.append(pl.DataFrame([row[:-1] for row in rows], _EVIDENCE_SCHEMA, orient="row"))
            after = rows[-1][-1], rows[-1][0]
        if pages:
            changed = pl.concat(pages).unique("id", keep="last", maintain_order=True)
            frame = pl.concat([frame.join(changed, on="id", how="anti"), changed], rechunk=True)
        self._evidence = counters.purges, counters.changes, frame
        return frame

    def declared(self) -> pl.DataFrame:
        rows = self._database.rows(f"SELECT subscriber, {_LABEL}, weight FROM profile_declared")
        return pl.DataFrame(rows, _DECLARED_SCHEMA, orient="row")

    def features(self, first: str, last: str) -> Iterator[tuple[str, FeatureNotes]]:
        """Of the subscribers from `first` to `last`."""
        rows = self._database.rows(
            f"""SELECT subscriber, attribute, value, time / {MICROSECONDS_A_DAY}, score FROM profile_actions
            WHERE subscriber BETWEEN ? AND ? AND attribute IS NOT NULL UNION ALL
            SELECT subscriber, attribute, value, NULL, weight FROM profile_declared
            WHERE subscriber BETWEEN ? AND ? AND label IS NULL ORDER BY subscriber""",
            *(first, last) * 2,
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
        query = f"""SELECT id, {_NOTE} FROM profile_actions WHERE id > ? AND {_whose(subscriber)}
            ORDER BY id LIMIT {_PAGE_ROWS}"""
        after = 0
        while rows := self._database.rows(query, after, subscriber):
            yield [(row[0], Note(*row[1:])) for row in rows]
            after = rows[-1][0]

    def declarations(self, subscriber: str = "") -> list[tuple[int, str, str, int | None, float]]:
        """Rows of (ID, attribute, value, label, weight), one subscriber's or everyone's."""
        query = f"SELECT id, attribute, value, label, weight FROM profile_declared WHERE {_whose(subscriber)}"
        return self._database.rows(query, subscriber)

    def authors_among(self, pseudonyms: Collection[str]) -> set[str]:
        """Of a few thousand, those with a note of their own."""
        among = f"WHERE subscriber IN ({', '.join('?' * len(pseudonyms))})"
        query = f"SELECT subscriber FROM profile_actions {among} UNION SELECT subscriber FROM profile_declared {among}"
        return {author for (author,) in self._database.rows(query, *pseudonyms, *pseudonyms)}

    def known_among(self, pseudonyms: pl.Series) -> pl.Series:
        """Those with a note of their own, or of their session."""
        found: list[tuple[str]] = []
        for first in range(0, len(pseudonyms), _PAGE_ROWS):
            some = pseudonyms[first : first + _PAGE_ROWS].to_list()
            for table, column in (("actions", "subscriber"), ("actions", "session"), ("declared", "subscriber")):
                query = (
                    f"SELECT DISTINCT {column} FROM profile_{table} WHERE {column} IN ({', '.join('?' * len(some))})"
                )
                found += self._database.rows(query, *some)
        return pl.Series([pseudonym for (pseudonym,) in found], dtype=pl.String)

    def purge(self, table: Literal["actions", "declared"], before: datetime, ids: Iterable[int]) -> int:
        """Removes these rows, those stored before this time, and those of suppressed subscribers."""
        database, numbers = self._database, [(number,) for number in ids]
        with database.transaction():
            database.execute_many(f"DELETE FROM profile_{table} WHERE id = ?", numbers)
            query = f"DELETE FROM profile_{table} WHERE stored < ? OR subscriber IN ({SUPPRESSED})"
            removed = len(numbers) + database.execute(query, microseconds(before))
            newest = database.value("SELECT max(time) FROM profile_actions WHERE action <> ?", FEEDBACK) or 0
            database.execute(
                "UPDATE profile_counters SET changes = changes + 1, purges = purges + 1, newest_day = ?",
                newest // MICROSECONDS_A_DAY,
            )
        return removed
