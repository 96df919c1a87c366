"""The one form that a subscriber's ID has before it is hashed, however a log or a person spells it."""

import re
import socket
import string

import polars as pl
import stringzilla

from aislemap.errors import BadInputError

MAX_ID_CHARACTERS = 1024
_HEX, _MAC_DIGITS = "[0-9A-Fa-f]", 12
_DOTTED_MAC = rf"{_HEX}{{4}}\.{_HEX}{{4}}\.{_HEX}{{4}}"
MAC = f"^({_HEX}{{2}}([:-]{_HEX}{{2}}){{5}}|{_DOTTED_MAC})$"
HEXADECIMAL = f"^({_HEX}{{32,128}}|{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}})$"
"""A digest or a UUID, in which case means nothing."""
IPV6 = r"^\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*\]?$"
NOT_ASCII = r"[^\x00-\x7f]"
MAPPED_PREFIX = "::ffff:"
_PLAIN = string.digits + string.ascii_lowercase + "._@+"
"""An ID of only these is canonical as it is, unless it is a MAC address as Cisco writes it."""
_RESPELLED = re.compile("|".join((MAC, HEXADECIMAL, IPV6, NOT_ASCII)))


def canonical_ids(ids: pl.Series) -> pl.Series:
    """Trimmed and in NFC; IP addresses in their short form; digests and UUIDs in lower case; MACs as 0a:1b:..."""
    joined = bytes(ids.str.join("").cast(pl.Binary)[0])  # one pass over all is faster than a search of each
    if are_plain(joined) and b"\n" not in joined:
        return ids
    ids = ids.str.strip_chars()
    if not joined.isascii():
        ids = ids.str.normalize("NFC")
    one = pl.first()
    lowered = pl.when(one.str.contains(HEXADECIMAL)).then(one.str.to_lowercase()).otherwise(one)
    ids = ids.to_frame().select(lowered).to_series()
    if len(macs := ids.str.contains(MAC).arg_true()):
        ids = ids.scatter(macs, ids.to_frame()[macs].select(mac_address(one.str.to_lowercase(), ":", 2)).to_series())
    addresses = ids.filter(ids.str.contains(IPV6)).unique()
    return ids.replace(addresses, [_short_address(address) for address in addresses]) if len(addresses) else ids


def canonical_id(subscriber: str) -> str:
    subscriber = subscriber.strip()
    return str(canonical_ids(pl.Series([subscriber]))[0]) if _RESPELLED.search(subscriber) else subscriber


def are_plain(lines: bytes) -> bool:
    """Whether each line is surely canonical."""
    if stringzilla.find_first_not_of(lines, f"{_PLAIN}\n") >= 0:
        return False
    return b"." not in lines or not pl.Series([lines.decode()]).str.contains(_DOTTED_MAC)[0]


def mac_address(spelled: pl.Expr, separator: str, group: int) -> pl.Expr:
    """Respelled with a separator between groups of so many digits."""
    digits = spelled.str.replace_all("[:.-]", "")
    return pl.concat_str((digits.str.slice(at, group) for at in range(0, _MAC_DIGITS, group)), separator=separator)


def checked_id(subscriber: str) -> str:
    """An ID that a caller gave."""
    if not isinstance(subscriber, str) or not 0 < len(subscriber := subscriber.strip()) <= MAX_ID_CHARACTERS:
        raise BadInputError(f"a subscriber's ID is a text of 1 to {MAX_ID_CHARACTERS} characters")
    try:
        subscriber.encode()
    except UnicodeEncodeError:
        raise BadInputError("a subscriber's ID must be UTF-8 text") from None
    return subscriber


def _short_address(text: str) -> str:
    try:
        short = socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text.strip("[]")))
    except OSError:
        return text
    return short.removeprefix(MAPPED_PREFIX) if "." in short else short
