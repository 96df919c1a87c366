"""Explains the sensitive verdicts, and changes the rules so that stored items follow."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import polars as pl

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.formats.arguments import many
from aislemap.formats.categories import join_path, split_path
from aislemap.ports.labeler import LocalLabeler
from aislemap.ports.sensitive import Finding, Subject
from aislemap.ports.sites import Sites
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.sensitive_rules import domain_of
from aislemap.privacy.sensitive_state import Stored, StoredSensitivity
from aislemap.storage.database import Database

MAX_RULES_BYTES, MAX_CLEARED = 1 << 20, 10_000


class SensitivePorts(NamedTuple):
    stored: StoredSensitivity
    audit: AuditLog
    database: Database  # which holds both
    current_rules: Callable[[], Sensitivity]
    rules_from: Callable[[Stored], Sensitivity]
    labeler: LocalLabeler
    sites: Callable[[], Sites]
    follow_catalog: Callable[[], object]


class EmbeddedSensitiveRules:
    def __init__(self, ports: SensitivePorts) -> None:
        self._ports = ports

    def explain(self, subjects: Sequence[Subject]) -> list[Finding]:
        findings = self._ports.current_rules().explain(many(subjects, "subjects"))
        unlisted = [at for at, each in enumerate(findings) if each.subject.kind == "host" and not each.topic]
        sites = self._ports.sites().look_up([findings[at].subject.text for at in unlisted]) if unlisted else []
        for at, site in zip(unlisted, sites, strict=True):
            if site.sensitive:
                is_named = site.source in ("", "name")
                reason = "a word in its name is sensitive" if is_named else f"its category is {site.category!r}"
                findings[at] = Finding(findings[at].subject, "site", reason)
        return findings

    def explain_item(self, store: str, item_id: str) -> list[Finding]:
        item_ids = pl.Series([item_id])
        item = self._ports.labeler.look_up(store, item_ids).row(0, named=True)
        title = self._ports.labeler.attributes_of(store, item_ids).str.json_path_match("$.title")[0]
        subjects = [Subject("path", item["category"]), Subject("path", item["label"]), Subject("text", title)]
        if not (subjects := [each for each in dict.fromkeys(subjects) if each.text]):
            raise NotFoundError(f"the store {store} has no item {item_id}")
        return self.explain(subjects)

    def clear(self, subjects: Sequence[Subject], undo: bool = False) -> int:
        named = dict.fromkeys(map(_tidied, many(subjects, "subjects")))
        stored, revision = self._ports.stored.read()
        if undo and (unknown := named.keys() - stored.cleared):
            raise NotFoundError(f"{unknown.pop().text!r} was not cleared")
        cleared = (*(each for each in stored.cleared if each not in named), *(() if undo else named))
        if len(cleared) > MAX_CLEARED:
            raise LimitError(f"at most {MAX_CLEARED:,} false alarms can be cleared")
        action = "undo_clear_sensitive" if undo else "clear_sensitive"
        entries: list[dict[str, str]] = [{each.kind: each.text} for each in named]
        return self._change(Stored(stored.rules, cleared), revision, action, entries)

    def cleared(self) -> list[Subject]:
        return list(self._ports.stored.read()[0].cleared)

    def rules(self) -> str:
        return self._ports.stored.read()[0].rules

    def set_rules(self, rules: str) -> int:
        if len(rules.encode()) > MAX_RULES_BYTES:
            raise LimitError(f"sensitive rules may hold {MAX_RULES_BYTES >> 20} MiB: give long lists to `sites import`")
        stored, revision = self._ports.stored.read()
        changed = msgspec.structs.replace(stored, rules=rules)
        fingerprint = self._ports.rules_from(changed).fingerprint  # refuses rules that cannot be used
        return self._change(changed, revision, "set_sensitive_rules", [{"fingerprint": fingerprint}])

    def _change(self, stored: Stored, revision: int, action: str, entries: Sequence[dict[str, str]]) -> int:
        with self._ports.database.transaction():
            self._ports.stored.write(stored, revision)
            for details in entries:
                self._ports.audit.record(action, "", **details)
        changed = self._ports.labeler.rejudge()
        self._ports.follow_catalog()
        return changed


def _tidied(subject: Subject) -> Subject:
    if subject.kind == "host":
        return Subject("host", domain_of(subject.text).removeprefix("www."))
    if not (text := join_path(split_path(subject.text)) if subject.kind == "path" else subject.text.strip()):
        raise BadInputError(f"the {subject.kind} to clear is empty")
    return Subject(subject.kind, text)
