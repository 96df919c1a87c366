"""The saved audiences: rules in the database, and fixed sets in the file store. Change them under the lock."""

import hashlib
import os
from datetime import UTC, datetime

import msgspec
import polars as pl

from aislemap.errors import BadInputError, ConflictError, NotFoundError
from aislemap.ports.profile import Audience, Rule, checked_name
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.storage.database import Database
from profile_svc.audience_lists import Lists
from profile_svc.rules import named_audiences, renamed


class SavedAudiences:
    def __init__(self, database: Database, lists: Lists) -> None:
        self._database = database
        self._lists = lists

    def all(self) -> list[Audience]:
        return [_audience(*row) for row in sorted(self._database.rows("SELECT name, rule, saved FROM audiences"))]

    def find(self, name: str) -> Audience | None:
        query = "SELECT name, rule, saved FROM audiences WHERE name = ?"
        return next((_audience(*row) for row in self._database.rows(query, checked_name(name))), None)

    def get(self, name: str) -> Audience:
        if found := self.find(name):
            return found
        raise NotFoundError(f"no audience is named {name!r}")

    def segment(self, name: str) -> str:
        """Its ID in OpenRTB, which outlasts a rename."""
        return str(self._database.value("SELECT segment FROM audiences WHERE name = ?", name) or "")

    def members(self, audience: Audience) -> pl.Series:
        try:
            return self._read(self._list(audience.name))
        except FileNotFoundError:  # a purge has just swapped it
            return self._read(self._list(audience.name))

    def put(self, name: str, definition: Rule | pl.Series, replaces: int | None = None) -> Audience:
        before, old_list = self.find(name), self._list(name)
        _check_revision(name, before, replaces)
        if isinstance(definition, Rule):
            rule, members = msgspec.json.encode(definition).decode(), ""
        else:
            rule, members = None, self._lists.write(definition.to_frame("subscriber"))
        saved = max(microseconds(datetime.now(UTC)), before.revision + 1 if before else 0)
        self._database.execute(
            """INSERT INTO audiences VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET rule = excluded.rule, list = excluded.list, saved = excluded.saved""",
            *(name, rule, members, saved, self._new_segment(name)),
        )
        self._lists.remove(old_list)
        return _audience(name, rule, saved)

    def rename(self, name: str, new_name: str) -> None:
        _check_revision(new_name, self.find(new_name), 0)
        with self._database.transaction():
            self._database.execute("UPDATE audiences SET name = ? WHERE name = ?", new_name, name)
            for other in self._built_on(name):
                if other.rule:
                    self.put(other.name, renamed(other.rule, name, new_name))

    def delete(self, name: str, replaces: int | None) -> None:
        _check_revision(name, self.get(name), replaces)
        if others := self._built_on(name):
            raise BadInputError(f"the audience {others[0].name!r} is built on this one: change or delete it first")
        members = self._list(name)
        self._database.execute("DELETE FROM audiences WHERE name = ?", name)
        self._lists.remove(members)

    def purge(self, suppressed: pl.Series, before: datetime) -> int:
        removed = 0
        for audience in (one for one in self.all() if not one.rule):
            members = self.members(audience)
            kept = members.clear() if audience.saved < before else members.filter(~members.is_in(suppressed.implode()))
            if len(kept) < len(members):
                swapped = self._lists.write(kept.to_frame())
                self._database.execute("UPDATE audiences SET list = ? WHERE name = ?", swapped, audience.name)
                removed += len(members) - len(kept)
        return removed

    def lists_in_use(self) -> set[str]:
        return {name for (name,) in self._database.rows("SELECT list FROM audiences")}

    def _built_on(self, name: str) -> list[Audience]:
        return [other for other in self.all() if other.rule and name in named_audiences(other.rule)]

    def _new_segment(self, name: str) -> str:
        segment = hashlib.sha256(name.encode()).hexdigest()[:16]
        is_taken = self._database.value("SELECT 1 FROM audiences WHERE segment = ?", segment)
        return os.urandom(8).hex() if is_taken else segment

    def _list(self, name: str) -> str:
        return str(self._database.value("SELECT list FROM audiences WHERE name = ?", name) or "")

    def _read(self, members: str) -> pl.Series:
        if not members:
            raise ConflictError("an audience was changed while it was read: try again")
        return self._lists.read(members).to_series()


def _audience(name: str, rule: str | None, saved: int) -> Audience:
    return Audience(name, msgspec.json.decode(rule, type=Rule) if rule else None, from_microseconds(saved), saved)


def _check_revision(name: str, now: Audience | None, seen: int | None) -> None:
    if seen is None or seen == (now.revision if now else 0):
        return
    if not now:
        raise ConflictError(f"someone has deleted or renamed the audience {name!r} since")
    what = "someone has since saved the audience" if seen else "there is already an audience named"
    raise ConflictError(f"{what} {name!r}, at {now.saved:%Y-%m-%d %H:%M} UTC")
