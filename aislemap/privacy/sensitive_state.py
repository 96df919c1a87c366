"""The sensitive rules and the cleared alarms that admins stored. Every replica reads them from the database."""

import msgspec

from aislemap.ports.sensitive import Subject
from aislemap.settings import Settings
from aislemap.storage.documents import Documents
from aislemap.storage.filesystem import check_format

_FORMAT = 1


class Stored(msgspec.Struct, frozen=True):
    rules: str = ""  # TOML
    cleared: tuple[Subject, ...] = ()
    format: int = _FORMAT


class StoredSensitivity:
    def __init__(self, settings: Settings) -> None:
        self._documents = Documents(settings, "sensitive")

    def read(self) -> tuple[Stored, int]:
        """With the revision that `write` must be given."""
        if (document := self._documents.get("state")) is None:
            return Stored(), 0
        stored = msgspec.json.decode(document.body, type=Stored)
        check_format("the stored sensitive rules", stored.format, _FORMAT)
        return stored, document.revision

    def write(self, stored: Stored, replaces: int) -> None:
        self._documents.put("state", msgspec.json.encode(stored), replaces)
