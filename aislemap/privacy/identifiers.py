"""The one form that a subscriber's ID has before it is hashed, however a log or a person spells it."""

import codecs
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote_to_bytes

import msgspec
import polars as pl

Escapes = Literal["none", "json", "backslash", "percent"]

_HEX = "[0-9A-Fa-f]"
MAC = f"^{_HEX}{{2}}([:-]{_HEX}{{2}}){{5}}$"
HEXADECIMAL = f"^({_HEX}{{32,128}}|{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}})$"
"""A digest or a UUID, in which case means nothing."""
IPV6 = r"^\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*\]?$"
NOT_ASCII = r"[^\x00-\x7f]"
MAPPED_PREFIX = "::ffff:"
_NOT_PLAIN = r"[^0-9a-z._@+]"
_RESPELLED = re.compile("|".join((MAC, HEXADECIMAL, IPV6, NOT_ASCII)))
_BACKSLASHED = re.compile(rb'\\(?:x[0-9A-Fa-f]{2}|[\\"])')


def canonical_ids(ids: pl.Series) -> pl.Series:
    """Trimmed and in NFC; IP addresses in their short form; digests, UUIDs and MAC addresses in lower case."""
    if not holds(ids, _NOT_PLAIN):
        return ids
    ids = ids.str.strip_chars()
    if holds(ids, NOT_ASCII):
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


def logged_ids(raw: pl.Series, encoding: str = "utf-8", escapes: Escapes = "none") -> pl.Series:
    """The canonical IDs of a log's bytes. A byte that the encoding lacks stays as `\\xNN`."""
    raw = raw.cast(pl.Binary)
    mark, unescaped = _UNESCAPING[escapes]
    with suppress(pl.exceptions.PolarsError):
        texts = raw.cast(pl.String)
        is_decoded = codecs.lookup(encoding).name == "utf-8" or not holds(texts, NOT_ASCII)
        if is_decoded and not (mark and holds(texts, mark)):
            return canonical_ids(texts)
    distinct = raw.drop_nulls().unique()
    decoded = pl.Series([unescaped(one, encoding) for one in distinct], dtype=pl.String)
    return raw.replace_strict(distinct, canonical_ids(decoded), default=None, return_dtype=pl.String)


def holds(texts: pl.Series, character: str) -> bool:
    """Whether any text has such a character. One search of them all is several times faster than one of each."""
    return bool(texts.str.join("").str.contains(character)[0])


def _short_address(text: str) -> str:
    try:
        short = socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text.strip("[]")))
    except OSError:
        return text
    return short.removeprefix(MAPPED_PREFIX) if "." in short else short


def _plain(raw: bytes, encoding: str) -> str:
    return raw.decode(encoding, "backslashreplace")


def _from_json(raw: bytes, encoding: str) -> str:
    text = _plain(raw, encoding)
    try:
        return msgspec.json.decode(f'"{text}"', type=str)
    except msgspec.DecodeError:
        return text


def _from_backslashed(raw: bytes, encoding: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[0][2:].decode()) or escape[0][1:]

    return _plain(_BACKSLASHED.sub(byte, raw), encoding)


def _from_percent(raw: bytes, encoding: str) -> str:
    return _plain(unquote_to_bytes(raw.replace(b"\\\\", b"\\")), encoding)


_UNESCAPING: dict[Escapes, tuple[str, Callable[[bytes, str], str]]] = {
    "none": ("", _plain),
    "json": (r"\\", _from_json),
    "backslash": (r"\\", _from_backslashed),
    "percent": (r"[%\\]", _from_percent),
}
