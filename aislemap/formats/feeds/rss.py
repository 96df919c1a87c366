"""Google Merchant feeds in RSS or Atom, read an item at a time."""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import compression
from aislemap.formats.table_options import AS_IS
from aislemap.formats.tables import Record

MAX_ITEM_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 16
_GOOGLE = ("{http://base.google.com/ns/1.0}", "{https://base.google.com/ns/1.0}")
_ROOTS = ("{*}rss", "{*}feed", "{*}RDF")
_RENAMED = {"summary": "description"}


def is_xml(path: Path) -> bool:
    with compression.opened(path) as file:
        return file.read(1024).translate(None, codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0").lstrip().startswith(b"<")


def items(path: Path, encoding: str) -> Iterator[Record]:
    from lxml import etree

    try:
        parser = etree.XMLPullParser(
            ("start", "end"),
            tag=("{*}item", "{*}entry", *_ROOTS),
            encoding=None if encoding == AS_IS.encoding else encoding,  # None: as the file declares
            resolve_entities=False,
            remove_comments=True,
            remove_pis=True,
        )
        yield from _parsed(path, parser)
    except LookupError as error:
        raise BadInputError(f"{encoding!r} is not an encoding") from error
    except etree.XMLSyntaxError as error:
        raise BadInputError(f"{path} cannot be read as XML: {error.msg}") from error


def _parsed(path: Path, parser: Any) -> Iterator[Record]:
    has_begun, size = False, 0
    with compression.opened(path) as file:
        chunk = file.read(_CHUNK_BYTES).lstrip()  # plug-ins often print a blank line before the declaration
        while chunk:
            parser.feed(chunk)
            if (size := size + len(chunk)) > MAX_ITEM_BYTES:
                raise LimitError(f"{path} has over {MAX_ITEM_BYTES >> 20} MiB without the end of an item or entry")
            for event, element in parser.read_events():
                if not has_begun:
                    _refuse_entities(path, element)
                    has_begun = True
                if event == "end" and (parent := element.getparent()) is not None:
                    yield Record(element.sourceline, _fields(element), size)
                    element.clear()
                    del parent[: parent.index(element)]
                    size = 0
            chunk = file.read(_CHUNK_BYTES)
    parser.close()
    if not has_begun:
        raise BadInputError(f"{path} is XML, but not an RSS or Atom feed: it has no item or entry")


def _refuse_entities(path: Path, element: Any) -> None:
    declared = element.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise BadInputError(f"{path} declares XML entities, which a feed may not")


def _fields(item: Any) -> dict[str, Any]:
    """Google's elements outrank the format's own. Of one that is repeated the first counts, but every product type."""
    google: dict[str, Any] = {}
    plain: dict[str, Any] = {}
    types = []
    for child in item:
        is_google, name = _name(child.tag)
        text = child.text
        if len(child):  # Google's nest fields, such as a price of shipping; Atom's nest markup
            text = None if is_google else "".join(child.itertext())
        elif not text and child.get("rel", "alternate") == "alternate":
            text = child.get("href")
        if text and not text.isspace():
            (google if is_google else plain).setdefault(name, text)
            if name == "product_type":
                types.append([text])
    if len(types) > 1:
        google["product_type"] = types
    if "product_type" in google:
        plain.pop("category", None)
    return plain | google


@lru_cache(maxsize=1024)
def _name(tag: object) -> tuple[bool, str]:
    name = str(tag).rpartition("}")[2]
    return str(tag).startswith(_GOOGLE), _RENAMED.get(name, name)
