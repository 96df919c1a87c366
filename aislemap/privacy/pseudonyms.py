"""Keyed pseudonyms: HMAC-SHA-256 of the operator's subscriber ID."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import stringzilla

from aislemap.errors import StateError
from aislemap.settings import Section, Settings
from aislemap.storage import filesystem

if TYPE_CHECKING:
    import polars as pl

KEY_BYTES = 32
_DIGEST_BYTES = 32
_FORMAT = 1


class KeySettings(Section, frozen=True):
    """`[key]`: a key file to use in place of the one made in the home folder, such as a mounted Secret."""

    file: str = ""


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def of(self, subscriber: str) -> str:
        return self.of_many([subscriber.strip().encode()])[0]

    def of_many(self, subscribers: Iterable[bytes]) -> list[str]:
        return [digest.hex() for digest in stringzilla.hmac_sha256(self._key, list(subscribers))]

    def of_column(self, subscribers: "pl.Series") -> "pl.Series":
        """For text or bytes with no nulls. It makes no Python object for a pseudonym, and frees the GIL."""
        import nanoarrow
        import polars as pl

        digests = bytearray(_DIGEST_BYTES * len(subscribers))
        if digests:
            stringzilla.hmac_sha256(self._key, subscribers.cast(pl.Binary).to_list(), out=digests)
        column = nanoarrow.c_array_from_buffers(
            nanoarrow.fixed_size_binary(_DIGEST_BYTES), len(subscribers), (None, digests), null_count=0
        )
        return pl.Series(column).bin.encode("hex").alias(subscribers.name)

    def derive(self, purpose: str) -> "Pseudonyms":
        """Pseudonyms under a key of their own, which cannot be linked to these."""
        # No subscriber ID starts with 0xFF, which is not UTF-8, so no pseudonym ever equals a derived key.
        return Pseudonyms(bytes.fromhex(self.of_many([b"\xff" + purpose.encode()])[0]))

    def for_recipient(self, name: str) -> "Pseudonyms":
        """The pseudonyms of every export to this third party."""
        return self.derive(f"recipient {name}")

    @property
    def fingerprint(self) -> str:
        """Tells keys apart and reveals nothing of them."""
        return self.derive("fingerprint").of("")[:16]


def load_pseudonyms(settings: Settings) -> Pseudonyms:
    """The home's pseudonyms. A missing or different key beside existing data is an error."""
    from aislemap.storage.filesystem import data_root

    configured = settings.section("key", KeySettings).file
    key_path = Path(configured) if configured else settings.home / "pseudonym.key"
    root = data_root(settings)
    check_path = root / "key-check.json"
    with filesystem.locked(settings.folder("locks") / "key"):
        checked_before = check_path.exists()
        if not key_path.exists():
            if configured or checked_before or (root / "events").exists():
                raise StateError(f"the pseudonym key {key_path} is missing: restore it, as stored data needs it")
            _make_key(key_path)
        key = key_path.read_bytes()
        if len(key) < KEY_BYTES:
            raise StateError(f"the pseudonym key {key_path} is shorter than {KEY_BYTES} bytes")
        pseudonyms = Pseudonyms(key)
        if not checked_before:
            filesystem.write_json(check_path, pseudonyms.fingerprint, _FORMAT)
        elif filesystem.read_json(check_path, str, _FORMAT) != pseudonyms.fingerprint:
            raise StateError(f"the pseudonym key {key_path} is not the one that made the data in {root}: restore it")
    return pseudonyms


def _make_key(path: Path) -> None:
    with filesystem.writing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(os.urandom(KEY_BYTES))
