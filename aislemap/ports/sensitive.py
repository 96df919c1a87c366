"""What others may ask about the sensitive rules."""

from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec

Kind = Literal["path", "text", "host"]
"""A category path; a title or a search term; a host, with all below it."""


class Subject(msgspec.Struct, frozen=True):
    kind: Kind
    text: str


class Finding(msgspec.Struct, frozen=True):
    subject: Subject
    topic: str = ""  # empty if it is not withheld
    reason: str = ""


class SensitiveRules(Protocol):
    def explain(self, subjects: Sequence[Subject]) -> list[Finding]:
        """Whether each is withheld, and why."""

    def explain_item(self, store: str, item_id: str) -> list[Finding]:
        """The same for a stored item's path, label and title."""

    def clear(self, subjects: Sequence[Subject], undo: bool = False) -> int:
        """Marks these as false alarms, audited, or takes that back. Counts the items whose verdict changed."""

    def cleared(self) -> list[Subject]: ...

    def rules(self) -> str:
        """The TOML that was set; the shipped rules and the home's file apply beside it."""

    def set_rules(self, rules: str) -> int:
        """Replaces it, audited. Counts the items whose verdict changed."""
