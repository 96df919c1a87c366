"""What others may ask about consent, access, erasure and the audit log. A `subscriber` is the operator's own ID."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import msgspec

from aislemap.privacy.audit import AuditEntry
from aislemap.progress import Progress, unwatched

if TYPE_CHECKING:
    import polars as pl

Subscribers: TypeAlias = "Sequence[str] | pl.Series"

ALL = "all"
"""In place of a list: the operator's statement that the input holds no one without consent."""


class ConsentSource(msgspec.Struct, frozen=True):
    """A list of subscribers, and how to read it."""

    path: str  # or ALL
    since: datetime | None = None  # for those who have no time of their own
    columns: dict[str, str] = {}  # a column's name by its role: subscriber, consent, since or until
    ignored: list[str] = []  # columns that say nothing about consent
    yes: list[str] = []  # if given, all other words in the consent column mean no
    encoding: str = "utf-8"


class Grant(msgspec.Struct, frozen=True):
    subscriber: str
    since: datetime | None = None
    until: datetime | None = None


class Consents(msgspec.Struct, frozen=True):
    changed: int = 0
    unchanged: int = 0
    refused: int = 0  # grants that a withdrawal or an erasure outranks
    with_data: int | None = None  # of those who withdraw, how many had events, waiting records or notes


class Receipt(msgspec.Struct, frozen=True):
    receipt: str
    erased_at: datetime
    purged_at: datetime | None = None  # None until a purge has removed the bytes


class Erased(msgspec.Struct, frozen=True):
    receipts: list[Receipt]  # in the order of the IDs
    with_data: int


class Purged(msgspec.Struct, frozen=True):
    cut_off: datetime
    removed: dict[str, int]  # rows, by the place that held them


class Privacy(Protocol):
    def grant(
        self,
        subscribers: Sequence[str | Grant],
        renew: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Consents:
        """From now on, or for the period that a Grant or the call states.

        With `renew`, which takes one subscriber, it also lifts a withdrawal. Nothing lifts an erasure.
        """

    def withdraw(self, subscribers: Subscribers, count_data: bool = True) -> Consents:
        """Counting who had data takes a pass over the events."""

    def export_subscriber(self, subscriber: str) -> dict[str, Any]:
        """All that is held about one subscriber, as JSON values. Audited."""

    def erase(self, subscriber: str) -> Receipt: ...

    def erase_many(self, subscribers: Subscribers) -> Erased: ...

    def receipt(self, receipt: str) -> Receipt: ...

    def purge(self, progress: Progress = unwatched) -> Purged: ...

    def audit(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]: ...
