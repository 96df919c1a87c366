"""The first release hashed an ID's bytes as a log held them. These are the spellings that it may have met."""

import ipaddress
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

import polars as pl

from aislemap.privacy.identifiers import HEXADECIMAL, IPV6, MAC, MAPPED_PREFIX, mac_address

_SCHEMA = pl.Schema({"row": pl.UInt32(), "spelling": pl.Binary()})
_IPV4 = r"^\d{1,3}(\.\d{1,3}){3}$"
_ESCAPED = r"""[^!-~]|[\\"/&<>'%]"""
_ENCODINGS = ("utf-8", "gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1250", "cp1251", "cp1252", "cp1254", "koi8_r")


def other_spellings(ids: pl.Series) -> pl.DataFrame:
    """(row, spelling), for canonical IDs."""
    rows, one = ids.alias("id").to_frame().with_row_index("row"), pl.col("id")
    dashed, dotted = mac_address(one, "-", 2), mac_address(one, ".", 4)
    by_pattern = [
        (_IPV4, MAPPED_PREFIX + one),
        (HEXADECIMAL, one.str.to_uppercase()),
        *((MAC, spelling) for spelling in (dashed, dotted)),
        *((MAC, spelling.str.to_uppercase()) for spelling in (one, dashed, dotted)),
    ]
    found = [
        rows.filter(one.str.contains(pattern)).select("row", spelling=spelling.cast(pl.Binary))
        for pattern, spelling in by_pattern
    ]
    for pattern, spellings in ((IPV6, _of_address), (_ESCAPED, _of_text)):
        pairs = [
            (row, spelling)
            for row, text in rows.filter(one.str.contains(pattern)).iter_rows()
            for spelling in set(spellings(text)) - {text.encode()}
        ]
        found.append(pl.DataFrame(pairs, _SCHEMA, orient="row"))
    return pl.concat(found)


def _of_address(short: str) -> Iterator[bytes]:
    with suppress(ValueError):
        long = ipaddress.IPv6Address(short).exploded
        for text in (short, long, re.sub(r"\b0{1,3}(?=\w)", "", long)):
            yield from (spelling.encode() for spelling in (text, text.upper(), f"[{text}]"))


def _of_text(canonical: str) -> Iterator[bytes]:
    for text in {canonical, unicodedata.normalize("NFD", canonical)}:
        for as_json in (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
            for_html = re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", as_json)
            for spelling in (as_json, as_json.replace("/", "\\/"), for_html):
                yield spelling.encode()
                yield re.sub(r"(?<=\\u)[0-9a-f]{4}", lambda found: found[0].upper(), spelling).encode()
        for encoding in _ENCODINGS:
            with suppress(UnicodeEncodeError):
                yield from _escaped(text.encode(encoding))


def _escaped(raw: bytes) -> Iterator[bytes]:
    """As it is, and as Zeek, nginx and Squid write it."""
    yield raw
    for backslash in (b"\\\\", b"\\x5c"):
        written = raw.replace(b"\\", backslash)
        yield written
        hexadecimal = re.sub(rb"[^ -~]", lambda found: b"\\x%02x" % found[0][0], written)
        yield hexadecimal
        yield re.sub(rb"(?<=\\x)[0-9a-f]{2}", lambda found: found[0].upper(), hexadecimal)
    percent = quote(raw, safe="/@").encode()
    yield percent
    yield re.sub(rb"%..", lambda found: found[0].lower(), percent)
