"""Keyed pseudonyms: HMAC-SHA-256 of the operator's subscriber ID."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import stringzilla

from aislemap.errors import StateError
from aislemap.settings import Section, Settings
from aislemap.storage import filesystem
from aislemap.storage.locks import Locks

if TYPE_CHECKING:
    import polars as pl

KEY_NAME, KEY_BYTES = "pseudonym.key", 32
_DIGEST_BYTES = 32
_FORMAT = 2
_FORMAT_OF_RAW_IDS = 1


class KeySettings(Section, frozen=True):
    """`[key]`: a key file to use in place of the one made in the home folder, such as a mounted Secret."""

    file: str = ""


class Pseudonyms:
    def __init__(self, key: bytes, has_raw_ids: bool = False) -> None:
        self._key = key
        self.has_raw_ids = has_raw_ids
        """Whether the first release stored data under this key: it hashed IDs as they were spelled."""

    def of(self, subscriber: str) -> str:
        from aislemap.privacy.identifiers import canonical_id

        return self.of_many([canonical_id(subscriber).encode()])[0]

    def earlier(self, ids: "pl.Series") -> "pl.DataFrame":
        """(row, pseudonym): what else the first release may have stored these canonical IDs under."""
        from aislemap.privacy.first_release_ids import other_spellings

        spellings = other_spellings(ids if self.has_raw_ids else ids.clear())
        return spellings.select("row", pseudonym=self.of_column(spellings["spelling"]))

    def of_many(self, subscribers: Iterable[bytes]) -> list[str]:
        return [digest.hex() for digest in stringzilla.hmac_sha256(self._key, list(subscribers))]

    def of_column(self, subscribers: "pl.Series") -> "pl.Series":
        """For canonical IDs, or bytes, with no nulls. It makes no Python object for a pseudonym, and frees the GIL."""
        import polars as pl

        digests = bytearray(_DIGEST_BYTES * len(subscribers))
        if digests:
            stringzilla.hmac_sha256(self._key, subscribers.cast(pl.Binary).to_list(), out=digests)
        return hex_column(digests).alias(subscribers.name)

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
        return self.derive("fingerprint").of_many([b""])[0][:16]


def hex_column(digests: bytes | bytearray) -> "pl.Series":
    """The pseudonyms of digests that lie end to end."""
    import nanoarrow
    import polars as pl

    kind, count = nanoarrow.fixed_size_binary(_DIGEST_BYTES), len(digests) // _DIGEST_BYTES
    return pl.Series(nanoarrow.c_array_from_buffers(kind, count, (None, digests), null_count=0)).bin.encode("hex")


class _KeyCheck(msgspec.Struct):
    format: int
    data: str  # the key's fingerprint


def key_file(settings: Settings) -> Path:
    return Path(settings.section("key", KeySettings).file or settings.home / KEY_NAME)


def load_pseudonyms(settings: Settings) -> Pseudonyms:
    """The home's pseudonyms. A missing or different key beside existing data is an error."""
    key_path, root = key_file(settings), filesystem.data_root(settings)
    check_path = root / "key-check.json"
    if not check_path.exists():
        with Locks(settings).held("key", "the making of the pseudonym key"):
            if not check_path.exists():
                configured = settings.section("key", KeySettings).file
                if not (key_path.exists() or configured or (root / "events").exists()):
                    _make_key(key_path)
                filesystem.write_json(check_path, Pseudonyms(_read_key(key_path)).fingerprint, _FORMAT)
    try:
        check = msgspec.json.decode(check_path.read_bytes(), type=_KeyCheck)
    except msgspec.DecodeError as error:
        raise StateError(f"{check_path} is damaged: {error}") from error
    if check.format != _FORMAT_OF_RAW_IDS:
        filesystem.check_format(check_path, check.format, _FORMAT)
    pseudonyms = Pseudonyms(_read_key(key_path), check.format == _FORMAT_OF_RAW_IDS)
    if check.data != pseudonyms.fingerprint:
        raise StateError(f"the pseudonym key {key_path} is not the one that made the data in {root}: restore it")
    return pseudonyms


def _read_key(path: Path) -> bytes:
    if not path.exists():
        raise StateError(f"the pseudonym key {path} is missing: restore it, as stored data needs it")
    key = path.read_bytes()
    if len(key) < KEY_BYTES:
        raise StateError(f"the pseudonym key {path} is shorter than {KEY_BYTES} bytes")
    return key


def _make_key(path: Path) -> None:
    with filesystem.writing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(os.urandom(KEY_BYTES))
