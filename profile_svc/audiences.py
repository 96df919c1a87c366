"""Audiences: saved definitions, their sizes, and exports that show a recipient nothing but crowds."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import NamedTuple

import polars as pl

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.formats.arguments import Table, text_column
from aislemap.ports.exports import Export, ExportFormat, ExportOptions, ExportSummary, id_frame
from aislemap.ports.profile import (
    MIN_EXPORTED,
    MIN_SHOWN,
    Audience,
    Membership,
    Rule,
    Size,
    checked_name,
    in_tens,
)
from aislemap.storage.database import open_database
from aislemap.storage.locks import Locks
from profile_svc import crowds
from profile_svc.audience_lists import Lists
from profile_svc.audience_schema import SCHEMA
from profile_svc.deliveries import OperatorsIds, OwnPseudonyms, names_a_crowd
from profile_svc.export_records import ExportRecords, Feed
from profile_svc.exports import ExportFile
from profile_svc.membership import Memberships
from profile_svc.population import Population
from profile_svc.rules import fingerprint
from profile_svc.saved_audiences import SavedAudiences

_NOBODY = pl.Series("subscriber", [], pl.String)


class _Going(NamedTuple):
    rows: pl.DataFrame  # the subscriber, and any IDs from the operator's table
    members: int = 0
    without_id: int = 0
    ended: str = ""  # why no one goes


class EmbeddedAudiences:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._audit = population.audit
        self._database = open_database(population.settings, SCHEMA)
        self._lists = Lists(population.settings)
        self._saved = SavedAudiences(self._database, self._lists)
        self._records = ExportRecords(self._database, self._lists, population.pseudonyms)
        self._who = Memberships(population, self._saved)

    def save(self, name: str, rule: Rule, replaces: int | None = None) -> Audience:
        name = checked_name(name)
        with self._locked():
            self._who.term(rule, name)
            return self._put(name, rule, replaces)

    def save_members(self, name: str, pseudonyms: Sequence[str] | pl.Series) -> Audience:
        name, members = checked_name(name), text_column(pseudonyms, "members").unique()
        if not members.str.contains(r"\A[0-9a-f]{64}\z").all(ignore_nulls=False):
            raise BadInputError("the members of an audience are given as pseudonyms, never as the operator's IDs")
        with self._locked():
            return self._put(name, self._population.ledger.without_suppressed(members))

    def audiences(self) -> list[Audience]:
        return self._saved.all()

    def rename(self, name: str, new_name: str) -> Audience:
        name, new_name = checked_name(name), checked_name(new_name)
        with self._locked(), self._database.transaction():
            if self._saved.get(name).name != new_name:
                self._saved.rename(name, new_name)
                self._records.rename(name, new_name)
                self._audit.record("audience rename", audience=name, to=new_name)
            return self._saved.get(new_name)

    def delete(self, name: str, replaces: int | None = None) -> None:
        with self._locked():
            self._saved.delete(name := checked_name(name), replaces)
        self._audit.record("audience delete", audience=name)

    def nameable(self, categories: Sequence[str]) -> list[str]:
        paths = text_column(categories, "categories").drop_nulls()
        return paths.filter(self._population.labels.sensitivity().topics_of_paths(paths) == "").to_list()

    def size(self, rule: Rule) -> Size:
        return self._who.size(self._who.term(rule))

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        term = self._who.term(Rule(audience=checked_name(name)))
        key = recipient and self._population.pseudonyms.for_recipient(checked_name(recipient, "a recipient"))
        pseudonym = self._population.pseudonym(subscriber)
        self._audit.record("audience check", pseudonym, audience=name)
        [member] = self._who.includes([term], subscriber)
        return Membership(member, key.of(pseudonym) if key and member else "")

    def memberships(self, subscriber: str) -> list[str]:
        self._audit.record("audience memberships", self._population.pseudonym(subscriber))
        terms = {}
        for audience in self._saved.all():
            with suppress(RefusedError, NotFoundError):  # one on a category that is now sensitive has no members
                terms[audience.name] = self._who.term(Rule(audience=audience.name))
        inside = self._who.includes(list(terms.values()), subscriber)
        return [name for name, member in zip(terms, inside, strict=True) if member]

    def export(
        self,
        name: str,
        recipient: str,
        file_format: ExportFormat = "csv",
        ids: "Table | None" = None,
        options: ExportOptions = ExportOptions(),  # noqa: B008 - frozen
    ) -> Export:
        name, recipient, key = checked_name(name), checked_name(recipient, "a recipient"), self._population.pseudonyms
        naming: OwnPseudonyms | OperatorsIds = OwnPseudonyms(key.for_recipient(recipient))
        if ids is not None:
            naming = OperatorsIds(id_frame(ids), key, recipient, options)
        feed = Feed(recipient, name, naming.name)
        with self._locked():
            standing = self._records.standing(feed) if options.changes else []
            segment = self._saved.segment(name) or (standing[-1].segment if standing else "")
            file = ExportFile(name, segment, file_format, options)
            file.check(naming.columns)
            try:
                rows, members, without_id, ended = self._exported(feed, naming, may_end=bool(standing))
            except RefusedError:
                self._audit.record("audience export refused", audience=name, recipient=recipient)
                raise
            delivery = naming.delivery(rows, self._records.held(feed) if options.changes else None)
            about: dict[str, object] = {"format": file_format, "members": in_tens(members)}
            about |= {"ids": feed.ids} if feed.ids else {}
            about |= {"changes": "yes"} if options.changes else {}
            self._audit.record("audience export", "", audience=name, recipient=recipient, **about)
            token = self._records.add(feed, segment, "" if ended else self._definition(name), delivery.sent)
        counts = delivery.additions.height, delivery.removals.height
        summary = ExportSummary(self._who.as_of(), *counts, without_id, delivery.unnamed, ended, naming.platform)
        return Export(summary, token, file.chunks(delivery, summary), self.confirm_delivery)

    def confirm_delivery(self, delivery: str) -> None:
        with self._locked():
            self._records.confirm(delivery)

    def held_about(self, pseudonym: str) -> dict[str, object]:
        """The fixed audiences that list this subscriber, and the exports that included them."""
        with self._locked():
            fixed = [one.name for one in self._saved.all() if not one.rule and pseudonym in self._saved.members(one)]
            return {"fixed_audiences": fixed, "exports": self._records.including(pseudonym)}

    def purge(self, suppressed: pl.Series, before: datetime) -> int:
        with self._locked():
            sensitive = set(filter(self._is_sensitive, {record.audience for record in self._records.all()}))
            removed = self._saved.purge(suppressed, before) + self._records.purge(suppressed, before, sensitive)
            self._lists.sweep(self._saved.lists_in_use() | {record.list for record in self._records.all()})
        return removed

    def _exported(self, feed: Feed, naming: OwnPseudonyms | OperatorsIds, may_end: bool) -> _Going:
        """Changes to an audience that may no longer be exported remove all, or those who withdrew would stay."""
        try:
            everyone = self._members(feed.audience)
            if not names_a_crowd(rows := naming.rows_of(everyone)):
                who = "members" if len(everyone) < MIN_EXPORTED else "members with IDs of their own in the table"
                raise RefusedError(
                    f"the audience {feed.audience!r} has fewer than {MIN_EXPORTED} {who}, so it is not exported"
                )
        except (RefusedError, NotFoundError) as error:
            if not may_end:
                raise
            return _Going(naming.rows_of(_NOBODY), ended=str(error))
        members = crowds.each_once(rows["subscriber"])
        for other, others in self._sent_before(feed, naming):
            if crowds.singles_out(members, others):
                raise RefusedError(
                    f"set against the export of {other!r} that {feed.recipient!r} has, the audience {feed.audience!r} "
                    f"would single out fewer than {MIN_SHOWN} subscribers: change its rule"
                )
        return _Going(rows, len(members), len(everyone) - len(members))

    def _sent_before(self, feed: Feed, naming: OwnPseudonyms | OperatorsIds) -> Iterator[tuple[str, pl.Series]]:
        """The recipient's other audiences.

        A rule that was let through once differs from old exports by what subscribers have done since, which no analyst
        can aim. So it is set against the others as they stand today.
        """
        definition = self._definition(feed.audience)
        records = [record for record in self._records.all() if record.recipient == feed.recipient]
        others = [record for record in records if record.definition != definition]
        if len(others) == len(records):
            ledger = self._population.ledger
            yield from ((one.audience, ledger.without_suppressed(self._records.subscribers(one))) for one in others)
            return
        for name, sent in sorted({(record.audience, record.definition) for record in others}):
            with suppress(RefusedError, NotFoundError):
                if self._definition(name) == sent:
                    yield name, crowds.each_once(naming.rows_of(self._members(name))["subscriber"])

    def _is_sensitive(self, name: str) -> bool:
        try:
            self._who.term(Rule(audience=name))
        except (RefusedError, BadInputError) as error:
            return isinstance(error, RefusedError)
        return False

    def _members(self, name: str) -> pl.Series:
        return self._who.pseudonyms(self._who.term(Rule(audience=name)))

    def _definition(self, name: str) -> str:
        return fingerprint(self._saved.get(name), self._saved.get)

    def _put(self, name: str, definition: Rule | pl.Series, replaces: int | None = None) -> Audience:
        saved = self._saved.put(name, definition, replaces)
        self._audit.record("audience save", audience=name)
        return saved

    def _locked(self) -> AbstractContextManager[None]:
        return Locks(self._population.settings).held("audiences", "a change to audiences, or an export")
