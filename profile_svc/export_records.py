"""What each recipient was sent: for the crowd rules, and for the changes since. Change it under the lock.

A record's list has a `subscriber` and an `entry` for each row that the recipient should hold. An entry is a keyed
digest that only a recipient's key can link to a subscriber, so it is all that a purge leaves of one who has gone,
until they are among the removals. It is null where it is simply the recipient's pseudonym of the subscriber.
"""

import os
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from aislemap.errors import RefusedError
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.storage.database import Database
from profile_svc.audience_lists import Lists

SENT_SCHEMA = pl.Schema({"subscriber": pl.String(), "entry": pl.String()})


class Feed(NamedTuple):
    """One list at a recipient."""

    recipient: str
    audience: str
    ids: str  # the kinds of ID in it; empty for the recipient's pseudonyms


class Record(NamedTuple):
    delivery: str
    recipient: str
    audience: str
    segment: str
    definition: str  # the audience's fingerprint
    ids: str
    list: str  # empty once it is past retention
    exported: int
    is_delivered: int

    @property
    def feed(self) -> Feed:
        return Feed(self.recipient, self.audience, self.ids)


class Held(NamedTuple):
    """What a recipient holds. The two differ after an export that may not have arrived."""

    surely: pl.Series  # entries
    perhaps: pl.DataFrame  # of SENT_SCHEMA; a row may repeat


class ExportRecords:
    def __init__(self, database: Database, lists: Lists, pseudonyms: Pseudonyms) -> None:
        self._database = database
        self._lists = lists
        self._pseudonyms = pseudonyms

    def all(self) -> list[Record]:
        """Oldest first."""
        query = f"SELECT {', '.join(Record._fields)} FROM audience_exports ORDER BY exported"
        return [Record(*row) for row in self._database.rows(query)]

    def subscribers(self, record: Record) -> pl.Series:
        return self._rows(record)["subscriber"].drop_nulls().unique()

    def standing(self, feed: Feed) -> list[Record]:
        """The last export that arrived, and those after it."""
        own = [record for record in self.all() if record.feed == feed]
        return own[max((at for at, record in enumerate(own) if record.is_delivered), default=0) :]

    def held(self, feed: Feed) -> Held:
        records = self.standing(feed)
        if not all(record.list for record in records):
            raise RefusedError(
                f"the last export of {feed.audience!r} to {feed.recipient!r} is past retention, so the changes since "
                "are unknown: export the whole audience, and have the recipient replace its list"
            )
        lists = [self._with_entries(self._rows(record), record) for record in records]
        sent = pl.concat([SENT_SCHEMA.to_frame(), *lists])
        surely = lists[0].select("entry") if records and records[0].is_delivered else sent.select("entry").clear()
        for later in lists[1:]:
            surely = surely.join(later, on="entry", how="semi")
        return Held(surely.to_series(), sent)

    def add(self, feed: Feed, segment: str, definition: str, sent: pl.DataFrame) -> str:
        """Gives the token that confirms its delivery."""
        last = self._database.value("SELECT max(exported) FROM audience_exports") or 0
        now = max(microseconds(datetime.now(UTC)), last + 1)
        members = self._lists.write(sent.select(SENT_SCHEMA.names()))
        record = Record(os.urandom(12).hex(), *feed[:2], segment, definition, feed.ids, members, now, 0)
        self._database.execute("INSERT INTO audience_exports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *record)
        return record.delivery

    def confirm(self, delivery: str) -> None:
        """One that a later export has replaced needs no confirming."""
        records = self.all()
        for at, record in enumerate(records):
            if record.delivery == delivery:
                self._database.execute("UPDATE audience_exports SET is_delivered = 1 WHERE delivery = ?", delivery)
                for earlier in records[:at]:
                    if (earlier.feed, earlier.definition) == (record.feed, record.definition):
                        self._delete(earlier)

    def rename(self, name: str, new_name: str) -> None:
        self._database.execute("UPDATE audience_exports SET audience = ? WHERE audience = ?", new_name, name)

    def including(self, pseudonym: str) -> list[dict[str, object]]:
        return [
            {"recipient": record.recipient, "audience": record.audience, "time": from_microseconds(record.exported)}
            for record in self.all()
            if pseudonym in self._rows(record)["subscriber"]
        ]

    def purge(self, suppressed: pl.Series, before: datetime, sensitive: Collection[str]) -> int:
        """Of an audience that has become `sensitive`, every member counts as gone."""
        removed, records = 0, self.all()
        standing = {one for feed in {record.feed for record in records} for one in self.standing(feed)}
        for record in records:
            rows = self._rows(record)
            has_gone = rows["subscriber"].is_in(suppressed.implode()).fill_null(False)
            if record.audience in sensitive:
                has_gone = rows["subscriber"].is_not_null()
            if record.exported < microseconds(before):
                removed += rows["subscriber"].count()
                self._swap(record, "") if record in standing else self._delete(record)
            elif has_gone.any() or (record not in standing and rows["subscriber"].has_nulls()):
                removed += int(has_gone.sum())
                gone = self._with_entries(rows.filter(has_gone), record).with_columns(
                    subscriber=pl.lit(None, pl.String)
                )
                kept = pl.concat([rows.filter(~has_gone), gone])
                self._swap(record, self._lists.write(kept if record in standing else kept.drop_nulls("subscriber")))
        return removed

    def _rows(self, record: Record) -> pl.DataFrame:
        return self._lists.read(record.list) if record.list else SENT_SCHEMA.to_frame()

    def _with_entries(self, rows: pl.DataFrame, record: Record) -> pl.DataFrame:
        plain, key = rows.filter(pl.col("entry").is_null()), self._pseudonyms.for_recipient(record.recipient)
        return pl.concat([rows.drop_nulls("entry"), plain.with_columns(entry=key.of_column(plain["subscriber"]))])

    def _swap(self, record: Record, members: str) -> None:
        self._database.execute("UPDATE audience_exports SET list = ? WHERE delivery = ?", members, record.delivery)

    def _delete(self, record: Record) -> None:
        self._database.execute("DELETE FROM audience_exports WHERE delivery = ?", record.delivery)
        self._lists.remove(record.list)
