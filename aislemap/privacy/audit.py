"""The audit log: who exported what, and who read about whom. One JSON Lines file for each UTC day."""

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from aislemap.privacy.consent import ConsentLedger
from aislemap.settings import Settings
from aislemap.storage import filesystem

ACTOR: ContextVar[str] = ContextVar("actor", default=f"uid:{os.getuid()}")
"""Who is calling. A server sets it for each call, from the caller's certificate."""

REMOVED = "(removed)"
"""Stands for the pseudonym of a subscriber who withdrew or was erased."""

_FORMAT = 1


class AuditEntry(msgspec.Struct, frozen=True):
    time: datetime
    actor: str
    action: str
    subscriber: str = ""  # a pseudonym
    details: dict[str, str] = {}  # never about one subscriber, since purge keeps them


class _Line(msgspec.Struct):
    format: int
    entry: AuditEntry


class AuditLog:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.folder("audit")
        self._lock = settings.folder("locks") / "audit"
        self._ledger = ConsentLedger(settings)

    def record(self, action: str, subscriber: str = "", **details: object) -> None:
        """Call it before handing data out, so that a read that cannot be logged fails. `subscriber` is a pseudonym."""
        with self._locked():
            if subscriber and self._ledger.suppresses(subscriber):
                subscriber = REMOVED
            texts = {name: str(value) for name, value in details.items()}
            entry = AuditEntry(datetime.now(UTC), ACTOR.get(), action, subscriber, texts)
            with (self._folder / f"{entry.time.date()}.jsonl").open("ab") as file:
                file.write(_encoded(entry))

    def entries(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]:
        """Oldest first. Suppressed subscribers are hidden at once, before any purge."""
        suppressed = set(self._ledger.suppressed())
        for path in sorted(self._folder.glob("*.jsonl")):
            if since and path.stem < str(since.astimezone(UTC).date()):
                continue
            for entry in _read(path):
                if (not since or entry.time >= since) and subscriber in ("", entry.subscriber):
                    yield _without(entry, suppressed)

    def purge(self, pseudonyms: Collection[str], before: datetime) -> int:
        """Drops old entries, blanks these pseudonyms in the rest, and counts both."""
        changed = 0
        for path in sorted(self._folder.glob("*.jsonl")):
            with self._locked():
                entries = list(_read(path))
                doomed = sum(entry.time < before or entry.subscriber in pseudonyms for entry in entries)
                kept = b"".join(_encoded(_without(entry, pseudonyms)) for entry in entries if entry.time >= before)
                if not kept:
                    path.unlink(missing_ok=True)
                elif kept != path.read_bytes():
                    with filesystem.writing(path) as file:
                        file.write(kept)
                changed += doomed
        with self._locked():
            for unfinished in self._folder.glob(".*.tmp"):
                unfinished.unlink()
        return changed

    def _locked(self) -> AbstractContextManager[None]:
        return filesystem.locked(self._lock)


def _encoded(entry: AuditEntry) -> bytes:
    # The line break comes first, so that a line cut short by a crash or a full disk does not spoil the next.
    return b"\n" + msgspec.json.encode(_Line(_FORMAT, entry))


def _read(path: Path) -> Iterator[AuditEntry]:
    decoder = msgspec.json.Decoder(_Line)
    with path.open("rb") as file:
        for text in file:
            if text.isspace():
                continue
            try:
                line = decoder.decode(text)
            except msgspec.DecodeError:
                yield AuditEntry(datetime.fromisoformat(path.stem).replace(tzinfo=UTC), "", "unreadable entry")
            else:
                filesystem.check_format(path, line.format, _FORMAT)
                yield line.entry


def _without(entry: AuditEntry, pseudonyms: Collection[str]) -> AuditEntry:
    return msgspec.structs.replace(entry, subscriber=REMOVED) if entry.subscriber in pseudonyms else entry
