"""The one form that a subscriber's ID has before it is hashed, however a log or a person spells it."""

import re
import socket
import string

import polars as pl

from aislemap.errors import BadInputError

MAX_ID_CHARACTERS = 1024
_HEX = "[0-9A-Fa-f]"
MAC = f"^{_HEX}{{2}}([:-]{_HEX}{{2}}){{5}}$"
HEXADECIMAL = f"^({_HEX}{{32,128}}|{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}})$"
"""A digest or a UUID, in which case means nothing."""
IPV6 = r"^\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*\]?$"
NOT_ASCII = r"[^\x00-\x7f]"
MAPPED_PREFIX = "::ffff:"
_PLAIN = string.digits + string.ascii_lowercase + "._@+"
"""An ID of only these is canonical as it is."""
_RESPELLED = re.compile("|".join((MAC, HEXADECIMAL, IPV6, NOT_ASCII)))


def canonical_ids(ids: pl.Series) -> pl.Series:
    """Trimmed and in NFC; IP addresses in their short form; digests, UUIDs and MAC addresses in lower case."""
    if not _joined(ids).translate(None, _PLAIN.encode()):
        return ids
    ids = ids.str.strip_chars()
    if not _joined(ids).isascii():
        ids = ids.str.normalize("NFC")
    one = pl.first()
    lowered = one.str.to_lowercase()
    spelled = pl.when(one.str.contains(MAC)).then(lowered.str.replace_all("-", ":", literal=True))
    ids = ids.to_frame().select(spelled.when(one.str.contains(HEXADECIMAL)).then(lowered).otherwise(one)).to_series()
    addresses = ids.filter(ids.str.contains(IPV6)).unique()
    return ids.replace(addresses, [_short_address(address) for address in addresses]) if len(addresses) else ids


def canonical_id(subscriber: str) -> str:
    subscriber = subscriber.strip()
    return str(canonical_ids(pl.Series([subscriber]))[0]) if _RESPELLED.search(subscriber) else subscriber


def are_plain(lines: str) -> bool:
    """Whether each line is surely canonical."""
    return not lines.encode().translate(None, f"{_PLAIN}\n".encode())


def checked_id(subscriber: str) -> str:
    """An ID that a caller gave."""
    if not isinstance(subscriber, str) or not 0 < len(subscriber := subscriber.strip()) <= MAX_ID_CHARACTERS:
        raise BadInputError(f"a subscriber's ID is a text of 1 to {MAX_ID_CHARACTERS} characters")
    try:
        subscriber.encode()
    except UnicodeEncodeError:
        raise BadInputError("a subscriber's ID must be UTF-8 text") from None
    return subscriber


def _joined(texts: pl.Series) -> bytes:
    """One pass over them all is several times faster than a search of each."""
    return bytes(texts.str.join("").cast(pl.Binary)[0])


def _short_address(text: str) -> str:
    try:
        short = socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text.strip("[]")))
    except OSError:
        return text
    return short.removeprefix(MAPPED_PREFIX) if "." in short else short
