"""Audiences: saved definitions, their sizes, and exports that show a recipient nothing but crowds."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import polars as pl

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.ports.profile import MIN_EXPORTED, MIN_SHOWN, Audience, ExportFormat, Membership, Rule, Size
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.storage import filesystem
from aislemap.storage.parquet import scan_parquet, write_parquet
from profile_svc import crowds, exports
from profile_svc.cohort import Cohort
from profile_svc.facts import day_of
from profile_svc.population import Moment, Population
from profile_svc.rules import Evaluator, Members, Resolver, Term, named_audiences

MAX_NAME_CHARACTERS = 200
_FORMAT = 1


class _Saved(msgspec.Struct, frozen=True):
    audience: Audience
    members: str = ""  # the file of a fixed set


class EmbeddedAudiences:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._folder = population.settings.folder("audiences")
        self._noise = population.pseudonyms.derive("noise")

    def save(self, name: str, rule: Rule) -> Audience:
        name = _checked_name(name, "an audience")
        with self._locked():
            self._resolver().resolve(rule, (name,))
            return self._replace(_Saved(Audience(name, rule, datetime.now(UTC))))

    def save_members(self, name: str, pseudonyms: pl.Series) -> Audience:
        name = _checked_name(name, "an audience")
        members = pseudonyms.cast(pl.String).unique()
        if not members.str.contains(r"\A[0-9a-f]{64}\z").all(ignore_nulls=False):
            raise BadInputError("the members of an audience are given as pseudonyms, never as the operator's IDs")
        saved = _Saved(Audience(name, None, datetime.now(UTC)), os.urandom(8).hex())
        with self._locked():
            self._write_list(self._members_path(saved.members), members)
            return self._replace(saved)

    def audiences(self) -> list[Audience]:
        return sorted((saved.audience for saved in self._all()), key=lambda audience: audience.name)

    def delete(self, name: str) -> None:
        with self._locked():
            saved = self._saved(name)
            for other in self.audiences():
                if other.rule and saved.audience.name in named_audiences(other.rule):
                    raise BadInputError(f"the audience {other.name!r} is built on this one: change or delete it first")
            self._path(name).unlink()
            self._members_path(saved.members).unlink(missing_ok=True)
        self._population.audit.record("audience delete", audience=saved.audience.name)

    def size(self, rule: Rule) -> Size:
        term = self._resolver().resolve(rule)

        def read(moment: Moment) -> Size:
            cohorts = self._population.everyone(moment)
            members = self._estimate(cohorts, self._members(moment, cohorts, term), term)
            everyone = self._estimate(cohorts, [cohort.present for cohort in cohorts], "everyone")
            return Size(members and min(members, everyone or members), everyone, day_of(moment.as_of))

        return self._population.read(read)

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        term = self._resolver().resolve(Rule(audience=_checked_name(name, "an audience")))
        key = self._recipient_key(recipient) if recipient else None
        pseudonym = self._population.pseudonym(subscriber)
        self._population.audit.record("audience check", pseudonym, audience=name)
        member = self._has(term, pseudonym)
        return Membership(member, key.of(pseudonym) if key and member else "")

    def export(self, name: str, recipient: str, file_format: ExportFormat = "csv") -> Iterator[bytes]:
        if file_format not in get_args(ExportFormat):
            raise BadInputError(f"the format of an export is one of {', '.join(get_args(ExportFormat))}")
        name, recipient = _checked_name(name, "an audience"), _checked_name(recipient, "a recipient")
        term = self._resolver().resolve(Rule(audience=name))
        members = self._pseudonyms(term)
        try:
            self._admit(name, recipient, term, members)
        except RefusedError:
            self._population.audit.record("audience export refused", audience=name, recipient=recipient)
            raise
        about = int(crowds.rounded(np.array(len(members))))
        self._population.audit.record(
            "audience export", audience=name, recipient=recipient, format=file_format, members=about
        )
        ids = self._recipient_key(recipient).of_column(members)
        return exports.encoded(ids, name, _digest(name), file_format)

    def held_about(self, pseudonym: str) -> dict[str, object]:
        """The fixed audiences that list this subscriber, and the exports that included them."""

        def lists(path: Path) -> bool:
            return pseudonym in self._read_list(path)

        with self._locked():
            fixed = [one.audience.name for one in self._all() if one.members and lists(self._members_path(one.members))]
            sent = [
                scan_parquet(path, _FORMAT)
                .select("recipient", "audience", time="stored")
                .head(1)
                .collect()
                .row(0, named=True)
                for path in sorted(self._folder.glob("exported/*/*.parquet"))
                if lists(path)
            ]
        return {"fixed_audiences": sorted(fixed), "exports": sent}

    def purge(self, suppressed: pl.Series, before: datetime) -> int:
        removed = 0
        with self._locked():
            for unfinished in self._folder.rglob(".*.tmp"):
                unfinished.unlink()
            in_use = {self._members_path(saved.members) for saved in self._all()}
            for path in list(self._folder.rglob("*.parquet")):
                rows = scan_parquet(path, _FORMAT).collect()
                kept = rows.filter(~pl.col("subscriber").is_in(suppressed.implode()), pl.col("stored") >= before)
                if path not in in_use and (kept.is_empty() or path.parent.name == "members"):
                    path.unlink()
                elif kept.height < rows.height:
                    write_parquet(path, kept, _FORMAT)
                removed += rows.height - kept.height
        return removed

    def _has(self, term: Term, pseudonym: str) -> bool:
        def read(moment: Moment) -> bool:
            own = self._population.one(moment, pseudonym)
            return own is not None and bool(self._members(moment, [own], term)[0][0])

        # Look-alikes are a ranking of everyone; any other rule needs only this subscriber.
        return pseudonym in self._pseudonyms(term) if term.ranks else self._population.read(read)

    def _pseudonyms(self, term: Term) -> pl.Series:
        def read(moment: Moment) -> pl.Series:
            cohorts = self._population.everyone(moment)
            pairs = zip(cohorts, self._members(moment, cohorts, term), strict=True)
            return pl.concat([cohort.subscribers.filter(mask) for cohort, mask in pairs])

        return self._population.read(read)

    def _members(self, moment: Moment, cohorts: list[Cohort], term: Term) -> Members:
        def listed(name: str) -> pl.Series:
            return self._read_list(self._members_path(name))

        return Evaluator(cohorts, moment.as_of, moment.fading, listed).members(term)

    def _estimate(self, cohorts: list[Cohort], members: Members, question: object) -> int | None:
        # One layer of noise follows the members, so rewording a rule does not average it away. The other follows
        # the rule, so equal estimates do not prove that two rules have the same members.
        who = sum(int(cohort.hashes[mask].sum()) for cohort, mask in zip(cohorts, members, strict=True))
        return crowds.blurred(sum(map(np.count_nonzero, members)), self._noise, (who, question))

    def _admit(self, name: str, recipient: str, term: Term, members: pl.Series) -> None:
        """Refuses a small audience, or one that leaves a small group when set against another the recipient has."""
        if len(members) < MIN_EXPORTED:
            raise RefusedError(f"the audience {name!r} has fewer than {MIN_EXPORTED} members, so it is not exported")
        own = self._folder / "exported" / _digest(recipient) / f"{_digest(repr(term))}.parquet"
        with self._locked():
            # The same rule again differs only by what subscribers have done since, which no analyst can aim.
            for path in sorted(set(own.parent.glob("*.parquet")) - {own}):
                earlier = self._read_list(path)
                shared = int(members.is_in(earlier.implode()).sum())
                if any(0 < group < MIN_SHOWN for group in (shared, len(members) - shared, len(earlier) - shared)):
                    other = scan_parquet(path, _FORMAT).select(pl.col("audience").first()).collect().item()
                    raise RefusedError(
                        f"set against the export of {other!r} that {recipient!r} has, the audience {name!r} would "
                        f"single out fewer than {MIN_SHOWN} subscribers: change its rule"
                    )
            self._write_list(own, members, audience=name, recipient=recipient)

    def _recipient_key(self, recipient: str) -> Pseudonyms:
        return self._population.pseudonyms.for_recipient(_checked_name(recipient, "a recipient"))

    def _resolver(self) -> Resolver:
        def definition(name: str) -> Rule | str:
            saved = self._saved(name)
            return saved.audience.rule or saved.members

        return Resolver(self._population.labels.code, definition)

    def _replace(self, saved: _Saved) -> Audience:
        name = saved.audience.name
        old = self._saved(name).members if self._path(name).exists() else ""
        self._population.audit.record("audience save", audience=name)
        filesystem.write_json(self._path(name), saved, _FORMAT)
        self._members_path(old).unlink(missing_ok=True)
        return saved.audience

    def _saved(self, name: str) -> _Saved:
        try:
            return filesystem.read_json(self._path(name), _Saved, _FORMAT)
        except FileNotFoundError:
            raise NotFoundError(f"no audience is named {name!r}") from None

    def _all(self) -> list[_Saved]:
        return [filesystem.read_json(path, _Saved, _FORMAT) for path in self._folder.glob("*.json")]

    def _read_list(self, path: Path) -> pl.Series:
        members = scan_parquet(path, _FORMAT).select("subscriber").collect().to_series()
        return self._population.ledger.without_suppressed(members)

    def _write_list(self, path: Path, members: pl.Series, **about: str) -> None:
        rows = pl.DataFrame({"subscriber": self._population.ledger.without_suppressed(members)})
        constants = {"stored": datetime.now(UTC), **about}
        write_parquet(path, rows.with_columns(pl.lit(value).alias(name) for name, value in constants.items()), _FORMAT)

    def _path(self, name: str) -> Path:
        return self._folder / f"{_digest(_checked_name(name, 'an audience'))}.json"

    def _members_path(self, name: str) -> Path:
        return self._folder / "members" / f"{name}.parquet"

    def _locked(self) -> AbstractContextManager[None]:
        return filesystem.locked(self._population.settings.folder("locks") / "audiences")


def _checked_name(name: str, what: str) -> str:
    if not (0 < len(name.strip()) <= MAX_NAME_CHARACTERS and " ".join(name.split()).isprintable()):
        raise BadInputError(f"the name of {what} has from 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name.strip()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
